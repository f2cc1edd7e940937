"""Did the fix hold?"""

import pytest

from support.history import History
from support.reports import DAY, saved_report, serve


@pytest.fixture(params=[10_000, 12], ids=["counted", "from rollups"])
def history(tmp_path, request, monkeypatch):
    monkeypatch.setattr("prefixwatch.store.recent.MAX_REQUESTS", request.param)
    return History(tmp_path / "store.db")


def status(history):
    (finding,) = [each for each in saved_report(history).findings if each.kind == "edit" and not each.across_releases]
    return finding.status_words


def test_new_lasts_a_day(history):
    serve(history, "1", 10, broken=1)
    assert status(history) == "new"
    serve(history, "1", 2 * DAY, broken=1)
    assert status(history) == "ongoing"


def test_gone_takes_enough_clean_traffic_and_back_takes_a_later_release(history):
    serve(history, "1", 60, healthy=5, broken=5)
    serve(history, "2", 50, healthy=19)
    serve(history, "2", 45, healthy=30, turns=2)  # These never reach the turn that breaks.
    assert status(history) == "new"
    serve(history, "2", 40, healthy=1)
    assert status(history) == "gone since 2"
    serve(history, "3", 30, broken=1)
    assert status(history) == "back again in 3"


def test_a_rare_fault_needs_more_clean_traffic(history):
    serve(history, "1", 60, healthy=39, broken=1)
    serve(history, "2", 50, healthy=119)
    assert status(history) == "new"
    serve(history, "2", 40, healthy=2)
    assert status(history) == "gone since 2"


def test_a_rollback_is_a_fix(history):
    serve(history, "1", 300, 200, healthy=30)
    serve(history, "2", 200, 170, broken=25)
    serve(history, "1", 170, 160, healthy=5)
    assert status(history) == "new"
    serve(history, "1", 160, 100, healthy=25)
    assert status(history) == "gone since 1"


def test_a_clean_canary_does_not_close_what_still_breaks(history):
    serve(history, "2", 300, 200, broken=25)
    serve(history, "3", 200, 150, healthy=25)
    assert status(history) == "gone since 3"
    serve(history, "2", 150, 10, broken=25)
    assert status(history) == "back again in 2"


def test_it_stays_open_between_the_conversations_of_a_release_with_little_traffic(history):
    serve(history, "2", 300, 20, broken=10)
    serve(history, "3", 200, 60, healthy=10)
    serve(history, "3", 40, 1, healthy=30)
    assert status(history) == "new"


@pytest.mark.parametrize("release", ["", "1"])
def test_a_fix_needs_no_new_release(history, release):
    serve(history, release, 20 * DAY, 2 * DAY, healthy=200)
    serve(history, release, 300, 280, broken=10)
    serve(history, release, 270, 260, healthy=19)
    assert status(history) == "new"
    serve(history, release, 250, 240, healthy=3)
    assert status(history) == "gone"
    serve(history, release, 5, broken=1)
    assert status(history) == ("back again in 1" if release else "back again")


def test_back_in_the_release_after_a_rollback(history):
    serve(history, "1", 300, 200, healthy=30)
    serve(history, "2", 200, 170, broken=5)
    serve(history, "1", 160, 100, healthy=25)
    serve(history, "3", 90, 80, broken=2)
    assert status(history) == "back again in 3"


def test_a_small_canary_that_always_breaks_was_never_gone(history):
    serve(history, "1", 300, 1, healthy=150)
    serve(history, "2", 200, 1, broken=4)
    assert status(history) == "new"


def test_a_lull_is_no_fix(history):
    serve(history, "1", 130, 120, healthy=45, broken=5)
    serve(history, "1", 115, 100, healthy=40)
    assert status(history) == "new"


def test_stripping_thinking_at_the_breaking_turn_is_a_fix(history):
    serve(history, "1", 60, broken=5)
    for _ in range(20):
        chat = history.chat(minutes_ago=30, release="2").turns(2)
        for message in chat.messages[1::2]:
            del message["content"][0]
        chat.turns(system="Be kind.")
    assert status(history) == "gone since 2"


def test_conversations_in_flight_do_not_count_against_the_fix(history):
    chat = history.chat(minutes_ago=60, release="1").turns(2).turns(system="Be kind.")
    serve(history, "2", 50, healthy=20)
    chat.labels, chat.time = history.chat(release="2").labels, history.now - 600
    chat.turns(system="Fixed.").turns(system="Stored by the old release.")
    assert status(history) == "gone since 2"
    report = saved_report(history, release=("2",))
    assert [each.breaks for each in report.findings if each.across_releases] == [1]
    assert report.readiness[0].fix_first == [each.id for each in report.findings if each.across_releases]


def test_a_date_that_breaks_at_midnight_is_not_gone_within_the_day(history):
    serve(history, "1", 3 * DAY, healthy=9)
    history.chat(minutes_ago=3 * DAY, release="1", system="It is 2026-12-31.").turns(2).turns(
        system="It is 2027-01-01."
    )
    serve(history, "2", 3 * DAY - 10, healthy=40)
    assert status(history) == "ongoing"
    serve(history, "2", DAY, healthy=1)
    assert status(history) == "gone since 2"


def test_releases_are_in_the_order_that_they_came(history):
    names = ["1.7", "1.9", "1.10", "f3a", "0c1"]
    for number, name in enumerate(names):
        serve(history, name, 100 - number, broken=1)
    assert saved_report(history).findings[0].releases == names
