"""Holds exchanges until all have been read: the first in memory, and the rest in a temporary file."""

import os
import pickle
import tempfile
from typing import IO

from msgspec import Raw, Struct
from msgspec.structs import replace

from prefixwatch.captures.saved import Part
from prefixwatch.errors import PrefixwatchError
from prefixwatch.model.exchange import Exchange

MEMORY_BYTES = 32 * 2**20


class _Extent(Struct, gc=False):
    offset: int
    details_bytes: int
    request_bytes: int
    response_bytes: int


class Entry(Struct, eq=False, gc=False):
    """What is kept in memory of an exchange, or of half of one."""

    number: int
    """Its place among all that were read."""
    group: int
    """Its file, or its folder if each file there holds one exchange or body."""
    file: str
    part: Part
    custom_id: str
    time: float
    """Its own, or else that of the last one before it in its group that has a time."""
    has_time: bool
    signature: int
    """A hash of the newest signature that the request replays, or 0."""
    tool_call: int
    """The same for tool call ids."""
    produces: tuple[int, ...]
    """Hashes of the response's signatures and tool call ids."""
    stored: Exchange | _Extent


class Spool:
    def __init__(self) -> None:
        self._room = MEMORY_BYTES
        self._file: IO[bytes] | None = None

    def put(self, exchange: Exchange) -> Exchange | _Extent:
        request, response = exchange.request, exchange.response
        if (room := self._room - exchange.size) >= 0:
            self._room = room
            # A `Raw` would keep the whole of its document in memory.
            return replace(exchange, request=bytes(request), response=bytes(response))
        details = pickle.dumps(replace(exchange, request=b"", response=b""))
        try:
            # The file has no name and only we can read it. It is gone when the process ends, however it ends.
            file = self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            offset = file.seek(0, os.SEEK_END)
            file.writelines((details, request, response))
            file.flush()
        except OSError as error:
            raise PrefixwatchError(
                f"Can't sort this much traffic in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a folder "
                "with room for all of it, uncompressed."
            ) from None
        return _Extent(offset, len(details), len(request), len(response))

    def get(self, entry: Entry) -> Exchange:
        stored = entry.stored
        if isinstance(stored, Exchange):
            return stored
        assert self._file
        self._file.seek(stored.offset)
        exchange: Exchange = pickle.loads(self._file.read(stored.details_bytes))
        exchange.request = Raw(self._file.read(stored.request_bytes))
        exchange.response = self._file.read(stored.response_bytes)
        return exchange

    def close(self) -> None:
        if self._file:
            self._file.close()
