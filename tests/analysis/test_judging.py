"""Verdicts, breaks and conversations, where the API and the ledger each have a say."""

import copy

import pytest

from prefixwatch.model.exchange import Labels
from support.traffic import Traffic, dropped, listed, rejection, text, thinking, tool, user

CLOUD = "https://bedrock-mantle.us-east-1.api.aws/anthropic/v1/messages"
OLD_MODEL = "claude-sonnet-4-5"


def test_an_empty_array_is_clean_and_an_absent_one_is_a_prediction():
    assert Traffic().send(entries=[]).send(entries=[]).send().verdicts == ["no_thinking", "clean", "predicted_clean"]


def test_a_stale_block_is_a_mismatch_every_time_and_a_break_once():
    traffic = Traffic(entries=[]).turns(2)
    traffic.turns(3, system="Other.", entries=listed(1, 3))
    assert traffic.verdicts[2:] == ["mismatch"] * 3
    assert [(each.outcome, each.turn, each.blocks, each.thinking_tokens) for each in traffic.breaks] == [
        ("allowed", 3, 2, 200)
    ]


def test_a_second_edit_breaks_the_thinking_produced_since_the_first():
    traffic = Traffic().turns(2).send(system="Other.").send(system="Other.", tools=[])
    assert [(each.block, each.first_edit.cause) for each in traffic.breaks] == [
        ("messages.1.content.0", "system_rerendered"),
        ("messages.5.content.0", "tool_set_changed"),
    ]
    assert traffic.total("broken_conversations") == 1


def test_a_400_fails_every_stale_block_so_its_retry_is_no_new_break():
    traffic = Traffic(entries=[]).turns(3)
    traffic.body["system"] = "Other."
    traffic.reject().reject().send(entries=dropped(1, 3, 5))
    assert [(each.outcome, each.blocks) for each in traffic.breaks] == [("rejected", 3)]


@pytest.mark.parametrize("observed", [True, False])
def test_the_retry_of_a_400_that_the_ledger_cannot_explain_is_no_new_break(observed):
    traffic = Traffic(entries=[]).turns(3, observed=observed).reject().send(entries=dropped(1, 3, 5))
    assert [each.first_edit.cause for each in traffic.breaks] == ["changed_downstream" if observed else "unobserved"]
    assert traffic.total("conversations") == 1


@pytest.mark.parametrize("path", ["messages.1.content.0", "messages.40.content.2", "messages.2.content.0", ""])
def test_a_400_whose_path_is_off_is_placed_by_the_ledger(path):
    traffic = Traffic(entries=[]).turns(3)
    traffic.messages[2] = user("Rewritten.")
    assert traffic.reject(path).edits == [("message_rewritten", "messages.2.content.0")]
    assert traffic.breaks[0].block == "messages.3.content.0"


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (429, "Slow down."),
        (400, "messages.1.content.0: Invalid `signature` in `thinking` block"),
        (400, "messages.1.content.0: `thinking` blocks cannot be modified"),
        (400, "thinking.adaptive.block_binding: Extra inputs are not permitted"),
    ],
)
def test_other_failures_are_errors_and_use_up_no_break(status, message):
    traffic = Traffic(entries=[]).turns(2)
    traffic.body["system"] = "Other."
    traffic.exchange(traffic.body, status, {"error": {"message": message}}).send(entries=listed(1, 3))
    assert traffic.verdicts[2:] == ["error", "mismatch"]
    assert [each.outcome for each in traffic.breaks] == ["allowed"]


def test_a_gateway_may_wrap_the_400():
    traffic = Traffic().turns(1)
    wrapped = "GatewayError: upstream said " + rejection()["error"]["message"].replace("`", "")
    assert (
        traffic.exchange(traffic.body | {"system": "Other."}, 500, {"message": wrapped}).breaks[0].outcome == "rejected"
    )


@pytest.mark.parametrize(
    "reason", ["model_binding_mismatch", "organization_binding_mismatch", "end_user_binding_mismatch"]
)
def test_another_binding_is_no_break_and_hides_the_edit_on_that_request(reason):
    traffic = Traffic(entries=[]).turns(1)
    traffic.body["system"] = "Other."
    assert traffic.send(text("Plain."), entries=dropped(1, reason=reason)).breaks == []
    assert traffic.send(entries=listed(1)).edits == [("system_rerendered", "system.0")]


def test_the_api_overrules_the_ledger_and_the_accepted_prefix_is_kept():
    traffic = Traffic(entries=[]).turns(1)
    traffic.body["system"] = "Other."
    traffic.send().send().send(entries=None)
    assert traffic.verdicts[1:] == ["clean", "clean", "predicted_clean"]
    assert (traffic.total("disagreed"), traffic.total("agreed")) == (1, 1)
    assert traffic.send(tools=[tool("search"), tool("late")], entries=listed(1)).edits == [
        ("tool_set_changed", "tools.late")
    ]


def test_the_record_itself_outlives_being_overruled():
    traffic = Traffic(entries=[]).turns(1).send(text("Plain."), system="Other.")
    assert traffic.send(entries=None).verdicts[-1] == "predicted_clean"


def test_a_gateways_empty_array_never_overrules_the_ledger():
    gateway = "https://llm.example.com/v1/messages"
    first = Traffic(url=gateway, entries=[]).send().send(system="Other.", entries=listed(1))
    later = Traffic(first.analyzer, url=gateway, entries=[]).send().send().send(system="Other.")
    assert later.verdicts == ["no_thinking", "clean", "predicted_mismatch"]


def test_on_a_cloud_the_prediction_stands_until_the_route_has_reported_a_failure():
    first = Traffic(url=CLOUD, entries=[]).send().send(system="Other.")
    assert [each.outcome for each in first.breaks] == ["predicted"]
    Traffic(first.analyzer, url=CLOUD).send().send(system="Other.", entries=listed(1))
    assert Traffic(first.analyzer, url=CLOUD, entries=[]).send().send(system="Other.").breaks == []


def test_blocks_from_a_model_with_no_check_are_predicted_despite_an_empty_array():
    traffic = Traffic(model=OLD_MODEL, entries=[]).turns(2).send(system="Other.")
    assert traffic.verdicts == ["no_thinking", "predicted_clean", "predicted_mismatch"]


def test_blocks_from_a_checking_model_are_not_judged_on_a_request_to_another():
    assert Traffic().turns(2).send(model=OLD_MODEL, system="Other.").verdicts[-1] == "unknown"


def test_a_dropped_block_may_or_may_not_count_as_a_predecessor():
    traffic = Traffic(entries=[]).turns(2)
    traffic.messages[2] = user("Rewritten.")
    traffic.send(entries=dropped(3))
    traffic.messages[3]["content"].pop(0)
    assert traffic.send(entries=None).verdicts[-1] == "predicted_clean"


def test_observation_can_start_in_mid_conversation():
    traffic = Traffic(entries=[]).turns(3, observed=False).send()
    traffic.messages[2] = user("Rewritten.")
    assert traffic.send(entries=listed(3, 5, 7)).edits == [("message_rewritten", "messages.2.content.0")]
    assert [each.turn for each in traffic.observations] == [4, 5]
    assert traffic.total("conversations") == 1


def test_a_block_that_no_one_vouched_for_is_unknown_but_a_change_to_it_is_seen():
    traffic = Traffic().send(observed=False).turns(2).send(system="Other.")
    assert traffic.verdicts == ["unknown", "unknown", "predicted_mismatch"]
    assert traffic.breaks[0].block == "messages.1.content.0"


def test_branches_and_rewinds_pass_and_are_one_conversation():
    traffic = Traffic().turns(4)
    trunk = copy.deepcopy(traffic.messages)
    traffic.messages[4:] = [user("Another way.")]
    traffic.turns(2).body["messages"] = trunk
    assert traffic.turns(2).breaks == []
    assert traffic.total("conversations") == 1


@pytest.mark.parametrize("thinks", [True, False])
def test_interleaved_conversations_that_open_alike_are_two(thinks):
    first = Traffic()
    second = Traffic(first.analyzer)
    for turn in range(3):
        for number, traffic in enumerate((first, second)):
            traffic.send(*([thinking(), text("Hi.")] if thinks else [text(f"Hi {number} {turn}.")]))
    (one,), (other,) = ({each.conversation for each in traffic.observations} for traffic in (first, second))
    assert one != other
    assert first.total("stripped_blocks") == 0


def test_a_name_joins_what_nothing_else_does():
    first = Traffic(labels=Labels(conversation="ticket-81")).send()
    second = Traffic(first.analyzer, labels=first.labels).send()
    assert first.total("conversations") + second.total("conversations") == 1


@pytest.mark.parametrize("left_out", [0, 1, 2])
def test_nothing_is_predicted_from_the_blocks_before_a_fallback(left_out):
    fallback = {"type": "fallback", "from": {"model": "claude-fable-5-1"}, "to": {"model": "claude-opus-5-5"}}
    traffic = Traffic().send().send(thinking(), text("I can"), fallback, thinking(), text("Here."))
    del traffic.messages[3]["content"][:left_out]
    assert traffic.turns(2).verdicts[2:] == ["predicted_clean"] * 2
    assert traffic.observations[1].series.model == "claude-opus-5-5"
    assert traffic.total("stripped_blocks") == 0


def test_a_thread_continuation_is_no_truncation_and_its_blocks_replay_in_full():
    traffic = Traffic().send(thread={"type": "create"})
    for _ in range(2):
        thread = {"type": "continue", "previous_message_id": traffic.response_id}
        traffic.send(messages=traffic.messages[-1:], thread=thread, system=None, tools=None)
    assert traffic.send().verdicts[-1] == "predicted_clean"
    assert traffic.total("conversations") == 1
    traffic.messages[4] = user("Rewritten.")
    assert traffic.send().edits == [("message_rewritten", "messages.4.content.0")]


def test_a_thread_that_began_out_of_sight_makes_no_false_record():
    traffic = Traffic().send(observed=False)
    traffic.send(messages=traffic.messages[-1:], thread={"type": "continue", "previous_message_id": "msg_unseen"})
    assert traffic.send().breaks == []


def test_a_failure_on_a_continuation_is_diagnosed_from_the_thread():
    traffic = Traffic(entries=[]).send(thread={"type": "create"})
    thread = {"type": "continue", "previous_message_id": traffic.response_id}
    traffic.send(messages=traffic.messages[-1:], thread=thread, system="Other.", entries=listed(1))
    assert traffic.edits == [("system_rerendered", "system.0")]


def test_a_name_is_unique_within_its_integration():
    first = Traffic(labels=Labels("one", conversation="7")).turns(2)
    second = Traffic(first.analyzer, labels=Labels("two", conversation="7")).turns(2).send(system="Other.")
    assert [each.origin.series.integration for each in second.observations] == ["two"] * 3
    assert (second.total("conversations"), first.total("broken_conversations")) == (1, 0)


def test_a_session_names_its_conversations_and_joins_none():
    main = Traffic()
    subagent = Traffic(main.analyzer, system="You are a subagent.")
    main.session = subagent.session = "session-1"
    observations = main.turns(2).observations + subagent.turns(2).observations
    assert {each.conversation_name for each in observations} == {"session-1"}
    assert len({each.conversation for each in observations}) == 2


@pytest.mark.parametrize("merged", [False, True])
def test_a_retry_that_turns_thinking_into_text_is_the_same_conversation(merged):
    traffic = Traffic(entries=[]).turns(2)
    traffic.body["system"] = "Other."
    traffic.reject()
    for message in traffic.messages[1::2]:
        reasoning, answer = "<thinking>Hm.</thinking>", message["content"][1]["text"]
        message["content"] = [text(reasoning + answer)] if merged else [text(reasoning), text(answer)]
    traffic.turns(2)
    assert (traffic.total("conversations"), traffic.findings) == (1, [("edit", "system_rerendered")])
    assert traffic.observations[3].recovered == (int(traffic.breaks[0].id, 16), "stripped")


def test_blocks_produced_elsewhere_lower_the_coverage():
    traffic = Traffic(entries=[]).send()
    for _ in range(3):
        traffic.send(observed=False).send()
    assert (traffic.total("clean"), traffic.total("unrecorded")) == (3, 3)
    assert traffic.send().total("unrecorded") == 3


def test_a_request_whose_body_was_let_go_keeps_its_verdict_and_makes_no_break():
    traffic = Traffic(entries=[])
    traffic.omitted = "memory_pressure"
    traffic.send().send().send(system="Other.", entries=listed(1, 3))
    assert (traffic.verdicts, traffic.findings) == (["no_thinking", "clean", "mismatch"], [])
