from itertools import count

import pytest

from support.prometheus import prometheus

_begins = count(1_600_000_000 // 86_400 * 86_400, 40 * 86_400)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with prometheus(tmp_path_factory.mktemp("prometheus")) as started:
        yield started


@pytest.fixture
def begin():
    """A time in the past, far from any other test's samples."""
    return next(_begins)
