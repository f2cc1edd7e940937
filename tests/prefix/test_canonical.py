"""Each fine point of what the API takes for an edit, and what it doesn't."""

import pytest

from support.traffic import Traffic, assistant, call, image, result, system_message, text, thinking, tool, user

CALL = {"type": "tool_use", "id": "toolu_1", "name": "search", "input": {"q": "a"}}
RESULT = {"type": "tool_result", "tool_use_id": "toolu_1"}
CALLER = {"type": "code_execution_20260120", "tool_id": "srvtoolu_1"}
MARKER = {"cache_control": {"type": "ephemeral"}}
LISTING = {"type": "mcp_tool_listing", "mcp_server_name": "crm", "tools": [tool("find")]}
CONVERSE = "https://bedrock-runtime.us-east-1.amazonaws.com/model/anthropic.claude-fable-5-1/converse"


def schema(**fields):
    return {"input_schema": {"type": "object"} | fields}


def defined(**fields):
    definition = {"type": "tool_definition", "definition": tool("late") | fields}
    return system_message([{"type": "tool_addition", "tool": definition}])


def edits_between(before, after):
    """Both ways round, and with the same answer. Each side is the part of a request that differs."""
    found = []
    for first, second in ((before, after), (after, before)):
        traffic = Traffic(**first | {"messages": list(first.get("messages", [user("Hello.")]))}).send()
        traffic.body |= second | {"messages": [*second.get("messages", [user("Hello.")]), *traffic.messages[-2:]]}
        traffic.send()
        assert traffic.breaks or traffic.verdicts[-1] == "predicted_clean"
        found.append([edit.cause for each in traffic.breaks for edit in each.edits])
    assert found[0] == found[1]
    return found[0]


def with_tool(fields):
    return {"tools": [tool("search") | schema() | fields]}


def with_round(use=CALL, answer=RESULT):
    return {"messages": [user("Hello."), assistant(use), user(answer)]}


@pytest.mark.parametrize(
    "fields",
    [
        {"type": "custom", "strict": False, "defer_loading": False, "allowed_callers": ["direct"]},
        {"input_examples": []},
        {"strict": None, "eager_input_streaming": None, "input_examples": None},
        schema(properties=None, required=None),
        MARKER,
    ],
)
def test_a_default_on_a_tool_is_no_edit(fields):
    assert edits_between(with_tool({}), with_tool(fields)) == []
    assert edits_between(*[{"messages": [user("Hi."), defined(**schema() | each)]} for each in ({}, fields)]) == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"eager_input_streaming": False}),
        (schema(), schema(default=None)),
        (schema(), schema(**MARKER)),
        (schema(properties={"a": {}}), schema(properties={"a": {"required": None}})),
        (schema(properties={}), schema(properties={"caller": {}})),
        ({"input_examples": [{}]}, {"input_examples": [{"a": None}]}),
        ({"output_schema": {}}, {"output_schema": {"const": None}}),
        ({"output_examples": [{}]}, {"output_examples": [{"a": None}]}),
    ],
)
def test_what_counts_on_a_tool(before, after):
    assert edits_between(with_tool(before), with_tool(after)) == ["tool_schema_changed"]
    inline = [{"messages": [user("Hi."), defined(**each)]} for each in (before, after)]
    assert edits_between(*inline) == ["system_message_edited"]


def test_an_empty_description_is_none():
    assert edits_between({"tools": [{"name": "a"}]}, {"tools": [{"name": "a", "description": ""}]}) == []


@pytest.mark.parametrize("fields", [{"caller": CALLER}, {"caller": {"type": "direct"}}, {"caller": None}, MARKER])
def test_a_calls_caller_is_no_edit(fields):
    assert edits_between(with_round(), with_round(CALL | fields)) == []


@pytest.mark.parametrize("extra", [{"region": None}, {"deep": {"a": None}}, MARKER, {"caller": CALLER}])
def test_everything_in_a_calls_input_counts(extra):
    plain = CALL | {"input": {"deep": {}}}
    changed = CALL | {"input": plain["input"] | extra}
    assert edits_between(with_round(plain), with_round(changed)) == ["tool_use_rewritten"]


@pytest.mark.parametrize("content", [None, "", " \n", [], [text(" ")]])
def test_a_result_may_be_missing_empty_or_blank(content):
    assert edits_between(with_round(), with_round(answer=RESULT | {"content": content, "is_error": False})) == []


@pytest.mark.parametrize("thinks", [True, False])
def test_a_dropped_null_is_named_as_that(thinks):
    use = call() | {"input": {"q": "a", "region": None}}
    traffic = Traffic().send(*[thinking()] * thinks, use, then=user(result(use, "Found.")))
    traffic.send(*[thinking()] * thinks, text("Here."))
    del traffic.messages[1]["content"][-1]["input"]["region"]
    (found,) = traffic.send().occurrences
    assert (found.kind, found.first_edit.cause) == ("edit" if thinks else "latent", "tool_use_rewritten")
    assert "only in a null" in found.first_edit.detail


@pytest.mark.parametrize("role", ["user", "assistant", "system"])
def test_messages_of_one_role_may_be_merged_or_split(role):
    def sent(*groups):
        middle = [{"role": role, "content": [text(word) for word in group]} for group in groups]
        return {"messages": [user("Hello."), *middle, user("So?")]}

    assert edits_between(sent("abc"), sent("a", "bc")) == []
    assert edits_between(sent("ab", "c"), sent("a", " ", "bc")) == []
    assert len(edits_between(sent("abc"), sent("a", "bd"))) == 1


def test_a_block_may_not_move_to_another_role_or_another_clear_at():
    def after(*messages):
        return {"messages": [user("Hello."), *messages]}

    cleared = system_message("b", clear_at="next_user_message")
    for before in (after(user("a"), system_message("b")), after(system_message("a"), cleared)):
        traffic = Traffic(**before).send()
        traffic.messages[1:3] = [traffic.messages[1] | {"content": [text("a"), text("b")]}]
        assert traffic.send().breaks


def test_a_merge_is_not_blamed_beside_a_real_edit():
    traffic = Traffic(messages=[user("Hello."), user(image()), user("Look.")]).turns(2)
    traffic.messages[:3] = [user("Hello.", image(), "Look.")]
    traffic.messages[2] = user("Rewritten.")
    assert traffic.send().edits == [("message_rewritten", "messages.2.content.0")]


def test_a_reply_may_be_split_but_not_merged_into_the_one_that_it_continues():
    traffic = Traffic().send(thinking(), text("Searching."), text("Still."))
    traffic.messages[1:] = [assistant(*traffic.messages[1]["content"][:2]), assistant(text("Still."))]
    assert traffic.turns(2).breaks == []
    traffic.messages[2:4] = [assistant(text("Still."), *traffic.messages[3]["content"])]
    assert traffic.send().edits == [("message_rewritten", "messages.2.content.1")]


def test_a_listing_may_be_left_out_but_not_changed():
    traffic = Traffic().send(LISTING, thinking(), text("One.")).send(LISTING, thinking(), text("Two."))
    del traffic.messages[1]["content"][0]
    assert traffic.send().verdicts[-1] == "predicted_clean"
    traffic.messages[3]["content"][0] = LISTING | {"tools": []}
    assert ("message_rewritten", "messages.3.content.0") in traffic.send().edits


def test_a_listing_that_is_left_out_is_not_blamed_beside_a_real_edit():
    traffic = Traffic().send(LISTING, thinking(), text("One."))
    del traffic.messages[1]["content"][0]
    traffic.messages[0] = user("Rewritten.")
    assert traffic.send().edits == [("first_message_rewritten", "messages.0.content.0")]


@pytest.mark.parametrize("left_out", [0, 1])
def test_thinking_that_stands_side_by_side_goes_together(left_out):
    traffic = Traffic().send(thinking(), thinking(), text("One."))
    del traffic.messages[1]["content"][left_out]
    assert traffic.send().edits == [("predecessor_missing", f"messages.1.content.{left_out}")]


@pytest.mark.parametrize("left_out", [slice(0, 2), slice(3, 4)], ids=["the oldest run", "the newest"])
def test_a_whole_run_may_be_left_out(left_out):
    traffic = Traffic().send(thinking(), thinking(), text("One."), thinking(), text("Two."))
    del traffic.messages[1]["content"][left_out]
    assert traffic.send().breaks == []


class Converse(Traffic):
    def __init__(self, *blocks):
        super().__init__(url=CONVERSE)
        self.sent = [{"role": "user", "content": [{"text": "Hello."}]}, {"role": "system", "content": list(blocks)}]

    def send(self, *tools):
        reply = {"role": "assistant", "content": [{"reasoningContent": {"reasoningText": thinking()}}, {"text": "So."}]}
        body = {"messages": self.sent, "additionalModelRequestFields": {"tools": tools}}
        self.exchange(body, 200, {"output": {"message": reply}})
        self.sent += [reply, {"role": "user", "content": [{"text": "And?"}]}]
        return self


def test_converses_tool_addition_names_a_deferred_tool():
    traffic = Converse({"toolAddition": {"tool": {"type": "tool_reference", "name": "late"}}})
    traffic.send(tool("late", defer_loading=True)).send(tool("late", "Changed.", defer_loading=True))
    assert traffic.edits == [("tool_schema_changed", "tools.late")]


def test_a_null_counts_in_converses_json_result():
    found = {"region": None}
    traffic = Converse({"toolResult": {"toolUseId": "t1", "content": [{"json": found}]}}).send()
    found.clear()
    assert len(traffic.send().breaks) == 1
