"""Lines up two sequences in O(n log n), so that a shifted index is not taken for an edit."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
# What may identify an item. Two items that share a key are the same item, perhaps edited.
Keys = Callable[[T], Iterable[Hashable]]


def align(old: Sequence[T], new: Sequence[T], rules: Sequence[Keys[T]]) -> Iterator[tuple[Sequence[T], Sequence[T]]]:
    """Yield corresponding stretches, in order: a matched pair, or whatever lies between two pairs.

    Each rule is tried on what the rules before it left unmatched.
    """
    if not (old and new and rules) or len(old) == len(new) == 1:
        if old or new:
            yield old, new
        return
    old_start = new_start = 0
    for old_index, new_index in _longest_ascending(_candidates(old, new, rules[0])):
        yield from align(old[old_start:old_index], new[new_start:new_index], rules[1:])
        yield old[old_index : old_index + 1], new[new_index : new_index + 1]
        old_start, new_start = old_index + 1, new_index + 1
    yield from align(old[old_start:], new[new_start:], rules[1:])


def common_length(old: Sequence[Hashable], new: Sequence[Hashable]) -> int:
    shorter = min(len(old), len(new))
    return next((n for n in range(shorter) if old[n] != new[n]), shorter)


def differing_middle(old: Sequence[Hashable], new: Sequence[Hashable]) -> tuple[int, int]:
    """How many items the two share at the start, and how many more at the end."""
    start = common_length(old, new)
    return start, common_length(old[start:][::-1], new[start:][::-1])


def _candidates(old: Sequence[T], new: Sequence[T], keys: Keys[T]) -> list[tuple[int, int]]:
    """Pairs that share a key which both sides hold equally often. Other repeats would only be guesses."""
    places: defaultdict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, items in enumerate((old, new)):
        for index, item in enumerate(items):
            for key in keys(item):
                places[key][side].append(index)
    pairs = {pair for a, b in places.values() if len(a) == len(b) for pair in zip(a, b, strict=True)}
    return sorted(pairs, key=lambda pair: (pair[0], -pair[1]))


def _longest_ascending(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    ends: list[int] = []
    last_of_length: list[int] = []
    previous: list[int] = []
    for position, (_, new_index) in enumerate(pairs):
        length = bisect_left(ends, new_index)
        ends[length : length + 1] = [new_index]
        last_of_length[length : length + 1] = [position]
        previous.append(last_of_length[length - 1] if length else -1)
    run = []
    position = last_of_length[-1] if pairs else -1
    while position >= 0:
        run.append(pairs[position])
        position = previous[position]
    return run[::-1]
