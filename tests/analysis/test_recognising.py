"""Replies that come back changed, and calls that only look alike."""

import copy

import pytest

from support.traffic import Traffic, assistant, call, result, text, thinking, user

STRIPPED = ("stripped", "thinking_stripped")
REMINDER = "\n\nAnswer with the whole file, in a fenced block."
LONG = "A reply that is long enough to tell its conversation from any other one: {}."


def chat(rewrite, reminder="", words="", turns=4, clock=False, opening=()):
    """A client that keeps what `rewrite` makes of each reply, and sends the reminder with the newest question."""
    traffic, kept = Traffic(), list(opening)
    for n in range(turns):
        messages, system = [*kept, user(f"Question {n}.{reminder}")], f"It is 09:0{n * clock}."
        traffic.send(thinking(words), text(LONG.format(n)), messages=messages, system=system)
        kept += [user(f"Question {n}."), assistant(rewrite(LONG.format(n)))]
    return traffic


@pytest.mark.parametrize("words", ["", "Hm."])
@pytest.mark.parametrize("rewrite", [lambda s: s + " [1]", lambda s: s[-9:], str.upper, lambda s: "Done."])
def test_thinking_that_never_comes_back_is_found_however_the_reply_is_rewritten(rewrite, words):
    traffic = chat(rewrite, words=words)
    assert traffic.findings == [STRIPPED]
    assert (traffic.total("stripped_blocks"), traffic.total("conversations")) == (3, 1)


def test_calls_that_come_back_as_text():
    traffic = Traffic()
    for n in range(4):
        traffic.send(thinking(), call())
        traffic.messages[-2:] = [assistant(f"Calling tools: {n}"), user(f"Observation: {n}")]
    assert (traffic.findings, traffic.total("stripped_blocks")) == ([STRIPPED], 3)


@pytest.mark.parametrize(
    ("rewrite", "options", "blocks"),
    [
        (str, {"reminder": REMINDER}, 3),
        (str.upper, {"reminder": REMINDER, "opening": [user("An example."), assistant("Ok.")]}, 3),
        (str.upper, {"reminder": REMINDER}, 2),
        (str.upper, {"clock": True}, 2),
    ],
)
def test_it_is_found_beside_another_edit(rewrite, options, blocks):
    traffic = chat(rewrite, **options)
    assert STRIPPED in traffic.findings
    assert traffic.total("stripped_blocks") == blocks


def test_a_tool_loop_keeps_its_thinking_and_its_answer_is_rewritten():
    traffic = Traffic().tool_turns(2).send()
    traffic.messages[-2] = assistant("A summary of the answer.")
    assert (traffic.send().findings, traffic.total("stripped_blocks")) == ([STRIPPED], 1)


@pytest.mark.parametrize("shots", [lambda n: 0, lambda n: 2, lambda n: n])
@pytest.mark.parametrize("question", [lambda n: f"Classify: item {n}.", lambda n: LONG])
def test_one_shot_calls_are_quiet(shots, question):
    traffic = Traffic()
    for n in range(5):
        examples = [each for k in range(shots(n)) for each in (user(f"Example {k}."), assistant(f"Label {k}."))]
        traffic.send(messages=[*examples, user(question(n))])
    assert (traffic.findings, traffic.total("conversations")) == ([], 5)


def test_examples_that_several_questions_share_are_no_conversation():
    traffic, examples = Traffic(), [user("Example."), assistant("Label.")]
    for n in range(4):
        traffic.send(messages=[*examples * (1 + n // 2), user(LONG.format(n))])
    assert traffic.findings == []


def test_the_same_first_question_under_another_prompt_is_another_conversation():
    first = Traffic().send()
    second = Traffic(first.analyzer, system="Other.").send(text("Hi."), observed=False)
    assert second.send().findings == []


def test_empty_text_is_not_blamed_where_a_block_with_text_is_left_out_too():
    traffic = Traffic()
    for words in ("Hm.", "", ""):
        traffic.send(thinking(words), call())
        del traffic.messages[-2]["content"][0]
    assert {each.first_edit.cause for each in traffic.send().occurrences} == {"thinking_stripped"}


@pytest.mark.parametrize(
    "other", [{"system": "Other."}, {"messages": [user("Hi.")]}, {"system": "Other.", "messages": [user("Hi.")]}]
)
def test_a_placeholder_id_does_not_join_two_conversations(other):
    use, first = call() | {"id": "toolu_1"}, Traffic()
    second = Traffic(first.analyzer, **copy.deepcopy(other))
    for traffic in (first, second):
        traffic.send(use, then=user(result(use, "Found."))).send(text("Done."))
    assert (first.findings + second.findings, second.total("conversations")) == ([], 1)


def test_a_placeholder_id_in_a_history_that_a_test_wrote():
    use = call() | {"id": "toolu_1"}
    traffic = Traffic().send(text("One moment."), use)
    written = [user("Another question."), assistant("Checking.", use), user(result(use, "Found."))]
    assert traffic.send(text("Done."), messages=written).findings == []


def test_a_call_is_recognised_after_its_question_was_rewritten():
    traffic = Traffic().send(call())
    traffic.messages[0] = user("Hello!")
    assert traffic.send(call()).findings == [("latent", "first_message_rewritten")]
