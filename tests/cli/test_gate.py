"""`--fail-over` passes only on evidence."""

import json

import pytest
from typer.testing import CliRunner

from prefixwatch.cli.main import app
from prefixwatch.store import recent
from support.history import History
from support.reports import command, one_line, saved_report, serve
from support.traffic import Traffic, listed
from support.watch import ENFORCING_MODEL


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "store.db")


def gate(history, *arguments):
    result = command(history, "report", "--fail-over=2%", *arguments)
    return result.exit_code, one_line(result.stderr)


def resumed(history, chat):
    chat.time = history.now - 600
    return chat


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([], 0),
        (["--fail-over=0.04"], 0),
        (["--fail-over=3.9%"], 1),
        (["--fail-over=5"], 2),
        (["--fail-over=0.5", "--release=none"], 2),
        (["--fail-over=0", "--since=10m"], 0),
    ],
)
def test_it_counts_predictions_over_judged_conversations_in_the_range(history, arguments, code):
    serve(history, "canary", 12, broken=1, beta=False)
    serve(history, "canary", 5, healthy=24, beta=False)
    serve(history, "canary", 5, healthy=60, turns=1, beta=False)
    assert command(history, "report", *arguments).exit_code == code


def test_one_clean_conversation_is_not_enough_and_one_broken_one_is(history):
    serve(history, "1", 5, healthy=1)
    code, words = gate(history)
    assert (code, "Send 19 more" in words) == (2, True)
    serve(history, "1", 5, broken=1)
    code, words = gate(history)
    assert (code, "Fix first: system_rerendered" in words) == (1, True)


@pytest.mark.parametrize(("old", "new", "only"), [("1", "2", "--release=2"), ("", "", "--since=15m")])
def test_a_release_must_reach_the_turn_at_which_an_open_finding_shows(history, old, new, only):
    serve(history, old, 300, 100, healthy=60)
    for _ in range(3):
        history.chat(minutes_ago=60, release=old).turns(6).turns(system="Be kind.")
    serve(history, new, 10, healthy=30)
    code, words = gate(history, only)
    assert (code, "usually shows at turn 7, which 0 conversations reached" in words) == (2, True)
    assert saved_report(history).readiness[0].state == ("not enough evidence" if new else "not ready")
    serve(history, new, 5, healthy=19, turns=7)
    assert "Send 1 more" in gate(history, only)[1]
    serve(history, new, 4, healthy=1, turns=7)
    assert gate(history, only)[0] == 0


@pytest.mark.parametrize(
    ("before", "now"),
    [
        ({}, {"system": "Be kind."}),
        ({"system": "Be kind."}, {"system": "Be calm."}),
        ({"system": "Be kind."}, {"model": ENFORCING_MODEL}),
    ],
    ids=["for the first time", "again", "by an upgrade"],
)
@pytest.mark.parametrize("latest", [10_000, 30], ids=["among the latest requests", "before them"])
def test_a_conversation_that_breaks_in_the_range_counts_whenever_it_began(history, before, now, latest, monkeypatch):
    monkeypatch.setattr(recent, "MAX_REQUESTS", latest)
    for _ in range(6):
        resumed(history, history.chat(minutes_ago=40).turns(2).turns(**before)).turns(2, **now)
    serve(history, "", 8, 2, healthy=60)
    code, words = gate(history, "--since=15m")
    assert (code, "6 of 66 judged conversations broke" in words) == (1, True)


def test_a_pass_says_when_it_could_miss_the_return_of_a_finding_that_is_gone(history):
    for _ in range(5):
        history.chat(minutes_ago=300, release="1").turns(6).turns(system="Be kind.")
    serve(history, "2", 200, 100, healthy=20, turns=7)
    serve(history, "3", 50, 5, healthy=20)
    note = "could miss its return: it showed at turn 7, which 0 conversations reached"
    (tested, words), (untested, warned) = gate(history, "--release=2"), gate(history, "--release=3")
    assert (tested, untested, "miss" in words, note in warned) == (0, 0, False, True)


def test_mismatches_that_were_not_analysed_count(history):
    serve(history, "1", 10, healthy=30)
    history.chat(release="1").turns(2).turns(3, system="Be kind.")
    history.exchanges[-3:] = [each.without_request("memory_pressure") for each in history.exchanges[-3:]]
    code, words = gate(history)
    assert (code, "3 requests whose analysis was skipped" in words) == (1, True)
    report = saved_report(history)
    assert (report.readiness[0].state, report.totals.coverage) == ("not ready", 61 / 64)


def test_breaks_in_the_range_fail_it_even_if_their_finding_is_gone(history):
    serve(history, "1", 60, broken=5)
    serve(history, "2", 30, healthy=20)
    code, words = gate(history)
    assert (code, "give --release or --since" in words, gate(history, "--release=2")[0]) == (1, True, 0)


def test_a_stopped_release_that_showed_a_finding_is_not_cleared_by_another(history):
    serve(history, "1", 300, broken=5)
    serve(history, "1", 200, 190, healthy=20, turns=2)
    serve(history, "2", 30, healthy=20)
    assert gate(history, "--release=1", "--since=4h")[0] == 2


def test_readiness_notes_the_400s_of_a_finding_that_is_gone(history):
    chats = [history.chat(minutes_ago=300).turns(2).turns(system="Be kind.") for _ in range(10)]
    serve(history, "", 200, 5, healthy=20)
    resumed(history, chats[0]).turns(model=ENFORCING_MODEL)
    (readiness,) = saved_report(history).readiness
    assert "Left out as gone, though its conversations still get 400s" in readiness.notes[0]


def test_corrupted_400s_are_noted(history):
    serve(history, "1", 10, healthy=20)
    chat = history.chat(release="1").turns()
    chat.messages[1]["content"][0]["signature"] = ""
    chat.turns(2)
    code, words = gate(history)
    assert (code, "2 requests got a 400 for a corrupted" in words) == (0, True)
    result = json.loads(command(history, "report", "--json", "--fail-over=2%").stdout)
    assert result["gate"]["notes"] == result["readiness"][0]["notes"] != []


def test_a_deploy_and_its_rollback_leave_the_clean_release_ready_once_their_findings_are_ignored(history):
    chat = history.chat(minutes_ago=260, release="1").turns(2)
    for release, system, minutes_ago in (("2", "Be kind.", 250), ("1", "Be brief.", 240)):
        chat.labels, chat.time = history.chat(release=release).labels, history.now - 60 * minutes_ago
        chat.turns(2, system=system)
    serve(history, "1", 30, 5, healthy=25)
    (finding,) = saved_report(history).findings
    assert [(each.release, each.fix_first) for each in saved_report(history).readiness] == [("1", [finding.id])]
    command(history, "ignore", finding.id, "--reason=Rolled back.")
    assert [each.state for each in saved_report(history).readiness] == ["ready"]
    assert gate(history, "--release=1")[0] == 0


@pytest.mark.parametrize(("clean", "limit", "code"), [(20, "5%", 0), (20, "4%", 1), (2, "50%", 2)])
def test_check_takes_the_same_gate(tmp_path, clean, limit, code):
    broken = Traffic(entries=[]).send().send(system="Be kind.", entries=listed(1))
    conversations = [broken, *[Traffic(entries=[]).turns(2) for _ in range(clean)]]
    capture = tmp_path / "capture.jsonl"
    capture.write_text("\n".join(json.dumps(line) for each in conversations for line in each.captured))
    assert CliRunner().invoke(app, ["check", str(capture), "--fail-over", limit]).exit_code == code
