import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefixwatch.insights.excerpt import compare, excerpt_of, shortened
from prefixwatch.store.queries import Queries
from support.watch import Chat

PROSE = " ".join(f"Rule {n} is to answer briefly." for n in range(200))
TEXTS = st.lists(st.sampled_from(["a", "b", "word", " ", "\n", "\r\n", ".", "订"]), max_size=30).map("".join)


def marked(before, after, context=40, limit=200):
    sides = (shortened(side, context, limit) for side in compare(before, after))
    return [[text for text, changed in side if changed] for side in sides]


@given(TEXTS, TEXTS)
def test_the_pieces_are_the_two_texts_and_agree_on_what_is_unchanged(before, after):
    old, new = compare(before, after)
    assert ["".join(piece.text for piece in side) for side in (old, new)] == [before, after]
    assert [piece for piece in old if not piece.changed] == [piece for piece in new if not piece.changed]


@pytest.mark.parametrize("between", [PROSE, PROSE.replace(". ", ".\n"), "x" * 3000, "the same " * 400, "订单" * 1500])
def test_two_small_changes_far_apart_are_both_shown_and_nothing_between(between):
    assert marked(f"On Monday {between} in red.", f"On Friday {between} in blue.") == [
        ["Monday", "red"],
        ["Friday", "blue"],
    ]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("one\ntwo\nthree", "one\r\ntwo\r\nthree", [[], ["␍", "␍"]]),
        ("a b", "a  b", [["·"], ["··"]]),
        ("a\tb", "a\u00a0b", [["→"], ["\\xa0"]]),
        ("ab c", "ab\u200b c", [[], ["\\u200b"]]),
    ],
)
def test_a_change_that_takes_no_ink_is_made_visible(before, after, expected):
    assert marked(before, after) == expected


def test_a_long_change_doesnt_hide_the_next():
    _, (long, short) = marked(f"Start. {PROSE} End.", f"Start. {'new ' * 500}{PROSE} Stop.")
    assert (len(long), short) == (101, "Stop")


def test_changes_that_dont_fit_are_counted():
    after = shortened(compare("a line\n" * 30, "a line\r\n" * 30).after, 40, 200)
    assert after[-1].text == " [28 more changes]"


def test_unrelated_texts_are_one_change():
    before, after = "Find me a flight to the coast", "Summary: the user is planning a trip"
    assert marked(before, after) == [[before], [after]]


@pytest.mark.parametrize(
    ("start", "replacement", "sides"),
    [
        (0, [], ["Hello.", ""]),
        (2, [], ["Question 2.", ""]),
        (0, [{"role": "user", "content": "In short"}], ["Hello.", "In short"]),
    ],
    ids=["truncation", "middle cut", "summary"],
)
def test_whole_messages_have_a_before_and_after(api, watch, start, replacement, sides):
    watch.start(capture_content=True)
    chat = Chat(api.client()).turns(4)
    chat.messages[start : start + 2 + len(replacement)] = replacement
    chat.turn()
    excerpt = excerpt_of(watch.report().breaks[0].first_edit, Queries.open(str(watch.store)), 40, 200)
    assert ["".join(piece.text for piece in side) for side in excerpt] == sides
