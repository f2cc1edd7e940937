"""Digests each line of a system block, and each field of a tool, so that a change can be located with no text."""

import re
import struct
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
VALUE_KINDS = ("date", "time", "number", "id")
ROW = struct.Struct("<IIHHHH")
# What lies below these is the application's data, so even its keys may be private.
_DATA_FIELD = re.compile(r"(?:^input_examples|(?<!\.properties)\.(?:default|examples?|const|enum))(?=\.)")


class Row(NamedTuple):
    """The digests of one line or field."""

    plain: int
    masked: int
    """With whitespace removed and each volatile value replaced by its kind. 0 for a blank line."""
    date: int
    time: int
    number: int
    id: int


class LineDigester:
    def __init__(self, digest: KeyedHash) -> None:
        self._digest = digest
        self.rows: Cache[bytes] = Cache(2, 1_250, lambda row: 50)

    def of_text(self, text: str) -> LineDigests:
        return LineDigests(self._rows(text.encode().split(b"\n", MAX_ROWS - 1)))

    def of_tool(self, tool: Json) -> LineDigests:
        leaves = dict(islice(_leaves(tool, ""), MAX_ROWS))
        return LineDigests(
            self._rows(map(str.encode, leaves.values())), tuple([label(field_name(path)) for path in leaves])
        )

    def _rows(self, lines: Iterable[bytes]) -> bytes:
        known = self.rows
        return b"".join([known[xxh3_64_intdigest(line)] or self._row(line) for line in lines])

    def _row(self, data: bytes) -> bytes:
        line, values = data.decode(), dict.fromkeys(VALUE_KINDS, "")

        def mask(match: re.Match[str]) -> str:
            values[str(match.lastgroup)] += match[0] + "\0"
            return f"\0{match.lastgroup}"

        may_be_volatile = len(line) < _MAX_MASKED_CHARACTERS and ("day" in line or _DIGIT.search(line))
        masked = "".join((_VOLATILE.sub(mask, line) if may_be_volatile else line).split())
        digest = self._digest
        row = self.rows[xxh3_64_intdigest(data)] = ROW.pack(
            digest(data) & 0xFFFFFFFF,
            digest(masked.encode()) & 0xFFFFFFFF if masked else 0,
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


def field_name(path: str) -> str:
    data = _DATA_FIELD.search(path)
    return path[: data.end()] if data else path
