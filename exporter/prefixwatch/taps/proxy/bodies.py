"""Keeps a request's body for analysis while there is memory for it, and otherwise streams it through."""

import re
from collections.abc import AsyncIterator, Callable
from io import BytesIO

from aiohttp import StreamReader
from msgspec.structs import replace

from prefixwatch.model.exchange import MAX_BODY_BYTES, Exchange
from prefixwatch.wire.envelope import envelope_of

_SLICE_BYTES = 2**18
_MODEL = rb'"model"\s*:\s*"([ !#-\[\]-~]{1,200})"'
_ANY_MODEL = re.compile(_MODEL)
# With only numbers and booleans before it, the key can't belong to a nested object.
_LEADING_MODEL = re.compile(rb'\s*\{\s*(?:"\w+"\s*:\s*[\w.]+\s*,\s*)*' + _MODEL)
# Each chunk is searched together with this much of the one before it.
_OVERLAP_BYTES = 256


class BodyBudget:
    """Open requests share the room in the observer's queue, which is where their bodies go next."""

    def __init__(self, queue_room: Callable[[], int]) -> None:
        self._queue_room = queue_room
        self._taken = 0

    def take(self, size: int, total: int) -> bool:
        """`size` more bytes, for a body of `total`. A large body must leave room for small ones."""
        if self._taken + size + total // 4 > self._queue_room():
            return False
        self._taken += size
        return True

    def give_back(self, size: int) -> None:
        self._taken -= size


class RequestBody:
    """Fills in what its exchange says of the body. Call `release` when the exchange has been submitted."""

    __slots__ = ("_budget", "_content", "_exchange", "_head", "_taken")

    def __init__(self, content: StreamReader, exchange: Exchange, budget: BodyBudget) -> None:
        self._content, self._exchange, self._budget = content, exchange, budget
        self._head = b""
        self._taken = 0

    async def read(self, declared_size: int) -> None:
        """Reads all of it if it fits, and never waits for room."""
        size = declared_size
        if self._reserve(size):
            self._head = await self._content.readany()
            size = len(self._head)
            if not self._content.at_eof():
                buffer = BytesIO()  # Unlike joining chunks, this never holds the body twice.
                buffer.write(self._head)
                while self._reserve(size) and (chunk := await self._content.readany()):
                    size += buffer.write(chunk)
                self._head = buffer.getvalue()
        if self._content.at_eof() and self._reserve(size):
            self._exchange.request = self._head
        else:
            self._exchange.omitted = "too_large" if size > MAX_BODY_BYTES else "memory_pressure"

    def payload(self) -> bytes | AsyncIterator[bytes]:
        """What to send. Only a body that was kept can be sent twice."""
        if self._exchange.omitted:
            return self._streamed()
        return self._head if len(self._head) <= _SLICE_BYTES else _slices(self._head)

    def model(self) -> str:
        if self._exchange.omitted:
            return self._exchange.model
        return match[1].decode() if (match := _LEADING_MODEL.match(self._head)) else envelope_of(self._head).model

    def release(self) -> None:
        self._budget.give_back(self._taken)
        self._head, self._taken = b"", 0

    def _reserve(self, size: int) -> bool:
        if size > self._taken:
            if size > MAX_BODY_BYTES or not self._budget.take(size - self._taken, size):
                return False
            self._taken = size
        return True

    async def _streamed(self) -> AsyncIterator[bytes]:
        search = _Search(self._exchange)
        async for chunk in _slices(self._head):
            search.feed(chunk)
            yield chunk
        self.release()
        while chunk := await self._content.readany():
            search.feed(chunk)
            yield chunk


class _Search:
    """Notes the model, and whether thinking is replayed, so that the API's verdict still counts in the rates."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._tail = b""
        self._saw_messages = self._is_model_final = False

    def feed(self, chunk: bytes) -> None:
        exchange = self._exchange
        if exchange.request_encoding:
            return
        text = self._tail + chunk
        self._tail = text[-_OVERLAP_BYTES:]
        if not exchange.replays_thinking:
            seen = replace(exchange, request=text).without_request("memory_pressure")
            exchange.replays_thinking = seen.replays_thinking
        # A tool call's input may have a `model` too. The request's own comes before all the messages, or after them.
        if not self._saw_messages:
            before, key, _ = text.partition(b'"messages"')
            self._saw_messages = bool(key)
            exchange.model = _last_model(before) or exchange.model
            self._is_model_final = bool(exchange.model)
        if not self._is_model_final:
            exchange.model = _last_model(text) or exchange.model


def _last_model(text: bytes) -> str:
    found = _ANY_MODEL.findall(text)
    return found[-1].decode() if found else ""


async def _slices(body: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(body), _SLICE_BYTES):
        yield body[start : start + _SLICE_BYTES]
