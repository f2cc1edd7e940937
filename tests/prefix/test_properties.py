"""Any mix of non-edits never makes a break, and any one edit is located."""

import copy
from random import Random
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from prefixwatch.analysis import verdict
from support.traffic import Traffic, call, image, result, text, thinking, tool, user

CACHE = {"type": "ephemeral"}


def blocks_of(body, *kinds):
    lists = [message["content"] for message in body["messages"] if isinstance(message["content"], list)]
    return [block for blocks in lists for block in blocks if block["type"] in kinds]


def shuffled_keys(value, random):
    if isinstance(value, dict):
        return {key: shuffled_keys(value[key], random) for key in random.sample(list(value), len(value))}
    return [shuffled_keys(item, random) for item in value] if isinstance(value, list) else value


def spell_out_defaults(body, random):
    for each in body["tools"]:
        each |= {"type": "custom", "strict": False, "input_examples": [], "allowed_callers": ["direct"]}
    for block in blocks_of(body, "tool_result"):
        block["is_error"] = False
    for block in blocks_of(body, "text"):
        block["citations"] = random.choice([[], None])
    for block in blocks_of(body, "tool_use"):
        block["caller"] = random.choice([{"type": "direct"}, {"type": "code_execution_20260120", "tool_id": "s"}])
        block["input"] |= {"limit": float(block["input"]["limit"])}


def move_cache_markers(body, random):
    for each in (*body["tools"], *blocks_of(body, "text", "tool_use", "tool_result", "image")):
        if random.random() < 0.4:
            each["cache_control"] = CACHE


def pad_text(body, random):
    for block in blocks_of(body, "text"):
        block["text"] = random.choice(["", " ", "\n"]) + block["text"] + random.choice(["", "\n\n"])
    for message in body["messages"]:
        if isinstance(message["content"], list):
            message["content"].append(text(" "))


def swap_strings_and_blocks(body, random):
    if isinstance(body["system"], str):
        body["system"] = [text(body["system"]) | {"cache_control": CACHE}]
    for block in blocks_of(body, "tool_result"):
        if isinstance(block["content"], str):
            block["content"] = [text(block["content"]) | {"cache_control": CACHE}]
    for message in body["messages"]:
        if len(message["content"]) == 1 and message["content"][0]["type"] == "text":
            message["content"] = message["content"][0]["text"]


def change_visible_thinking(body, random):
    for block in blocks_of(body, "thinking"):
        block["thinking"] = str(random.random())


def rehost_media(body, random):
    for block in blocks_of(body, "document"):
        block["source"]["url"] += f"?signed={random.random()}"


def strip_oldest_thinking(body, random):
    replies = [message for message in body["messages"] if message["role"] == "assistant"]
    for message in replies[: random.randrange(len(replies) + 1)]:
        if isinstance(message["content"], list):
            message["content"] = [block for block in message["content"] if block["type"] != "thinking"]


KEEP_INDEXES = [
    spell_out_defaults,
    move_cache_markers,
    pad_text,
    swap_strings_and_blocks,
    change_visible_thinking,
    rehost_media,
    lambda body, random: random.shuffle(body["tools"]),
    lambda body, random: body["tools"].append(tool(f"unnamed_{random.random()}", defer_loading=True)),
    lambda body, random: body.update(temperature=random.random(), model="claude-mythos-5-1"),
    lambda body, random: body.update(shuffled_keys(body, random)),
]


def disguised(body, changes, random):
    body = copy.deepcopy(body)
    for change in changes:
        change(body, random)
    return body


def play(turns, changes, random):
    document = {"type": "document", "source": {"type": "url", "url": "https://example.com/a.pdf"}}
    traffic = Traffic(tools=[tool("search"), tool("read")], messages=[user("Hello.", document)])
    for number in range(turns):
        use = call()
        content, then = random.choice(
            [
                ([thinking(), text(f"Answer {number}.")], user(f"Question {number}.")),
                (
                    [thinking("Hm."), thinking(), text(f"Réponse {number}.")],
                    user(f"Picture {number}.", image(str(number))),
                ),
                (
                    [thinking(), text(f"Look {number}."), use],
                    user(result(use, f"Result {number}."), f"Reminder {number}."),
                ),
            ]
        )
        traffic.send(*content, then=then, **disguised(traffic.body, random.sample(changes, len(changes) // 2), random))
    return traffic


@settings(max_examples=150)
@given(
    st.integers(2, 7),
    st.lists(st.sampled_from(KEEP_INDEXES), max_size=8),
    st.booleans(),
    st.randoms(use_true_random=True),
)
def test_non_edits_never_break(turns, changes, strips, random):
    traffic = play(turns, changes, random)
    traffic.send(**disguised(traffic.body, changes + [strip_oldest_thinking] * strips, random))
    assert traffic.breaks == []
    assert "unknown" not in traffic.verdicts


def edit_somewhere(body, random):
    """Makes one edit before the last thinking block, and returns its path."""
    messages = body["messages"]
    index = random.randrange(len(messages) - 2)
    content = messages[index]["content"]
    place = random.choice([n for n, block in enumerate(content) if block["type"] != "thinking"])
    match random.choice(["system", "tool", "change", "change", "insert", "remove", "cut"]):
        case "system":
            body["system"] += " Now."
            return "system.0"
        case "tool":
            random.choice([body["tools"].pop, lambda: body["tools"][1].update(description="New.")])()
            return "tools.read"
        case "insert":
            content.insert(place, text("Inserted."))
        case "remove" if sum(block["type"] != "thinking" for block in content) > 1:
            del content[place]
        case "cut" if 0 < index < len(messages) - 3:
            del messages[index : index + 2]
            return f"messages.{index}"
        case _:
            content[place]["title"] = "Changed."
    return f"messages.{index}.content.{place}"


@settings(max_examples=250)
@given(st.integers(2, 7), st.lists(st.sampled_from(KEEP_INDEXES[:3]), max_size=3), st.randoms(use_true_random=True))
def test_any_one_edit_is_located(turns, changes, random):
    traffic = play(turns, changes, random)
    path = edit_somewhere(traffic.body, random)
    traffic.send(**disguised(traffic.body, changes, random))
    assert [found for _, found in traffic.edits] == [path]


@settings(max_examples=100)
@given(st.integers(2, 6), st.lists(st.sampled_from(KEEP_INDEXES[:3]), max_size=3), st.integers())
def test_the_fast_path_decides_as_the_full_check_does(turns, changes, seed):
    def outcome():
        random = Random(seed)
        traffic = play(turns, changes, random)
        for _ in range(4):
            body = copy.deepcopy(traffic.body)
            random.choice([edit_somewhere, strip_oldest_thinking, lambda *_: None])(body, random)
            traffic.send(entries=random.choice([None, []]), observed=random.random() < 0.8, **body)
        return [(each.verdict, each.tally) for each in traffic.observations]

    with patch.object(verdict, "all_identical", return_value=False):
        full = outcome()
    assert outcome() == full
