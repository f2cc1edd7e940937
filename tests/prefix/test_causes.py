"""Each edit gets its cause and its path, from the ledger alone."""

import pytest

from support.traffic import Traffic, assistant, call, image, listed, result, system_message, text, thinking, tool, user


def after(edit, turns=5):
    traffic = Traffic().tool_turns(turns)
    edit(traffic.body, traffic.messages)
    return traffic.send().edits


def splice(start, stop, *replacement):
    return lambda body, messages: messages.__setitem__(slice(start, stop), replacement)


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda b, m: b.update(system="Be  brief."), ("system_rerendered", "system.0")),
        (lambda b, m: b.update(system=[text("Be brief."), text("More.")]), ("system_rerendered", "system.1")),
        (lambda b, m: b.update(system=[text("First."), text("Be brief.")]), ("system_rerendered", "system.0")),
        (lambda b, m: b.pop("system"), ("system_rerendered", "system.0")),
        (lambda b, m: b["tools"].append(tool("late")), ("tool_set_changed", "tools.late")),
        (lambda b, m: b.pop("tools"), ("tool_set_changed", "tools.search")),
        (lambda b, m: b["tools"][0].update(description="Other."), ("tool_schema_changed", "tools.search")),
        (lambda b, m: b["tools"][0]["input_schema"].update(cache_control={}), ("tool_schema_changed", "tools.search")),
        (splice(0, 1, user("Hello again.")), ("first_message_rewritten", "messages.0.content.0")),
        (lambda b, m: m[0]["content"].append(text("More.")), ("first_message_rewritten", "messages.0.content.1")),
        (splice(0, 4), ("rolling_truncation", "messages.0")),
        (splice(1, 5), ("tail_kept", "messages.1")),
        (splice(3, 7), ("tail_kept", "messages.3")),
        (splice(0, 5, user("A summary.")), ("compaction_summary", "messages.0")),
        (splice(1, 7, assistant("Summary."), user("Go on.")), ("compaction_summary", "messages.1")),
        (lambda b, m: m[4]["content"][0].update(content="x"), ("tool_results_rewritten", "messages.4.content.0")),
        (lambda b, m: m[3]["content"][2]["input"].update(q="A B"), ("tool_use_rewritten", "messages.3.content.2")),
        (
            lambda b, m: m[3]["content"][2]["input"].update(cache_control=1),
            ("tool_use_rewritten", "messages.3.content.2"),
        ),
        (lambda b, m: m[3]["content"].pop(1), ("block_removed", "messages.3.content.1")),
        (lambda b, m: m[4]["content"].append(text("A note.")), ("block_inserted", "messages.4.content.1")),
        (splice(3, 3, user("A note.")), ("block_inserted", "messages.3")),
        (splice(0, 0, user("Context."), assistant("Noted.")), ("block_inserted", "messages.0")),
        (lambda b, m: m[3]["content"][1].update(text="Seeking."), ("message_rewritten", "messages.3.content.1")),
        (lambda b, m: m[3]["content"].pop(0), ("predecessor_missing", "messages.3.content.0")),
    ],
)
def test_one_edit_is_named_and_is_the_only_one(edit, expected):
    assert after(edit) == [expected]


def test_several_edits_come_in_the_order_system_tools_messages():
    def edit(body, messages):
        messages[2]["content"][0]["content"] = "[cleared]"
        del messages[1]["content"][:2]
        body["tools"].append(tool("late"))
        body["system"] = "Be brief.\nAnd kind."

    assert after(edit) == [
        ("system_rerendered", "system.0"),
        ("tool_set_changed", "tools.late"),
        ("block_removed", "messages.1.content.1"),
        ("tool_results_rewritten", "messages.2.content.0"),
    ]


def test_a_shifted_index_is_no_edit_and_paths_are_those_on_the_wire():
    traffic = (
        Traffic()
        .send(text("No thinking."), then=user("Keep.", "Remove."))
        .send(text("None here."), then=user("Old."))
        .send()
    )
    traffic.messages[2]["content"].pop()
    traffic.messages[4] = user(" ", "New.")
    traffic.messages.insert(1, user("Inserted."))
    assert traffic.send().edits == [
        ("block_inserted", "messages.1"),
        ("block_removed", "messages.2.content.1"),
        ("message_rewritten", "messages.5.content.1"),
    ]


def test_truncation_is_told_from_a_cut_when_the_user_always_says_the_same():
    traffic = Traffic(messages=[user("Go on.")]).turns(5, then=user("Go on."))
    del traffic.messages[:4]
    assert traffic.send().edits == [("rolling_truncation", "messages.0")]


@pytest.mark.parametrize("replacement", [[], [text("[image removed]")], [image("BBBB")]])
def test_media_outranks_the_first_message(replacement):
    traffic = Traffic(messages=[user("Look.", image())]).turns(2)
    traffic.messages[0]["content"][1:] = replacement
    assert traffic.send().edits == [("media_stripped", "messages.0.content.1")]


def test_an_image_taken_out_of_a_tool_result_is_media():
    use = call()
    traffic = Traffic().send(thinking(), use, then=user(result(use, [text("Shot."), image()]))).send()
    traffic.messages[2]["content"][0]["content"].pop()
    assert traffic.send().edits == [("media_stripped", "messages.2.content.0")]


@pytest.fixture
def with_system_message():
    traffic = Traffic().send()
    traffic.messages.append(system_message("Mode: plan.", clear_at="next_user_message"))
    return traffic.turns(2)


def test_a_system_message_that_vanishes(with_system_message):
    del with_system_message.messages[3]
    assert with_system_message.send().edits == [("system_message_edited", "messages.3")]


def test_a_system_message_whose_setting_changes(with_system_message):
    del with_system_message.messages[3]["clear_at"]
    assert with_system_message.send().edits == [("system_message_edited", "messages.3")]


@pytest.mark.parametrize("system", ["Be brief.\n\nMode: plan.", [text("Be brief."), text("Mode: plan.")]])
def test_a_system_message_moved_into_system(with_system_message, system):
    del with_system_message.messages[3]
    assert with_system_message.send(system=system).edits[0][0] == "system_message_edited"


@pytest.mark.parametrize(
    ("results", "replies", "cause"),
    [((2, 4), (3,), "reserialized"), ((2,), (3,), "tool_results_rewritten"), ((2, 4, 6), (), "tool_results_rewritten")],
)
def test_slight_changes_in_three_messages_are_a_round_trip_unless_all_are_results(results, replies, cause):
    def edit(body, messages):
        for index in results:
            messages[index]["content"][0]["content"] += "!"
        for index in replies:
            messages[index]["content"][1]["text"] += "!"

    assert after(edit)[0] == (cause, "messages.2.content.0")


def test_reordered_thinking_fails_the_block_after_the_gap():
    first, second = thinking(), thinking()
    traffic = Traffic().send(first, second, text("Done."))
    traffic.messages[1]["content"][:2] = [second, first]
    assert traffic.send().edits == [("predecessor_missing", "messages.1.content.0")]
    assert traffic.breaks[0].block == "messages.1.content.1"


def test_blocks_before_a_thinking_block_in_its_own_message_count():
    traffic = Traffic().send(thinking(), text("One."), thinking(), text("Two."))
    traffic.messages[1]["content"][1]["text"] = "Uno."
    assert traffic.send().edits == [("message_rewritten", "messages.1.content.1")]
    assert traffic.breaks[0].block == "messages.1.content.2"


def test_a_deferred_tool_counts_once_it_is_named():
    traffic = Traffic(tools=[tool("search"), tool("late", defer_loading=True)]).send()
    addition = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "late"}}
    traffic.messages.append(system_message([addition]))
    traffic.send().body["tools"][1]["description"] = "Other."
    assert traffic.send().edits == [("tool_schema_changed", "tools.late")]
    assert traffic.breaks[0].block == "messages.4.content.0"


def test_changed_downstream_names_only_the_suspects_that_fit():
    plain = Traffic().send().send(entries=listed(1))
    assert plain.edits == [("changed_downstream", "messages.1.content.0")]
    assert plain.breaks[0].suspects == ["a gateway after this point"]
    by_url = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    rich = Traffic(messages=[user(by_url)], mcp_servers=[{"name": "docs"}]).send().send(entries=listed(1))
    assert len(rich.breaks[0].suspects) == 3


def test_unobserved_shows_the_hint_of_the_api():
    traffic = Traffic().send(observed=False).reject(hint="The `system` prompt differs from the one this block had.")
    assert traffic.edits == [("unobserved", "messages.1.content.0")]
    assert traffic.breaks[0].hint == "The API points to `system`."


def test_thinking_that_moved_is_not_blamed_on_the_messages_around_it():
    swapped = Traffic().turns(3)
    first, second = swapped.messages[3]["content"], swapped.messages[5]["content"]
    first[0], second[0] = second[0], first[0]
    assert swapped.send().edits == [("predecessor_missing", "messages.3.content.0")]
    hoisted = Traffic().send(text("One."), thinking(), text("Two."))
    hoisted.messages[1]["content"].insert(0, hoisted.messages[1]["content"].pop(1))
    assert hoisted.send().edits == [("predecessor_missing", "messages.1.content.0")]


def test_thinking_that_is_put_back_is_the_edit():
    traffic = Traffic().turns(2)
    block = traffic.messages[3]["content"].pop(0)
    traffic.send().messages[3]["content"].insert(0, block)
    assert traffic.send().edits == [("predecessor_missing", "messages.3.content.0")]


@pytest.mark.parametrize("keeps_its_thinking", [True, False])
def test_a_summarisers_thinking_does_not_hide_the_compaction(keeps_its_thinking):
    traffic = Traffic().tool_turns(4)
    summariser = Traffic(traffic.analyzer, system="Summarise.", tools=[], messages=[user("A transcript.")]).send()
    traffic.messages[:5] = [summariser.messages[1]]
    if not keeps_its_thinking:
        del traffic.messages[0]["content"][0]
    causes = [cause for cause, _ in traffic.send().edits]
    assert causes == ["prompt_swapped"] * keeps_its_thinking + ["compaction_summary"]
