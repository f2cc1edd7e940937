"""Collects a response's chunks as they pass, and submits the exchange once, however the stream ends."""

import time
import zlib
from collections.abc import Callable

from msgspec.structs import replace

from prefixwatch.model.exchange import MAX_BODY_BYTES, Exchange, OmitReason
from prefixwatch.runtime.open_responses import MAX_BYTES, open_responses

_RESULTS_PIECE_BYTES = 4 * 2**20
# Memory is counted each time that a buffer has grown by this much, which keeps the usual chunk cheap.
_STEP_BYTES = 16 * 2**10
_COMPRESS_FROM_BYTES = MAX_BYTES // 2


class ResponseBuffer:
    """When open responses take much memory, they are compressed. At their limit, the one that grows is cut short."""

    __slots__ = (
        "__weakref__",
        "_compressed",
        "_compressed_length",
        "_counted",
        "_exchange",
        "_in_pieces",
        "_next_step",
        "_submit",
        "_tail",
    )

    def __init__(self, exchange: Exchange, submit: Callable[[Exchange], None], *, by_lines: bool = False) -> None:
        """With `by_lines`, a long body is submitted in pieces of whole lines, as suits a batch's results."""
        self._exchange: Exchange | None = exchange
        self._submit = submit
        self._in_pieces = by_lines and not exchange.content_encoding
        self._compressed: list[bytes] = []
        self._compressed_length = self._counted = 0
        self._tail = bytearray()
        self._next_step = _STEP_BYTES
        open_responses.add(self)

    def add(self, chunk: bytes) -> None:
        if self._exchange is not None:
            self._tail += chunk
            if len(self._tail) > self._next_step:
                self._limit_memory()

    def finish(self) -> None:
        exchange, self._exchange = self._exchange, None
        if exchange:
            exchange.response, exchange.ended = self._body(), time.time()
            self._submit(exchange)
            self.discard()

    __del__ = finish

    def discard(self) -> None:
        self._exchange = None
        self._keep(b"")
        open_responses.remove(self)

    def _limit_memory(self) -> None:
        is_short_of_memory = open_responses.bytes > _COMPRESS_FROM_BYTES
        length = self._compressed_length + len(self._tail)
        if self._in_pieces and (length > _RESULTS_PIECE_BYTES or is_short_of_memory) and b"\n" in self._tail:
            self._submit_whole_lines()
        elif length > MAX_BODY_BYTES:
            self._cut_short("too_large")
        elif is_short_of_memory:
            self._compress_tail()
        else:
            self._count(sum(map(len, self._compressed)) + len(self._tail))
        self._next_step = len(self._tail) + _STEP_BYTES
        if open_responses.bytes > MAX_BYTES:
            self._cut_short("memory_pressure")

    def _compress_tail(self) -> None:
        piece = zlib.compress(self._tail, 1)
        size = sum(map(len, self._compressed)) + len(piece)
        self._compressed.append(piece)
        self._compressed_length += len(self._tail)
        self._tail = bytearray()
        self._count(size)

    def _submit_whole_lines(self) -> None:
        lines, _, rest = self._body().rpartition(b"\n")
        self._keep(rest)
        if self._exchange:
            self._submit(replace(self._exchange, response=lines + b"\n", ended=time.time()))

    def _cut_short(self, reason: OmitReason) -> None:
        """A stream's first event holds the API's verdict, so the start is still worth submitting."""
        if self._exchange:
            self._exchange = self._exchange.without_request(reason)
        self.finish()

    def _body(self) -> bytes:
        return b"".join([*map(zlib.decompress, self._compressed), self._tail])

    def _keep(self, rest: bytes) -> None:
        self._compressed, self._compressed_length, self._tail = [], 0, bytearray(rest)
        self._count(len(rest))

    def _count(self, size: int) -> None:
        added, self._counted = size - self._counted, size
        if added:
            open_responses.count(added)
