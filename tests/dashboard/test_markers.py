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
