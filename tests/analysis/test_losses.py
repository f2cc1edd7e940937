"""Thinking that is lost with no break: stripped, routed away or corrupted. And edits with none to lose."""

import copy

import pytest

from prefixwatch.model.exchange import Labels
from support.traffic import Traffic, call, dropped, result, text, thinking, tool, user

MODIFIED = "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified."
INVALID = "Invalid `signature` in `thinking` block"


def strip(messages, keep=lambda block: False):
    for message in messages:
        message["content"] = [block for block in message["content"] if block["type"] != "thinking" or keep(block)]


def fail(traffic, words, path="messages.3.content.0"):
    error = {"type": "error", "error": {"type": "invalid_request_error", "message": f"{path}: {words}"}}
    return traffic.exchange(traffic.body, 400, error)


@pytest.mark.parametrize(("words", "cause"), [("", "empty_blocks_skipped"), ("Hm.", "thinking_stripped")])
def test_a_client_that_never_sends_thinking_back(words, cause):
    traffic = Traffic(entries=[])
    for _ in range(4):
        strip(traffic.messages)
        traffic.send(thinking(words), call())
    assert traffic.findings == [("stripped", cause)]
    assert (traffic.total("stripped_blocks"), traffic.total("stripped_tokens"), traffic.total("mismatch")) == (
        3,
        300,
        0,
    )
    assert [len(each.notable) for each in traffic.observations] == [0, 1, 0, 0]


def test_thinking_stripped_from_the_turns_kept_after_a_summary_is_counted_and_is_no_edit():
    traffic = Traffic().tool_turns(4)
    traffic.messages[:5] = [user("A summary.")]
    strip(traffic.messages)
    traffic.turns(2)
    assert traffic.findings == [("stripped", "thinking_stripped")]
    assert (traffic.total("stripped_blocks"), traffic.total("conversations")) == (2, 1)


def test_valid_thinking_that_a_retry_strips_is_the_cost_of_the_break():
    traffic = Traffic(entries=[]).tool_turns(3)
    traffic.messages[4]["content"][0]["content"] = "x"
    traffic.reject("messages.5.content.0").reject("messages.5.content.0")
    strip(traffic.messages)
    assert traffic.send().findings == [("edit", "tool_results_rewritten")]
    shares = [share.tally for each in traffic.observations for share in each.shares]
    assert (sum(each.blocks for each in shares), sum(each.failed_requests for each in shares)) == (3, 2)
    assert (traffic.total("lost_blocks"), traffic.total("stripped_blocks")) == (3, 0)


def test_routing_names_both_models_and_counts_each_block_once():
    traffic = Traffic(entries=[]).turns(2)
    traffic.turns(2, model="claude-opus-5", entries=dropped(1, 3, reason="model_binding_mismatch"))
    (found,) = traffic.occurrences
    assert (found.kind, found.blocks, found.first_edit.detail) == (
        "routing",
        2,
        "from claude-fable-5-1 to claude-opus-5",
    )
    strip(traffic.messages[:5])
    traffic.send(model="claude-opus-5")
    assert [traffic.total(name) for name in ("routed_tokens", "stripped_blocks", "mismatch", "clean")] == [200, 0, 0, 1]


def test_routing_names_both_accounts():
    traffic = Traffic(entries=[], labels=Labels(account="us")).send()
    traffic.labels = Labels(account="eu")
    traffic.send(entries=dropped(1, reason="organization_binding_mismatch"))
    assert traffic.occurrences[0].first_edit.detail == "from us to eu"


def test_a_reason_that_is_new_to_us_is_a_routing_finding_too():
    assert Traffic().send().send(entries=dropped(1, reason="region_mismatch")).findings == [
        ("routing", "region_mismatch")
    ]


def swap(content):
    content[0], content[1] = content[1], content[0]


@pytest.mark.parametrize(
    ("damage", "words", "path", "detail"),
    [
        (lambda c: c[1].update(thinking=""), MODIFIED, ".content.1", "its text was emptied"),
        (lambda c: c[0].update(thinking="MARKER"), MODIFIED, ".content.0", "its text was changed"),
        (lambda c: c.pop(0), MODIFIED, "", "thinking block 1 of the 2 received is missing"),
        (swap, MODIFIED, ".content.0", "it was moved within its reply"),
        (lambda c: c.append(c.pop(1)), MODIFIED, ".content.2", "it was moved within its reply"),
        (lambda c: c[0].update(signature=""), INVALID, ".content.0", "its signature is empty"),
        (lambda c: c[1].pop("signature"), "thinking.signature: Field required", ".content.1", "its signature is empty"),
        (
            lambda c: c[1].update(signature="MARKER"),
            INVALID,
            ".content.1",
            "its signature was cut from 30 to 6 characters",
        ),
        (lambda c: c[1].update(signature="MARKER" * 9), INVALID, ".content.1", "its signature isn't the one received"),
        (lambda c: None, INVALID, ".content.0", "it left here as it was received"),
    ],
)
def test_a_corrupted_block_is_named_with_how_it_differs(damage, words, path, detail):
    use = call()
    traffic = Traffic(entries=[]).send().send(thinking("One."), thinking("Two."), use, then=user(result(use, "Found.")))
    damage(traffic.messages[3]["content"])
    first, repeat = fail(fail(traffic, words), words).occurrences
    cause = "thinking_modified" if words == MODIFIED else "signature_corrupted"
    assert (first.kind, first.first_edit.cause) == ("corrupted", cause)
    assert (first.block, first.first_edit.detail) == (f"messages.3{path}", detail)
    assert (first.blocks, first.thinking_tokens, repeat.blocks, traffic.total("corrupted_requests")) == (1, 50, 0, 2)
    assert (traffic.breaks, len({each.conversation for each in traffic.observations})) == ([], 1)
    assert "MARKER" not in repr(traffic.batches)


def test_a_corrupted_block_is_found_when_the_apis_path_is_off():
    traffic = Traffic().tool_turns(8)
    traffic.messages[3]["content"][0]["signature"] = "cut"
    assert fail(traffic, INVALID, "messages.40.content.0").occurrences[0].block == "messages.3.content.0"


def test_another_providers_signature():
    traffic = Traffic().send().send(observed=False)
    assert fail(traffic, INVALID).occurrences[0].first_edit.detail == "its signature was never seen here"


LONG = "A reply that is long enough to tell its conversation from any other one: {}."


@pytest.mark.parametrize("reply", [lambda n: text(f"Yes {n}."), lambda n: text(LONG.format(n)), lambda n: call()])
def test_a_clock_with_no_thinking_is_latent(reply):
    traffic = Traffic()
    for n in range(4):
        traffic.send(reply(n), system=f"It is 09:0{n}.")
    assert traffic.findings == [("latent", "system_rerendered")]
    assert (len(traffic.occurrences), set(traffic.verdicts), traffic.total("conversations")) == (3, {"no_thinking"}, 1)


def test_a_reminder_with_no_thinking_is_latent():
    traffic = Traffic()
    for n in range(4):
        messages = copy.deepcopy(traffic.messages)
        messages[-1]["content"].append(text("Cite your sources."))
        traffic.send(text(LONG.format(n)), messages=messages)
    assert (traffic.findings, len(traffic.occurrences)) == ([("latent", "block_removed")], 3)


def test_a_latent_edit_is_reported_once_and_not_on_the_turns_after_it():
    traffic = Traffic().send(call())
    traffic.body["tools"].append(tool("late"))
    assert len(traffic.send(call()).send(call()).send(call()).occurrences) == 1


def test_a_latent_edit_and_its_breaks_are_one_finding():
    traffic = Traffic().send(call(), system="At 09:00.").send(system="At 09:01.").send(system="At 09:02.")
    assert [each.kind for each in traffic.occurrences] == ["latent", "edit"]
    assert len({each.finding for each in traffic.occurrences}) == 1


@pytest.mark.parametrize("reply", ["Hi!", LONG])
def test_conversations_that_say_the_same_under_other_prompts_are_no_edit(reply):
    first = Traffic(system="You serve Ada.")
    second = Traffic(first.analyzer, system="You serve Bob.")
    for _ in range(2):
        first.send(text(reply), then=user("Go on."))
        second.send(text(reply), then=user("Go on."))
    assert first.findings + second.findings == []


def test_a_stock_reply_does_not_join_another_conversation():
    first = Traffic().send(text(LONG))
    second = Traffic(first.analyzer, system="Other.", messages=[user("Another question.")])
    assert second.send(text(LONG), observed=False).send(text("Next.")).findings == []
