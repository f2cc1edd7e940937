"""Differences that the API allows, though they look like edits."""

import copy

import pytest

from support.traffic import Traffic, assistant, listed, system_message, text, thinking, tool, user

FALLBACK = {"type": "fallback", "from": {"model": "claude-fable-5-1"}, "to": {"model": "claude-mythos-5-1"}}


def attributed(value, prompt="Be brief."):
    return [text(f"x-anthropic-billing-header: cc_version=2.1.{value}; cch={value};"), text(prompt)]


def toolset(server, **fields):
    return {"type": "mcp_toolset", "mcp_server_name": server} | fields


def test_the_attribution_block_may_change_come_or_go():
    traffic = Traffic().send(system=attributed(1)).send(system=attributed(2)).send().send(system=attributed(3))
    assert traffic.verdicts[1:] == ["predicted_clean"] * 3


def test_the_attribution_block_is_not_blamed_beside_a_real_edit():
    traffic = Traffic().send(system=attributed(1)).send(system=attributed(2, "Be kind."))
    assert traffic.edits == [("system_rerendered", "system.1")]


def test_the_attribution_block_is_named_when_the_api_fails_and_nothing_else_differs():
    traffic = Traffic().send(system=attributed(1)).send(system=attributed(2), entries=listed(1))
    assert traffic.edits == [("system_rerendered", "system.0")]
    assert "attribution" in traffic.breaks[0].first_edit.detail


def test_a_header_that_is_not_the_first_block_is_content():
    traffic = Traffic().send(system=attributed(1)[::-1]).send(system=attributed(2)[::-1])
    assert traffic.edits == [("system_rerendered", "system.1")]


@pytest.mark.parametrize(
    "reference",
    [
        {"type": "mcp_toolset_reference", "server_name": "crm"},
        {"type": "mcp_tool_reference", "server_name": "crm", "name": "find"},
        {"type": "tool_reference", "name": "crm_find"},
    ],
)
def test_a_deferred_toolset_counts_once_one_of_its_tools_is_named(reference):
    traffic = Traffic().send()
    traffic.body["tools"].append(toolset("crm", default_config={"defer_loading": True}))
    traffic.messages.append(system_message([{"type": "tool_addition", "tool": reference}]))
    assert traffic.turns(2).breaks == []
    assert traffic.send(tools=[tool("search")]).edits == [("tool_set_changed", "tools.mcp_toolset:crm")]
    assert traffic.breaks[0].block == "messages.4.content.0"


def test_a_toolset_with_one_tool_that_is_not_deferred_counts_at_once():
    late = toolset("crm", default_config={"defer_loading": True}, configs={"find": {"defer_loading": False}})
    assert Traffic().send().send(tools=[tool("search"), late]).edits == [("tool_set_changed", "tools.mcp_toolset:crm")]


def test_pinning_a_toolset_is_no_edit_but_changing_the_pinned_list_is():
    traffic = Traffic(tools=[toolset("crm")]).send().send(tools=[toolset("crm", tools=[tool("find")])])
    assert traffic.breaks == []
    assert traffic.send(tools=[toolset("crm", tools=[tool("drop")])]).edits == [
        ("tool_schema_changed", "tools.mcp_toolset:crm")
    ]


@pytest.mark.parametrize("turns_before_it_is_dropped", [0, 2])
@pytest.mark.parametrize("kept", [[], [1]], ids=["nothing before it", "the text before it"])
def test_a_fallback_marker_may_be_dropped(kept, turns_before_it_is_dropped):
    reply = [thinking(), text("I can"), FALLBACK, thinking(), text("Here.")]
    traffic = Traffic().send().send(*reply).turns(turns_before_it_is_dropped)
    traffic.messages[3] = assistant(*[reply[n] for n in kept], *reply[3:])
    assert set(traffic.turns(2).verdicts[1:]) == {"predicted_clean"}
    traffic.messages[2] = user("Rewritten.")
    assert traffic.send().edits == [("message_rewritten", "messages.2.content.0")]


def test_a_summary_by_a_model_that_runs_no_check_keeps_no_turn_valid():
    traffic = Traffic().turns(4)
    block = {"type": "compaction", "content": "Summary.", "signature": "signed by an older model"}
    trunk = copy.deepcopy(traffic.messages)
    traffic.send(block, model="claude-sonnet-4-6", messages=trunk[:3], compaction={"type": "summarize"})
    traffic.messages[:] = [assistant(block), *trunk[3:]]
    assert traffic.send().edits == [("compaction_summary", "messages.0")]


@pytest.mark.parametrize("entries", [None, []])
def test_a_move_to_a_checking_model_with_a_new_prompt_is_clean(entries):
    traffic = Traffic(model="claude-opus-5", entries=entries).turns(2)
    traffic.body |= {"model": "claude-opus-5-5", "system": "A new prompt."}
    assert traffic.turns(2).findings == []


def test_a_report_on_an_older_models_block_is_routing_and_no_break():
    traffic = Traffic(model="claude-opus-5", entries=[]).send()
    traffic.send(model="claude-opus-5-5", entries=listed(1, kind="thinking_dropped"))
    assert (traffic.findings, traffic.total("mismatch")) == ([("routing", "model_binding_mismatch")], 0)


@pytest.mark.parametrize("field", ["input_examples", "input_schema"])
def test_the_keys_of_a_tools_examples_are_never_kept(field):
    def with_example(value):
        example = {"MARKER": value}
        return [tool("search") | {field: [example] if field == "input_examples" else {"default": example}}]

    traffic = Traffic().send(tools=with_example("a")).send(tools=with_example("b"))
    assert traffic.breaks[0].first_edit.field in ("input_examples", "input_schema.default")
    assert "MARKER" not in repr(traffic.batches)


def test_content_capture_keeps_no_signature():
    summary = {"type": "compaction", "content": "Summary.", "signature": "MARKER", "encrypted_content": "MARKER"}
    found = {
        "type": "web_search_tool_result",
        "content": [{"type": "web_search_result", "encrypted_content": "MARKER"}],
    }
    traffic = Traffic(keep_text=True).send(summary, found).send()
    texts = " ".join(text for batch in traffic.batches for text in batch.texts.values())
    assert "Summary." in texts
    assert "MARKER" not in texts
