"""The stream, error, request and capture parsers, on damaged input."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prefixwatch.wire import stream
from prefixwatch.wire.rejections import prefix_rejection
from support import fuzz_seeds as seeds
from support.fuzz_targets import TARGETS
from support.traffic import rejection

ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    10**30,
    "",
    "x",
    "\ud800",
    "\0",
    [],
    [[]],
    [None],
    ["x"],
    {},
    {"type": []},
    {"type": "text"},
]
RANDOMS = st.randoms(use_true_random=True)


def with_odd_values(document, random):
    document, places = copy.deepcopy(document), []

    def collect(value):
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            places.append((value, key))
            collect(value[key])

    collect(document)
    for container, key in random.sample(places, random.randint(1, 3)):
        container[key] = copy.deepcopy(random.choice(ODD_VALUES))
    return document


@pytest.mark.parametrize("name", TARGETS)
@settings(max_examples=150)
@given(random=RANDOMS, patch=st.binary(max_size=6))
def test_damaged_bytes(name, random, patch):
    data = random.choice(seeds.SEEDS[name])
    start = random.randrange(len(data))
    TARGETS[name](data[:start] + patch + data[start + random.choice([0, 1, 9, len(data)]) :])


@pytest.mark.parametrize(
    ("name", "document", "write"),
    [
        ("stream", seeds.EVENTS, seeds.sse),
        ("stream", [seeds.MESSAGE], seeds.lines),
        ("request", [seeds.REQUEST, seeds.REPLAY], seeds.lines),
        ("request", [seeds.CONVERSE], seeds.lines),
        ("capture", seeds.CAPTURES, seeds.lines),
    ],
)
@settings(max_examples=150)
@given(random=RANDOMS)
def test_values_of_the_wrong_type(name, document, write, random):
    TARGETS[name](write(with_odd_values(document, random)))


def test_a_stream_cut_anywhere_gives_the_start_of_the_message():
    body = seeds.sse(seeds.EVENTS)
    for end in range(body.index(b"\n"), len(body) + 1):
        message = stream.assemble(stream.read_events(stream.sse_payloads(body[:end])))
        assert message.content[:-1] == seeds.MESSAGE["content"][: max(0, len(message.content) - 1)]
    assert message.content == seeds.MESSAGE["content"]


@given(st.text(max_size=40), st.text(max_size=40), st.booleans())
def test_the_400_is_found_inside_any_wrapping(before, after, drops_backticks):
    message = rejection("messages.13.content.2")["error"]["message"]
    wrapped = f"{before} {message.replace('`', '') if drops_backticks else message} {after}"
    assert prefix_rejection(wrapped.encode()).path == "messages.13.content.2"


@pytest.mark.parametrize(
    ("tail", "hint"),
    [
        (
            "Remove the block, or set `a.b` to x. The content differs, first at `messages.2.content.0`. More.",
            "The API points to `messages.2.content.0`.",
        ),
        ('Request body: {"system": "MARKER block."}', ""),
        ("The user said MARKER and left.", ""),
        ("My MARKER block is missing from the report.", ""),
        ("The `tools` list differs, as MARKER was added.", "The API points to `tools`."),
    ],
)
def test_a_hint_holds_only_what_is_parsed_out(tail, hint):
    assert prefix_rejection(rejection(hint=tail)["error"]["message"].encode()).hint == hint
