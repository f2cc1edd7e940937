"""Thinking that the request's model can't read is lost to routing, and is never a break."""

import pytest

from support.traffic import Traffic, dropped

ROUTED = [("routing", "model_binding_mismatch")]
GATEWAY = "https://gateway.example/v1/messages"


def moved(writer, reader, **options):
    return Traffic(model=f"claude-{writer}", **options).send().send(model=f"claude-{reader}", system="Its own prompt.")


@pytest.mark.parametrize(
    ("writer", "reader"), [("opus-5-6", "fable-5-2"), ("opus-5", "sonnet-5-5"), ("opus-5-5", "4.5-sonnet")]
)
def test_the_loss_is_predicted_once(writer, reader):
    traffic = moved(writer, reader).send(model=f"claude-{reader}", system="Its own prompt.")
    (found,) = traffic.occurrences
    assert (traffic.findings, found.outcome, found.thinking_tokens) == (ROUTED, "predicted", 100)
    assert traffic.verdicts[1] == "unknown"


def test_it_is_predicted_where_nothing_else_differs():
    assert Traffic(model="claude-fable-5-2").send().send(model="claude-opus-5-5").findings == ROUTED


def test_the_blocks_that_the_model_reads_are_still_judged():
    traffic = moved("sonnet-5-6", "fable-5-2").send(model="claude-fable-5-2", system="Its own prompt.")
    assert traffic.verdicts[-1] == "predicted_clean"
    assert traffic.send(model="claude-fable-5-2", system="Edited.").breaks[0].block == "messages.3.content.0"


@pytest.mark.parametrize(("writer", "reader"), [("sonnet-5-6", "opus-5-6"), ("mythos-5-1", "fable-5-1")])
def test_a_prompt_for_each_model_breaks_where_one_may_read_the_other(writer, reader):
    assert moved(writer, reader).findings == [("edit", "system_rerendered")]


def test_an_edit_shows_when_the_conversation_returns():
    traffic = moved("opus-5-6", "fable-5-2").send(system="Its own prompt.")
    assert [found.block for found in traffic.breaks] == ["messages.1.content.0"]


@pytest.mark.parametrize("options", [{}, {"url": GATEWAY}])
def test_the_apis_array_outranks_the_table(options):
    assert moved("opus-5-6", "fable-5-2", entries=[], **options).findings == []
    reported = moved("opus-5-6", "fable-5-2", entries=dropped(1, reason="model_binding_mismatch"), **options)
    assert reported.occurrences[-1].outcome == "dropped"
