import pytest

from support.history import History
from support.reports import DAY, command, saved_report, serve


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "store.db")


def rows(history, **where):
    return [(each.release, each.state, each.share) for each in saved_report(history, **where).readiness]


@pytest.mark.parametrize(
    ("healthy", "broken", "turns", "state", "share"),
    [
        (15, 5, 3, "not ready", 0.25),
        (20, 0, 3, "ready", 0),
        (19, 0, 3, "not enough evidence", None),
        (30, 0, 1, "not enough evidence", None),
    ],
)
def test_one_shot_calls_are_not_in_the_share(history, healthy, broken, turns, state, share):
    serve(history, "1", 10, healthy=healthy, broken=broken, turns=turns)
    serve(history, "1", 10, healthy=20, turns=1)
    report = saved_report(history)
    (row,) = report.readiness
    assert (row.state, row.share, row.fix_first) == (state, share, [each.id for each in report.findings])


def test_each_running_release_has_its_own_row(history):
    serve(history, "0", 900, 600, healthy=40)
    serve(history, "1", 600, 5, healthy=40)
    serve(history, "2", 60, 5, broken=25)
    assert rows(history) == [("2", "not ready", 1), ("1", "ready", 0)]
    assert rows(history, release=("0",)) == [("0", "ready", 0)]
    assert rows(history, until=history.now - 700 * 60) == [("0", "ready", 0)]


@pytest.mark.parametrize(("before", "after"), [("1", "2"), ("", "")])
def test_ready_as_soon_as_the_fix_has_held(history, before, after):
    serve(history, before, 60, 40, broken=25)
    serve(history, after, 30, 20, healthy=25)
    assert rows(history) == [(after, "ready", 0)]
    assert saved_report(history).readiness[0].fix_first == []


def test_an_idle_integration_shows_its_last_release(history):
    serve(history, "1", 9 * DAY, broken=20)
    serve(history, "2", 8 * DAY, healthy=20)
    serve(history, "7", 5, healthy=1, integration="other")
    assert rows(history)[0] == ("2", "ready", 0)


def test_a_break_in_a_conversation_that_began_before_the_range_is_not_ready(history):
    chat = history.chat(minutes_ago=60).turns(2)
    chat.time = history.now - 60
    chat.turns(system="Be kind.")
    serve(history, "", 8, healthy=20)
    (row,) = saved_report(history, since=history.now - 600).readiness
    assert (row.state, len(row.fix_first)) == ("not ready", 1)


def test_latent_edits_are_apart(history):
    serve(history, "1", 10, healthy=20)
    chat = history.chat(minutes_ago=5, release="1").turns()
    del chat.messages[1]["content"][0]
    chat.turns(system="Be kind.")
    report = saved_report(history)
    (row,), latent = report.readiness, [each.id for each in report.findings if each.kind == "latent"]
    assert (row.state, row.fix_first, row.latent, len(latent)) == ("ready", [], latent, 1)


def test_replicas_that_share_no_store_show_in_coverage_and_a_notice(history):
    serve(history, "1", 10, healthy=5, turns=2)
    history.exchanges = history.exchanges[1::2]
    report = saved_report(history)
    assert (report.totals.coverage, [each.kind for each in report.notices]) == (0, ["store_not_shared"])
    serve(history, "1", 10, healthy=10)
    assert "store_not_shared" not in command(history, "report").stdout
