"""Says where a system block or a tool changed, and whether only a date did, from digests alone."""

import re
import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from prefixwatch.prefix.cache import Cache
from prefixwatch.prefix.digests import KeyedHash
from prefixwatch.prefix.fingerprints import LineDigests
from prefixwatch.text import label
from prefixwatch.wire.jsonio import Json

MAX_ROWS = 5_000
_MAX_MASKED_CHARACTERS = 20_000

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_VOLATILE = re.compile(
    rf"""(?<![A-Za-z0-9])(?:
      (?P<date>\d{{4}}[-/.]\d\d?[-/.]\d\d?T?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d\b
        |{_DAY}\ (?:of\ )?{_MONTH}(?:,?\ \d{{4}})?|{_MONTH}\ +(?:\d{{4}}|{_DAY}\b(?:,?\ \d{{4}})?)
        |(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b)
      |(?P<id>[0-9a-fA-F]{{8}}(?:-[0-9a-fA-F]{{4}}){{3}}-[0-9a-fA-F]{{12}}
        |(?=[A-Za-z]{{0,64}}\d)(?=\d{{0,64}}[A-Za-z])(?:[0-9a-f]{{6,}}\b|[A-Za-z0-9]{{8,}})))
    |(?P<time>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d|\ ?[AaPp][Mm]\b)?)
    |(?P<number>\d+(?:[.,]\d+)*)""",
    re.VERBOSE,
)
_DIGIT = re.compile(r"[0-9]")
_KINDS = ("date", "time", "number", "id")
_ROW = struct.Struct("<IIHHHH")
_BLANK = 0


class _Row(NamedTuple):
    plain: int
    masked: int
    """With whitespace removed and each volatile value replaced by its kind."""
    date: int
    time: int
    number: int
    id: int


class Change(NamedTuple):
    line: int = 0
    field: str = ""
    action: str = "changed"
    only: tuple[str, ...] = ()
    """The kinds of value that account for the whole difference, if any do."""


class LineDigester:
    def __init__(self, digest: KeyedHash) -> None:
        self._digest = digest
        self.rows: Cache[bytes] = Cache(20_000)

    def of_text(self, text: str) -> LineDigests:
        return LineDigests(self._rows(text.encode().split(b"\n", MAX_ROWS - 1)))

    def of_tool(self, tool: Json) -> LineDigests:
        leaves = dict(islice(_leaves(tool, ""), MAX_ROWS))
        return LineDigests(self._rows(map(str.encode, leaves.values())), tuple(map(label, leaves)))

    def _rows(self, lines: Iterable[bytes]) -> bytes:
        known = self.rows
        return b"".join([known[xxh3_64_intdigest(line)] or self._row(line) for line in lines])

    def _row(self, data: bytes) -> bytes:
        line, values = data.decode(), dict.fromkeys(_KINDS, "")

        def mask(match: re.Match[str]) -> str:
            values[str(match.lastgroup)] += match[0] + "\0"
            return f"\0{match.lastgroup}"

        may_be_volatile = len(line) < _MAX_MASKED_CHARACTERS and ("day" in line or _DIGIT.search(line))
        masked = "".join((_VOLATILE.sub(mask, line) if may_be_volatile else line).split())
        digest = self._digest
        row = self.rows[xxh3_64_intdigest(data)] = _ROW.pack(
            digest(data) & 0xFFFFFFFF,
            digest(masked.encode()) & 0xFFFFFFFF if masked else _BLANK,
            *[digest(value.encode()) & 0xFFFF if value else 0 for value in values.values()],
        )
        return row


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if type(value) is dict and value:
        for name in sorted(value):
            if value[name] is not None:
                yield from _leaves(value[name], f"{path}.{name}" if path else name)
    elif type(value) is list and any(type(item) is dict for item in value):
        for index, item in enumerate(value):
            yield from _leaves(item, f"{path}.{index}")
    else:
        yield path, str(value)


def _unpacked(rows: bytes) -> list[tuple[int, ...]]:
    return list(_ROW.iter_unpack(rows))


def _shared_rows(old: bytes, new: bytes) -> int:
    """How many rows both begin with. Bisecting compares bytes in C, where a loop would unpack each row."""
    ends = range(_ROW.size, min(len(old), len(new)) + 1, _ROW.size)
    return bisect_left(ends, True, key=lambda end: old[:end] != new[:end])


def _only(pairs: list[tuple[tuple[int, ...], tuple[int, ...]]]) -> tuple[str, ...]:
    differing = [(_Row(*old), _Row(*new)) for old, new in pairs if old != new]
    if any(old.masked != new.masked for old, new in differing):
        return ()
    kinds = {kind for old, new in differing for kind in _KINDS if getattr(old, kind) != getattr(new, kind)}
    return tuple(sorted(kinds, key=_KINDS.index)) or ("whitespace",)


def changed_line(before: LineDigests, after: LineDigests) -> Change | None:
    if before.rows == after.rows:
        return None
    first = _shared_rows(before.rows, after.rows)
    old_rest, new_rest = before.rows[first * _ROW.size :], after.rows[first * _ROW.size :]
    shared_end = _shared_rows(old_rest[::-1], new_rest[::-1]) * _ROW.size
    old, new = (_unpacked(rest[: len(rest) - shared_end]) for rest in (old_rest, new_rest))
    old_text, new_text = ([row for row in rows if row[1] != _BLANK] for rows in (old, new))
    if len(old_text) == len(new_text):
        return Change(first + 1, only=_only(list(zip(old_text, new_text, strict=True))))
    return Change(first + 1, action="changed" if old and new else "added" if new else "removed")


def changed_field(before: LineDigests, after: LineDigests) -> Change | None:
    old, new = (dict(zip(outline.fields, _unpacked(outline.rows), strict=True)) for outline in (before, after))
    for name in sorted(old.keys() ^ new.keys()):
        return Change(field=name, action="added" if name in new else "removed")
    differing = [name for name in new if old[name] != new[name]]
    return Change(field=differing[0], only=_only([(old[name], new[name]) for name in differing])) if differing else None
