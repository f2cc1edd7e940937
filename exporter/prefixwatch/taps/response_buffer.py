"""Collects a response's chunks as they pass, and submits the exchange once, however the stream ends."""

import os
import time
from collections.abc import Callable
from weakref import WeakValueDictionary

from msgspec.structs import replace

from prefixwatch.model.exchange import MAX_BODY_BYTES, Exchange

_RESULTS_PIECE_BYTES = 4 * 2**20

_open: WeakValueDictionary[int, "ResponseBuffer"] = WeakValueDictionary()


class ResponseBuffer:
    __slots__ = ("__weakref__", "_buffer", "_exchange", "_in_pieces", "_limit", "_submit")

    def __init__(self, exchange: Exchange, submit: Callable[[Exchange], None], *, by_lines: bool = False) -> None:
        """With `by_lines`, a long body is submitted in pieces of whole lines, as suits a batch's results."""
        self._exchange: Exchange | None = exchange
        self._submit = submit
        self._buffer = bytearray()
        self._in_pieces = by_lines and not exchange.content_encoding
        self._limit = _RESULTS_PIECE_BYTES if self._in_pieces else MAX_BODY_BYTES
        _open[id(self)] = self

    def add(self, chunk: bytes) -> None:
        buffer = self._buffer
        buffer += chunk
        if len(buffer) > self._limit:
            self._overflow()

    def finish(self) -> None:
        exchange, self._exchange = self._exchange, None
        if exchange:
            exchange.response, exchange.ended = bytes(self._buffer), time.time()
            self._submit(exchange)
        self._buffer.clear()

    __del__ = finish

    def _overflow(self) -> None:
        end = self._buffer.rfind(b"\n") + 1 if self._in_pieces and self._exchange else 0
        if end and self._exchange:
            self._submit(replace(self._exchange, response=bytes(self._buffer[:end]), ended=time.time()))
            del self._buffer[:end]
        elif len(self._buffer) > MAX_BODY_BYTES:
            if self._exchange:
                self._exchange.request, self._exchange.omitted = b"", "too_large"
            self.finish()


def _still_open() -> list[ResponseBuffer]:
    """`valuerefs` copies in one step, where iterating would race with other threads."""
    return [buffer for reference in _open.valuerefs() if (buffer := reference())]


def finish_open_buffers() -> None:
    for buffer in _still_open():
        buffer.finish()


def _disown() -> None:
    """A stream that was open at a fork is the parent's to report."""
    for buffer in _still_open():
        buffer._exchange = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
