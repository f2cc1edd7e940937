"""A finding's cost follows what later happens to its blocks."""

import anthropic
import pytest

from prefixwatch.analysis import escalation
from support.history import History
from support.reports import saved_report
from support.watch import DROP_BLOCK, ENFORCING_MODEL, Chat


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "store.db")


def let_through(history):
    """Two blocks of 120 tokens are stale."""
    return history.chat().turns(2).turns(2, system="Be kind.")


@pytest.mark.parametrize("in_another_process", [False, True])
def test_an_upgrade_fails_what_was_allowed(history, in_another_process):
    chat = let_through(history)
    for _ in range(3):
        if in_another_process:
            history.save()
        chat.turns(model=ENFORCING_MODEL)
    report = saved_report(history)
    (finding,) = report.findings
    assert (finding.breaks, finding.blocks, finding.failed_requests, finding.lost_tokens) == (1, 2, 3, 240)
    assert (report.totals.later_rejected, report.totals.lost_blocks, report.totals.lost_tokens) == (1, 2, 240)


@pytest.mark.parametrize("failures", [0, 2])
def test_blocks_that_are_dropped_later_are_lost_once(history, failures):
    let_through(history).turns(failures, model=ENFORCING_MODEL).turns(3, thinking=DROP_BLOCK)
    report = saved_report(history)
    (finding,) = report.findings
    assert (finding.failed_requests, finding.lost_tokens) == (failures, 240)
    assert report.totals.later_dropped == (not failures)
    assert report.breaks[0].recovery == ("drop_block" if failures else "")


def test_a_400_counts_once_in_each_finding_whose_blocks_it_carries(history):
    chat = let_through(history).turns(system="Be calm.")
    chat.turns(2, model=ENFORCING_MODEL, tools=[{"name": "search", "input_schema": {"type": "object"}}])
    report = saved_report(history)
    assert {each.cause: each.failed_requests for each in report.findings} == {
        "system_rerendered": 2,
        "tool_set_changed": 2,
    }
    assert sum(each.lost_tokens for each in report.findings) == report.totals.lost_tokens == 5 * 120


def test_metrics_spans_and_the_log_follow_the_blocks(watch, api, caplog):
    chat = Chat(api.client())
    chat.turns(2)
    chat.turns(2, system="Be kind.")
    for _ in range(3):
        with pytest.raises(anthropic.BadRequestError):
            chat.turn(system="Be kind.", model=ENFORCING_MODEL)
    (finding,) = watch.report().findings
    assert watch.metric("failed_requests_total", cause="system_rerendered", model=ENFORCING_MODEL) == 3
    assert watch.metric("escalations_total", outcome="rejected") == 1
    assert watch.metric("lost_thinking_tokens_total", loss="break") == finding.lost_tokens > 0
    assert watch.spans[-1].attributes["prefixwatch.findings.ids"] == (finding.id,)
    assert caplog.text.count(f"is now rejected. finding={finding.id}") == 1


def test_a_400_is_in_a_finding_even_if_the_store_lacks_its_blocks_break(history, monkeypatch):
    with monkeypatch.context() as as_in_0_2_0:
        as_in_0_2_0.setattr(escalation, "remember", lambda *_: None)
        chat = let_through(history)
        history.save()
    chat.turns(3, model=ENFORCING_MODEL)
    (finding,) = saved_report(history).findings
    assert (finding.failed_requests, finding.lost_tokens, finding.conversations) == (3, 240, 1)
