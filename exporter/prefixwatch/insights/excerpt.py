"""A word-level before and after, for text that is at hand."""

import re
from difflib import SequenceMatcher
from os.path import commonprefix
from typing import NamedTuple

from prefixwatch.model.edit import Edit
from prefixwatch.store.queries import Queries

_WORDS = re.compile(r"\w+|\s+|[^\w\s]")
_WORD_END = re.compile(r"\w{0,40}$")
_WORD_START = re.compile(r"\w{0,40}")
# difflib is quadratic at worst, so a longer stretch is shown as one change.
_MAX_COMPARED_CHARACTERS = 6_000


class Piece(NamedTuple):
    text: str
    changed: bool


class Excerpt(NamedTuple):
    before: list[Piece]
    after: list[Piece]


def excerpt_of(edit: Edit, queries: Queries, context: int, limit: int) -> Excerpt | None:
    """`context` characters are kept around each change, and `limit` on each side in all."""
    before, after = (queries.text(part.digest) if part else "" for part in (edit.before, edit.after))
    if before is None or after is None or before == after:
        return None
    sides = compare(before, after)
    return Excerpt(*(_shortened(pieces, context, limit) for pieces in sides))


def compare(before: str, after: str) -> Excerpt:
    head = commonprefix([before, after])  # noqa: RUF071  It is characters that are wanted here, not path parts.
    head = head[: _WORD_END.search(head, max(0, len(head) - 40)).start()]  # type: ignore[union-attr]
    before, after = before[len(head) :], after[len(head) :]
    tail = commonprefix([before[::-1], after[::-1]])[::-1]  # noqa: RUF071
    tail = tail[_WORD_START.match(tail).end() :]  # type: ignore[union-attr]
    before, after = before[: len(before) - len(tail)], after[: len(after) - len(tail)]

    old, new = [Piece(before, True)], [Piece(after, True)]
    if len(before) + len(after) <= _MAX_COMPARED_CHARACTERS:
        a, b = _WORDS.findall(before), _WORDS.findall(after)
        matcher = SequenceMatcher(str.isspace, a, b, autojunk=False)
        if matcher.ratio() > 0.5:
            steps = matcher.get_opcodes()
            old = [Piece("".join(a[i:j]), step != "equal") for step, i, j, _, _ in steps]
            new = [Piece("".join(b[i:j]), step != "equal") for step, _, _, i, j in steps]
    return Excerpt(*([Piece(head, False), *middle, Piece(tail, False)] for middle in (old, new)))


def _shortened(pieces: list[Piece], context: int, limit: int) -> list[Piece]:
    result: list[Piece] = []
    for position, (text, changed) in enumerate(pieces):
        if not changed:
            start = text[:context] if position else ""
            end = text[-context:] if position < len(pieces) - 1 else ""
            text = f"{start}…{end}" if len(text) > len(start) + len(end) + 1 else text
        if len(text) > limit:
            return [*result, Piece(f"{text[:limit]}…", changed)]
        limit -= len(text)
        if text:
            result.append(Piece(text, changed))
    return result
