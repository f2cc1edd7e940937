"""Misses of the prompt cache, with `usage` written out by the test."""

import random

import pytest

from prefixwatch.analysis.analyzer import Analyzer
from prefixwatch.prefix import entries
from support.traffic import Traffic, call, dropped, image, listed, result, text, thinking, tool, user

START = 1_800_000_000


def usage(read, written, uncached=3, **more):
    return {"input_tokens": uncached, "cache_read_input_tokens": read, "cache_creation_input_tokens": written} | more


def cached(tokens=20_000, **body):
    traffic = Traffic(**body)
    traffic.time = START
    return traffic.send(usage=usage(0, tokens))


def accounts(traffic):
    """Each finding's cause and tokens, and then the remainder."""
    shares = [share for each in traffic.observations for share in each.shares]
    found = [(share.cause, share.tally.wasted_cache_tokens) for share in shares]
    return found, traffic.total("unattributed_cache_tokens")


@pytest.mark.parametrize(
    ("change", "path", "detail"),
    [
        ({"output_config": {"effort": "low"}}, "effort", "not set → low"),
        ({"thinking": {"type": "enabled", "budget_tokens": 2000}}, "thinking", "not set → enabled 2000"),
        ({"tool_choice": {"type": "tool", "name": "search"}}, "tool_choice", "not set → tool search"),
        ({"speed": "fast"}, "speed", "not set → fast"),
        ({"anthropic_beta": ["context-1m-2025-08-07"]}, "betas", "context-1m-2025-08-07 added"),
    ],
)
def test_a_parameter_is_named_with_its_values(change, path, detail):
    (found,) = cached().send(usage=usage(0, 21_000), **change).occurrences
    edit = found.first_edit
    assert (found.kind, edit.cause, edit.path, edit.detail) == ("cache", "parameter_changed", path, detail)
    assert found.wasted_cache_tokens == 20_000


@pytest.mark.parametrize(
    "same",
    [
        {"output_config": {"effort": "high"}, "tool_choice": {"type": "auto"}, "speed": "standard"},
        {"thinking": {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}},
        {"temperature": 0.5, "max_tokens": 77},
    ],
)
def test_a_default_that_is_spelled_out_is_no_change(same):
    assert accounts(cached().send(usage=usage(0, 21_000), **same)) == ([], 20_000)


def test_a_value_that_could_be_text_is_never_kept():
    secret = "alice has diabetes"
    values = {"effort": secret, "format": {"description": secret}}
    choice, thinks = {"type": secret, "name": secret}, {"type": secret, "budget_tokens": secret}
    traffic = cached().send(
        usage=usage(0, 21_000), output_config=values, tool_choice=choice, thinking=thinks, anthropic_beta=[secret]
    )
    kept = [entries.encode(entry) for batch in traffic.batches for entry in batch.entries.values()]
    assert len(traffic.occurrences[0].edits) == 4
    assert "alice" not in repr((kept, traffic.observations))


def test_the_tool_that_moved_or_whose_keys_did_is_named():
    a, b, c = tool("a"), tool("b"), tool("c")
    turned = c | {"input_schema": dict(reversed(c["input_schema"].items()))}
    traffic = cached(tools=[a, b, c]).send(usage=usage(0, 21_000), tools=[b, a, turned])
    edits = [(each.cause, each.path) for each in traffic.occurrences[0].edits]
    assert edits == [("tools_reordered", "tools.b"), ("keys_reordered", "tools.c")]
    assert accounts(traffic) == ([("tools_reordered", 10_000), ("keys_reordered", 10_000)], 0)


def test_the_call_whose_keys_moved_is_named():
    traffic, use = Traffic(), call("lookup")
    traffic.time = START
    traffic.send(use, then=user(result(use, "Found.")), usage=usage(0, 9000)).send(usage=usage(9000, 1000))
    traffic.messages[1]["content"][0]["input"] = dict(reversed(use["input"].items()))
    edit = traffic.send(usage=usage(9000, 2000)).occurrences[0].first_edit
    assert (edit.cause, edit.path, edit.tool) == ("keys_reordered", "messages.1", "lookup")


def test_an_edit_is_not_credited_with_what_would_have_missed_anyway():
    both = cached().send(usage=usage(0, 21_000), system="Other.", speed="fast")
    assert accounts(both) == ([("system_rerendered", 0), ("parameter_changed", 20_000)], 0)
    late = cached()
    late.time += 600
    assert accounts(late.send(usage=usage(0, 21_000), system="Other.")) == ([("system_rerendered", 0)], 20_000)


def test_thinking_that_is_stripped_after_it_was_cached_pays_for_the_miss():
    traffic = cached().send(usage=usage(20_000, 1000))
    for message in traffic.messages[1::2]:
        del message["content"][0]
    assert accounts(traffic.send(usage=usage(20_000, 1500))) == ([("thinking_stripped", 1000)], 0)


def test_stripping_is_not_charged_where_the_prompt_changed_too():
    traffic = cached().send(usage=usage(20_000, 1000))
    for message in traffic.messages[1::2]:
        del message["content"][0]
    assert accounts(traffic.send(usage=usage(0, 21_500), system="Summarise.")) == ([("thinking_stripped", 0)], 21_000)


def test_a_break_pays_for_the_miss_when_its_blocks_are_dropped_later():
    traffic = cached().send(usage=usage(0, 21_000), system="Other.", entries=listed(1))
    found, remainder = accounts(traffic.send(usage=usage(15_000, 7000), system="Other.", entries=dropped(1)))
    assert ({cause for cause, _ in found}, remainder) == ({"system_rerendered"}, 0)
    assert traffic.total("wasted_cache_tokens") == 26_000


@pytest.mark.parametrize(("seconds", "expected"), [(3600, ([("expired", 20_000)], 0)), (86_400, ([], 20_000))])
def test_only_an_expiry_within_the_hour_is_a_finding(seconds, expected):
    traffic = cached()
    traffic.time += seconds
    assert accounts(traffic.send(usage=usage(0, 21_000))) == expected


def test_an_older_models_chat_expires_like_any_other():
    traffic = cached(model="claude-sonnet-4-5")
    for _ in range(3):
        traffic.time += 400
        traffic.send(usage=usage(0, 20_000))
    assert accounts(traffic) == ([("expired", 20_000)] * 3, 0)


@pytest.mark.parametrize("with_reply", [False, True])
def test_a_keep_alive_shows_the_waste_of_a_later_edit(with_reply):
    traffic = cached()
    body = traffic.body | {"max_tokens": 0, "messages": traffic.messages[: 3 if with_reply else 1]}
    for _ in range(20):
        traffic.time += 270
        traffic.exchange(body, 200, {"content": [], "usage": usage(20_000, 0)})
    traffic.time += 200
    assert accounts(traffic.send(usage=usage(0, 21_000), system="Other.")) == ([("system_rerendered", 20_000)], 0)


def with_server_tools(*uses):
    total = {name: sum(use[name] for use in uses) for name in uses[0]}
    return total | {"iterations": [use | {"type": "message"} for use in uses]}


def test_the_first_iteration_is_what_was_read_and_the_last_is_what_was_left():
    traffic = Traffic()
    traffic.time = START
    traffic.send(usage=with_server_tools(usage(0, 20_000), usage(20_000, 5000), usage(25_000, 5000)))
    traffic.send(usage=with_server_tools(usage(0, 80_000), usage(80_000, 5000)), system="Other.")
    assert accounts(traffic) == ([("system_rerendered", 30_000)], 0)
    assert (traffic.total("cache_read_tokens"), traffic.total("cache_creation_tokens")) == (125_000, 115_000)


def test_small_misses_with_no_cause_are_only_a_remainder():
    traffic, size, chance, rewritten = cached(6000), 6000, random.Random(1), 0
    for _ in range(60):
        missed = chance.randint(94, 4564) * (chance.random() < 0.3)
        traffic.send(usage=usage(size - missed, missed + 100))
        size, rewritten = size + 100, rewritten + missed
    assert accounts(traffic) == ([], rewritten)


@pytest.mark.parametrize(("hits_between", "expected"), [(9, ([("unexplained", 20_000)], 20_000)), (10, ([], 40_000))])
def test_large_misses_with_no_cause_need_a_pattern(hits_between, expected):
    traffic = cached().send(usage=usage(0, 20_000)).turns(hits_between, usage=usage(20_000, 0))
    assert accounts(traffic.send(usage=usage(0, 20_000))) == expected


def test_what_the_api_itself_removed_or_added_is_not_unexplained():
    older = cached(model="claude-haiku-4-5")
    for use in (call(), call(), call()):
        older.send(thinking(), use, then=user(result(use, "Found.")), usage=usage(20_000, 0))
        older.send(usage=usage(20_000, 0)).send(usage=usage(0, 20_000))
    cleared = cached()
    for _ in range(3):
        reply = {"content": [thinking(), text("Yes.")], "usage": usage(0, 20_000)}
        cleared.exchange(cleared.body, 200, reply | {"context_management": {"applied_edits": [{"type": "clear"}]}})
    pictured = cached().send(usage=usage(0, 20_000), then=user(image())).send(usage=usage(0, 20_000))
    routed = cached().turns(3, usage=usage(0, 20_000), entries=dropped(1, reason="end_user_binding_mismatch"))
    for traffic in (older, cleared, pictured, routed):
        assert "cache" not in {kind for kind, _ in traffic.findings}


@pytest.mark.parametrize(
    ("turns", "tokens", "pause", "wasted"),
    [(5, 9000, 20, 0), (9, 400, 20, 0), (7, 9000, 900, 0), (7, 9000, 20, 99_000)],
)
def test_an_uncached_history_counts_only_where_caching_would_pay(turns, tokens, pause, wasted):
    traffic = Traffic()
    for turn in range(1, turns + 1):
        traffic.time = START + turn * pause
        traffic.send(usage=usage(0, 0, turn * tokens))
    assert traffic.total("wasted_cache_tokens") == wasted


def test_converse_gives_its_parameters_and_its_usage():
    traffic = Traffic(url="https://bedrock-runtime.us-east-1.amazonaws.com/model/anthropic.claude-opus-5-5/converse")
    reply = {"role": "assistant", "content": [{"text": "A reply that is long enough to be recognised. " * 2}]}
    question = {"role": "user", "content": [{"text": "Hello."}]}
    response = {"output": {"message": reply}, "usage": {"inputTokens": 5, "cacheWriteInputTokens": 9000}}
    for messages, choice, effort in (([question], "auto", "high"), ([question, reply, question], "any", "low")):
        body = {"messages": messages, "toolConfig": {"tools": [], "toolChoice": {choice: {}}}}
        traffic.exchange(body | {"additionalModelRequestFields": {"output_config": {"effort": effort}}}, 200, response)
    assert [each.detail for each in traffic.occurrences[0].edits] == ["high → low", "auto → any"]
    assert traffic.total("uncached_tokens") == 10


class SharedLedger:
    """What one process stored, as the next one decodes it."""

    def __init__(self, batches):
        self.stored = {key: entries.encode(entry) for batch in batches for key, entry in batch.entries.items()}

    def fetch(self, keys):
        return {key: entries.decode(self.stored[key]) for key in keys if key in self.stored}

    def claim(self, keys):
        return keys

    unclaimed = claim


def test_another_process_names_the_cause():
    traffic = cached(tools=[tool("a"), tool("b")], speed="fast")
    traffic.analyzer = Analyzer(b"key", SharedLedger(traffic.batches))
    traffic.send(usage=usage(0, 21_000), tools=[tool("b"), tool("a")], speed=None)
    assert [each.detail for each in traffic.occurrences[0].edits] == ["b now stands before a", "fast → not set"]


def test_usage_that_says_nothing_of_the_cache_is_no_miss():
    traffic = Traffic()
    traffic.exchange(traffic.body, 200, {"content": [], "usage": {"input_tokens": 9000}})
    assert traffic.observations[0].tally.cache_hit_rate is None
