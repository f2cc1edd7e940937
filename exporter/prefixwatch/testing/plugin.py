"""The pytest plugin. It does nothing, and imports nothing, until a test asks for `prefix_guard`."""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from prefixwatch.testing.guard import PrefixGuard

_GUARD = pytest.StashKey["PrefixGuard"]()


@pytest.fixture
def prefix_guard(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Iterator["PrefixGuard"]:
    """A stand-in for the Claude API. The test fails if the agent edits its history, or replays no thinking."""
    from prefixwatch.testing import PrefixGuard, serve

    guard = request.node.stash[_GUARD] = PrefixGuard()
    with serve(guard.handle) as guard.url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", guard.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "stand-in")
        monkeypatch.setenv("PREFIXWATCH_BETA_HEADER", "on")
        monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
        yield guard


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    guard = item.stash.get(_GUARD, None)
    try:
        yield
    except Exception as error:
        if guard and guard.breaks:
            error.add_note(guard.diagnosis())
        raise
    if guard and (failure := guard.failure()):
        pytest.fail(failure, pytrace=False)
