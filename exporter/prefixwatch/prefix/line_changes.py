"""Says where a system block or a tool changed, and whether only a value such as a date did, from line digests."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from prefixwatch.prefix.align import align
from prefixwatch.prefix.fingerprints import LineDigests
from prefixwatch.prefix.line_digests import ROW, VALUE_KINDS, Row, field_name

_Line = tuple[int, Row]


class Change(NamedTuple):
    line: int = 0
    field: str = ""
    action: str = "changed"
    only: tuple[str, ...] = ()
    """The kinds of value that account for the whole difference, if any do."""


def changed_lines(before: LineDigests, after: LineDigests) -> list[Change]:
    """At most two, in order: the first line in which only a value varies, and the first other change."""
    start = shared_rows(before.rows, after.rows)
    old_rest, new_rest = before.rows[start * ROW.size :], after.rows[start * ROW.size :]
    shared_end = shared_rows(old_rest[::-1], new_rest[::-1]) * ROW.size
    old, new = (_lines(rest[: len(rest) - shared_end], start + 1) for rest in (old_rest, new_rest))
    values: list[Change] = []
    texts: list[Change] = []
    line = start + 1
    for removed, added in align(old, new, (lambda each: (each[1].plain,), lambda each: (each[1].masked,))):
        if len(removed) == len(added):
            for (_, was), (number, now) in zip(removed, added, strict=True):
                if was.masked != now.masked:
                    texts.append(Change(number))
                elif kinds := _differing_values([(was, now)]):
                    values.append(Change(number, only=kinds))
        else:
            action = "changed" if removed and added else "added" if added else "removed"
            texts.append(Change(added[0][0] if added else line, action=action))
        line = added[-1][0] + 1 if added else line
    if texts:
        # A number amid changed text, such as that of an item in a list, is part of that text.
        run = _changed_run(texts, values)
        values = [each for each in values if each.line not in run or {"date", "time"}.intersection(each.only)]
    if values:
        kinds = tuple(kind for kind in VALUE_KINDS if any(kind in each.only for each in values))
        return sorted([values[0]._replace(only=kinds), *texts[:1]])
    return texts[:1] or ([Change(start + 1, only=("whitespace",))] if before.rows != after.rows else [])


def _changed_run(texts: list[Change], values: list[Change]) -> range:
    """From the first changed text to the last, and on through the changed values that touch them."""
    first, last, lines = texts[0].line, texts[-1].line, {each.line for each in values}
    while first - 1 in lines:
        first -= 1
    while last + 1 in lines:
        last += 1
    return range(first, last + 1)


def changed_fields(before: LineDigests, after: LineDigests) -> list[Change]:
    """The first field that differs, if one does."""
    old, new = _fields(before), _fields(after)
    if names := sorted(old.keys() ^ new.keys()):
        return [Change(field=names[0], action="added" if names[0] in new else "removed")]
    differing = [name for name in new if old[name] != new[name]]
    if not differing:
        return []
    if any([row.masked for row in old[name]] != [row.masked for row in new[name]] for name in differing):
        return [Change(field=differing[0])]
    pairs = [pair for name in differing for pair in zip(old[name], new[name], strict=True)]
    return [Change(field=differing[0], only=_differing_values(pairs) or ("whitespace",))]


def share_a_line(old: Iterable[LineDigests], new: Iterable[LineDigests]) -> bool:
    """Values such as dates are set aside."""
    was, now = ({row[1] for each in side for row in ROW.iter_unpack(each.rows)} for side in (old, new))
    return bool((was & now) - {0})


def _lines(rows: bytes, first: int) -> list[_Line]:
    return [(number, Row(*row)) for number, row in enumerate(ROW.iter_unpack(rows), first) if row[1]]


def _fields(digests: LineDigests) -> dict[str, list[Row]]:
    fields = defaultdict(list)
    for name, row in zip(digests.fields, ROW.iter_unpack(digests.rows), strict=True):
        fields[field_name(name)].append(Row(*row))  # Schema 0001 kept the whole path.
    return fields


def shared_rows(old: bytes, new: bytes) -> int:
    """How many rows both begin with. Bisecting compares bytes in C, where a loop would unpack each row."""
    ends = range(ROW.size, min(len(old), len(new)) + 1, ROW.size)
    return bisect_left(ends, True, key=lambda end: old[:end] != new[:end])


def _differing_values(pairs: Sequence[tuple[Row, Row]]) -> tuple[str, ...]:
    return tuple(kind for kind in VALUE_KINDS if any(getattr(old, kind) != getattr(new, kind) for old, new in pairs))
