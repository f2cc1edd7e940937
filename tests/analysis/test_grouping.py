"""One bug gives one finding, and several bugs give one each."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prefixwatch.analysis.analyzer import Analyzer
from prefixwatch.analysis.grouping import location_of
from prefixwatch.model.edit import Edit
from support.traffic import Traffic, assistant, call, image, result, system_message, text, thinking, tool, user

WORDS = ["order", "refund", "ledger", "parser", "deploy", "branch", "queue"]


def words(random, count=8):
    return " ".join(random.choices(WORDS, k=count))


def clock(body, turn, random):
    body["system"][0]["text"] += f"\nIt is {random.randrange(24):02}:{turn:02}."


def reloaded_file(body, turn, random):
    notes = [f"Note: {words(random)}" for _ in range(random.randint(1, 3))]
    body["system"][0]["text"] = "\n".join([*notes, body["system"][0]["text"]])


def appended_hints(body, turn, random):
    body["system"] += [text(f"Hint about {WORDS[n]}.") for n in range(turn)]


def servers_come_and_go(body, turn, random):
    body["tools"] += [tool(f"mcp_{random.random()}") for _ in range(random.randint(1, 3))]


def reworded_tool(body, turn, random):
    body["tools"][0]["description"] = "Looks for " + WORDS[turn]


def cleared_results(body, turn, random):
    results = [block for message in body["messages"] for block in message["content"] if block["type"] == "tool_result"]
    for block in results[:-2]:
        block["content"] = "[cleared]"


def reminder(body, turn, random):
    body["messages"][-1]["content"].append(text(f"Remember: {words(random)}"))


def dropped_image(body, turn, random):
    for message in body["messages"][:-3]:
        message["content"] = [block for block in message["content"] if block["type"] != "image"]


def repaired_call(body, turn, random):
    if turn >= 3:
        del body["messages"][1]["content"][-1], body["messages"][2]["content"][1]


BUGS = {
    clock: "system_rerendered",
    reloaded_file: "system_rerendered",
    appended_hints: "system_rerendered",
    servers_come_and_go: "tool_set_changed",
    reworded_tool: "tool_schema_changed",
    cleared_results: "tool_results_rewritten",
    dropped_image: "media_stripped",
    repaired_call: "tool_call_removed",
    reminder: "block_removed",
}


def play(analyzer, bugs, random, thinks=True):
    system = [text(f"You are an agent.\nYour topic is {words(random, 3)}.")]
    traffic = Traffic(analyzer, system=system, messages=[user(words(random), image(str(random.random())))])
    for turn in range(random.randint(5, 7)):
        body = copy.deepcopy(traffic.body)
        for bug in BUGS:
            if bug in bugs:
                bug(body, turn, random)
        calls = [call(), call()]
        answers = user(*[result(each, words(random, 12)) for each in calls])
        traffic.send(*[thinking()] * thinks, text(words(random)), *calls, then=answers, **body)
    return traffic


@settings(max_examples=60)
@given(st.sets(st.sampled_from(list(BUGS)), min_size=1), st.booleans(), st.randoms(use_true_random=True))
def test_any_mix_of_bugs_gives_exactly_one_finding_for_each(bugs, thinks, random):
    analyzer, findings = Analyzer(b"key"), {}
    for _ in range(4):
        for observation in play(analyzer, bugs, random, thinks).observations:
            findings |= {share.finding: (share.kind, share.cause) for share in observation.shares}
    assert sorted(findings.values()) == sorted(("edit" if thinks else "latent", BUGS[bug]) for bug in bugs)


def test_a_breaks_findings_share_what_it_lost():
    traffic = Traffic(system="On 2026-12-31.").turns(3).send(system="On 2027-01-01.", tools=[])
    shares = [share.tally for share in traffic.observations[-1].shares]
    assert [(each.predicted, each.blocks, each.at_risk_tokens) for each in shares] == [(1, 2, 150), (1, 1, 150)]
    assert (traffic.total("predicted"), traffic.total("at_risk_tokens")) == (1, 300)


def test_a_finding_lists_its_locations_and_names_the_tool_behind_a_result():
    traffic = Traffic().tool_turns(3)
    traffic.messages[2]["content"][0]["content"] = "x"
    traffic.send(tools=[tool("search"), tool("a"), tool("b")])
    assert [share.locations for share in traffic.observations[-1].shares] == [
        ("tools.a", "tools.b"),
        ("search's tool_result",),
    ]
    assert (traffic.breaks[0].edits[-1].tool, traffic.breaks[0].edits[-1].role) == ("search", "user")


def test_each_finding_keeps_an_edit_past_the_limit_on_edits():
    traffic = Traffic().tool_turns(2)
    traffic.messages[2]["content"][0]["content"] = "x"
    (found,) = traffic.send(tools=[tool(f"tool_{n}") for n in range(150)]).breaks
    assert (len(found.edits), found.more_edits, found.edits[-1].cause) == (101, 51, "tool_results_rewritten")


@pytest.mark.parametrize(
    "decorate",
    [
        lambda question, n: [user(f"Context {n}."), question],
        lambda question, n: [question, user(f"Context {n}.")],
        lambda question, n: [user(f"Retrieved for you: {'text ' * 20}{n}\n{question['content'][0]['text']}")],
    ],
    ids=["a message before", "a message after", "in the same block"],
)
def test_context_sent_with_each_turn_is_one_finding(decorate):
    traffic = Traffic()
    for n in range(4):
        traffic.send(messages=[*traffic.messages[:-1], *decorate(traffic.messages[-1], n)])
    assert (traffic.findings, len(traffic.breaks)) == ([("edit", "block_removed")], 3)


@pytest.mark.parametrize("merges_replies", [False, True])
def test_a_call_removed_with_its_whole_result_message_is_one_finding(merges_replies):
    traffic = Traffic().tool_turns(3)
    del traffic.messages[3]["content"][-1], traffic.messages[4]
    if merges_replies:
        traffic.messages[3]["content"] += traffic.messages.pop(4)["content"]
    assert traffic.send().findings == [("edit", "tool_call_removed")]


def test_renumbered_calls_and_their_results_are_one_finding():
    traffic = Traffic().tool_turns(3)
    traffic.messages[1]["content"][-1]["id"] = traffic.messages[2]["content"][0]["tool_use_id"] = "call_1"
    assert traffic.send().findings == [("edit", "tool_use_rewritten")]


def test_a_system_message_moved_into_the_prompt_is_one_finding():
    traffic = Traffic().send()
    traffic.messages.append(system_message("Mode: plan."))
    del traffic.turns(2).messages[3]
    assert traffic.send(system="Be brief.\nMode: plan.").findings == [("edit", "system_message_edited")]


@pytest.mark.parametrize(
    ("system", "tools", "causes"),
    [
        ("Summarise this.", [], ["prompt_swapped"]),
        (None, [], ["prompt_swapped"]),
        ("Summarise this.", [tool("search")], ["system_rerendered", "rolling_truncation"]),
        ("Be brief.\nSummarise.", [], ["system_rerendered", "tool_set_changed", "rolling_truncation"]),
    ],
)
def test_a_swap_needs_a_wholly_other_prompt_and_other_tools(system, tools, causes):
    traffic = Traffic().turns(4)
    traffic.send(system=system, tools=tools, messages=traffic.messages[2:])
    assert [cause for _, cause in traffic.findings] == causes


def test_a_swap_with_no_thinking_is_its_own_fix():
    assert Traffic().send(call()).send(system="Summarise this.", tools=[]).findings == []


def test_a_window_that_cuts_one_message_is_still_truncation():
    traffic = Traffic().turns(2)
    assert traffic.send(messages=traffic.messages[1:]).edits == [("rolling_truncation", "messages.0")]
    prefilled = Traffic(messages=[user("Example."), assistant("Answer."), user("Hello.")]).send()
    assert prefilled.send(messages=prefilled.messages[2:]).edits == [("rolling_truncation", "messages.0")]


def test_a_thinking_budget_that_always_differs_is_one_location():
    edits = [Edit("parameter_changed", "thinking", f"enabled {n} → enabled {n + 7}") for n in (1024, 2000, 30_000)]
    assert {location_of("cache", edit) for edit in edits} == {"thinking: enabled N → enabled N"}
