"""HAR files, from a browser or mitmproxy."""

from collections.abc import Iterator
from typing import ClassVar

from msgspec import Raw, Struct
from msgspec.json import Decoder

from prefixwatch.captures.http import Side, read_entries
from prefixwatch.captures.saved import BodyFiles, Format, Item
from prefixwatch.captures.times import unix_time
from prefixwatch.wire.jsonio import decode


class _Entry(Struct, rename="camel", gc=False):
    request: Side
    response: Side | None = None
    started_date_time: str | None = None


class _Log(Struct, gc=False):
    entries: list[Raw]


_ENTRY = Decoder(_Entry)


class Archive(Format):
    keys: ClassVar = {"log"}

    log: _Log

    def read(self, data: bytes, body_files: BodyFiles) -> Iterator[Item]:
        return read_entries(self.log.entries, _sides)


def _sides(data: Raw) -> tuple[Side, Side | None, float]:
    entry = decode(_ENTRY, data)
    return entry.request, entry.response, unix_time(entry.started_date_time)
