"""The markers of deploys and rollbacks."""

import pytest

from prefixwatch.store.queries import Filter, Queries
from prefixwatch_dashboard.view import View
from support.history import History
from support.reports import serve


@pytest.mark.parametrize(
    ("where", "markers"),
    [
        (Filter(), [("deploy", "2"), ("rollback", "1"), ("deploy", "3"), ("deploy", "theirs")]),
        (Filter(account=("acme",)), [("deploy", "2"), ("rollback", "1"), ("deploy", "3")]),
    ],
)
def test_the_charts_mark_the_deploys_and_rollbacks_in_view(tmp_path, where, markers):
    history = History(tmp_path / "store.db")
    for release, start in (("1", 240), ("2", 180), ("1", 120), ("3", 60)):
        serve(history, release, start, start - 59, healthy=20, turns=2)
    serve(history, "theirs", 2, healthy=1, account="other")
    history.save()
    releases = View(Queries.open(str(history.store)), where).axis.releases
    assert list(zip(releases["change"], releases["release"], strict=True)) == markers


@pytest.mark.parametrize(
    ("minutes", "markers"),
    [(300, [("deploy", "2"), ("rollback", "1"), ("deploy", "2")]), (115, [("deploy", "2")]), (50, [])],
)
def test_a_release_that_is_deployed_again_is_marked_again(tmp_path, minutes, markers):
    history = History(tmp_path / "store.db")
    for release, start in (("1", 240), ("2", 180), ("1", 120), ("2", 60)):
        serve(history, release, start, start - 55, healthy=30, turns=2)
    history.save()
    releases = View(Queries.open(str(history.store)), Filter(since=history.now - 60 * minutes)).axis.releases
    assert list(zip(releases["change"], releases["release"], strict=True)) == markers


def test_a_small_canary_is_not_rolled_back_between_its_conversations(tmp_path):
    history = History(tmp_path / "store.db")
    serve(history, "1", 240, 1, healthy=100, turns=2)
    serve(history, "2", 200, 1, healthy=5, turns=2)
    history.save()
    assert list(View(Queries.open(str(history.store)), Filter()).axis.releases["change"]) == ["deploy"]
