"""Holds exchanges until all have been read: in memory at first, and then in a temporary file."""

import os
import pickle
from contextlib import suppress
from tempfile import SpooledTemporaryFile, gettempdir

from msgspec import Struct
from msgspec.structs import replace

from prefixwatch.captures.saved import Part
from prefixwatch.errors import PrefixwatchError
from prefixwatch.model.exchange import Exchange, Position


class Entry(Struct, eq=False, gc=False):
    """What is kept in memory of an exchange, or of half of one."""

    number: int
    """Its place among all that were read."""
    group: int
    """Its file, or its folder if each file there holds one exchange or body."""
    position: Position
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
    offset: int
    """Where the spool has it."""


class Spool(SpooledTemporaryFile[bytes]):
    """The file has no name and only we can read it. It is gone when the process ends, however it ends."""

    def put(self, exchange: Exchange) -> int:
        offset = self.seek(0, os.SEEK_END)
        try:
            pickle.dump(replace(exchange, request=bytes(exchange.request), response=bytes(exchange.response)), self)
            self.flush()
        except OSError as error:
            with suppress(OSError):  # Closing tries the failed write again.
                self.close()
            raise PrefixwatchError(
                f"Can't sort this much traffic in {gettempdir()}: {error.strerror}. Set TMPDIR to a folder with room "
                "for all of it, uncompressed."
            ) from None
        return offset

    def get(self, entry: Entry) -> Exchange:
        self.seek(entry.offset)
        exchange: Exchange = pickle.load(self)
        return exchange
