"""The pytest plugin. It does nothing, and imports nothing, until a test asks for `prefix_guard`."""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from prefixwatch.testing.guard import PrefixGuard

_GUARD = pytest.StashKey["PrefixGuard"]()


@pytest.fixture
def prefix_guard(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Iterator["PrefixGuard"]:
    """A stand-in for the Claude API. The test fails, with a diagnosis, if the code under test edits its history."""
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
    if guard and guard.breaks:
        pytest.fail(f"The conversation's history didn't come back as it was.\n\n{guard.diagnosis()}", pytrace=False)
    if guard and not guard.requests:
        pytest.fail(
            "No request reached prefix_guard, so nothing was checked. Make the client inside the test, or give it "
            "base_url=prefix_guard.url.",
            pytrace=False,
        )
