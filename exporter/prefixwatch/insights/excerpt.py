"""A word-level before and after, for text that is at hand."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, groupby
from typing import NamedTuple

from prefixwatch.model.edit import Edit, Part
from prefixwatch.prefix.align import align, differing_middle
from prefixwatch.store.conversations import text_of
from prefixwatch.store.queries import Queries
from prefixwatch.text import count_of, printable

# Chinese and Japanese have no spaces, so each of their characters is a word.
_WORDS = re.compile(r"[^\W\u3040-\u9fff]{1,40}| +|.", re.DOTALL)
# A longer run of changed lines is shown as one change.
_MAX_COMPARED_WORDS = 200_000
# Each pass matches what is unambiguous within the gaps that the pass before it left.
_PASSES = 3
_WHITESPACE_SIGNS = str.maketrans({" ": "·", "\t": "→", "\r": "␍", "\n": "↵"})
_MEDIA = ("image", "document")


class Piece(NamedTuple):
    text: str
    changed: bool


class Excerpt(NamedTuple):
    before: list[Piece]
    after: list[Piece]


class _Step(NamedTuple):
    """A stretch of the old text, and what stands for it in the new."""

    old: str
    new: str

    @property
    def changed(self) -> bool:
        return self.old != self.new


def excerpt_of(edit: Edit, queries: Queries, context: int, limit: int) -> Excerpt | None:
    """`context` characters are kept around each change, and about `limit` on each side in all."""
    before, after = _text(edit.before, queries), _text(edit.after, queries)
    if before is None or after is None or before == after:
        return None
    return Excerpt(*(shortened(pieces, context, limit) for pieces in compare(before, after)))


@lru_cache(maxsize=8)  # The app draws the same edit again at each refresh.
def compare(before: str, after: str) -> Excerpt:
    """The two sides have their changes at the same positions. Where one side only adds, the other's is empty."""
    lines = _steps(before.splitlines(keepends=True), after.splitlines(keepends=True))
    steps = _joined(word for step in lines for word in (_by_word(step) if step.changed else [step]))
    return Excerpt([Piece(step.old, step.changed) for step in steps], [Piece(step.new, step.changed) for step in steps])


def shortened(pieces: list[Piece], context: int, limit: int) -> list[Piece]:
    """The changes share the limit, so that a long one doesn't hide the next. Changed whitespace is made visible."""
    changes = sum(piece.changed for piece in pieces)
    shown = min(changes, max(2, limit // (2 * context)))
    result: list[Piece] = []
    seen = 0
    for position, (text, changed) in enumerate(pieces):
        if changed:
            seen += 1
            text = _visible(_without_middle(text, limit // shown // 2, limit // shown // 2))
        else:
            text = _without_middle(text, context if position else 0, context if seen < shown else 0)
        if seen > shown:
            return [*result, Piece(f" [{count_of(changes - shown, 'more change')}]", False)]
        if text:
            result.append(Piece(text, changed))
    return result


def _text(part: Part | None, queries: Queries) -> str | None:
    """None where there was text, and it wasn't kept."""
    return "" if part is None or part.type in _MEDIA else text_of(queries.database, part.digest)


def _by_word(step: _Step) -> list[_Step]:
    old, new = _WORDS.findall(step.old), _WORDS.findall(step.new)
    start, end = differing_middle(old, new)
    head, tail = "".join(old[:start]), "".join(old[len(old) - end :])
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    middle = [_Step("".join(old), "".join(new))]
    if len(old) + len(new) <= _MAX_COMPARED_WORDS:
        steps = _steps(old, new)
        # Unrelated texts share spaces and small words by chance, and marking around those is only noise.
        kept = sum(len(each.old.strip()) for each in steps if not each.changed)
        if 2 * kept >= min(len(middle[0].old.strip()), len(middle[0].new.strip())):
            middle = steps
    return [_Step(head, head), *middle, _Step(tail, tail)]


def _steps(old: Sequence[str], new: Sequence[str]) -> list[_Step]:
    stretches = align(old, new, [lambda item: (item,)] * _PASSES)
    runs = groupby(stretches, key=lambda pair: pair[0] == pair[1])
    sides = ([list(chain.from_iterable(side)) for side in zip(*run, strict=True)] for _, run in runs)
    return _joined(step for removed, added in sides for step in _trimmed(removed, added))


def _trimmed(old: Sequence[str], new: Sequence[str]) -> Iterator[_Step]:
    start, end = differing_middle(old, new)
    head, tail = "".join(old[:start]), "".join(old[len(old) - end :])
    yield _Step(head, head)
    yield _Step("".join(old[start : len(old) - end]), "".join(new[start : len(new) - end]))
    yield _Step(tail, tail)


def _joined(steps: Iterable[_Step]) -> list[_Step]:
    runs = groupby((step for step in steps if step.old or step.new), key=lambda step: step.changed)
    return [_Step(*map("".join, zip(*run, strict=True))) for _, run in runs]


def _without_middle(text: str, start: int, end: int) -> str:
    return f"{text[:start]}…{text[len(text) - end :]}" if len(text) > start + end + 1 else text


def _visible(text: str) -> str:
    if text.isspace():
        return printable(text.translate(_WHITESPACE_SIGNS))
    return "\n".join(printable(line) for line in text.replace("\r", "␍").replace("\t", "→").split("\n"))
