"""Gives bare request bodies their responses: a later request replays the answer to an earlier one."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder

from prefixwatch.model.exchange import Exchange
from prefixwatch.prefix import canonical
from prefixwatch.wire.jsonio import UNREADABLE, decode
from prefixwatch.wire.routes import route_of

# How many later requests an unanswered one waits for. Side calls and branches come between.
_WINDOW = 8
_SIGNATURE = re.compile(rb'"(?:signature|data|redactedContent)"\s*:\s*("[^"]+")')
_COMPACTION = re.compile(rb'"type"\s*:\s*"compaction"')


class _Turn(Struct, gc=False):
    role: str = ""
    content: Any = None


class _Request(Struct, gc=False):
    messages: list[Raw]
    compaction: dict[str, Raw] | None = None


class _Held(Struct):
    exchange: Exchange
    length: int
    ending: int
    """Identifies its last message."""
    summarises: bool
    is_answered: bool


_REQUEST, _TURN = Decoder(_Request), Decoder(_Turn)


class Pairing:
    """For one conversation, or one file of unnamed ones. Exchanges come out in the order that they went in."""

    def __init__(self) -> None:
        self._held: deque[_Held] = deque()
        self._given_up: set[int] = set()
        self._has_inferred = False

    def add(self, exchange: Exchange, is_bare: bool) -> Iterator[Exchange]:
        request = decode(_REQUEST, exchange.request)
        ending = 0
        with suppress(*UNREADABLE, IndexError):
            self._answer_from(request.messages)
            ending = _ending(request.messages[-1])
        self._held.append(_Held(exchange, len(request.messages), ending, request.compaction is not None, not is_bare))
        # The newest stays, since the next request is compared with it.
        while len(self._held) > 1 and (self._held[0].is_answered or len(self._held) > _WINDOW):
            yield self._release()

    def attach(self, response: Exchange) -> bool:
        """Take a response that was saved right after its request. False if they don't alternate."""
        last = self._held[-1]
        if last.is_answered or self._has_inferred:
            return False
        last.is_answered, exchange = True, last.exchange
        exchange.status, exchange.response = response.status, response.response
        exchange.response_headers, exchange.content_encoding = response.response_headers, response.content_encoding
        return True

    def finish(self) -> Iterator[Exchange]:
        while self._held:
            yield self._release()

    def _release(self) -> Exchange:
        held = self._held.popleft()
        if not held.is_answered:
            self._given_up.add(held.ending)
            _answer(held, b'{"content": []}')
        return held.exchange

    def _answer_from(self, messages: list[Raw]) -> None:
        waiting = [held for held in reversed(self._held) if not held.is_answered]
        summary = next((held for held in waiting if held.summarises), None)
        if summary and _COMPACTION.search(messages[0]):
            _answer(summary, bytes(messages[0]))
        replies = self._new_replies(messages) if waiting else []
        for index in reversed(replies):
            ending, is_last = _ending(messages[index - 1]), index == replies[0]
            waiting = [held for held in waiting if not (held.is_answered or held.summarises)]
            asked = next(
                (held for held in waiting if held.ending == ending and (is_last or held.length == index)), None
            )
            # With no match, the edit was to that very message, and the request before this one is the asker.
            if not asked and is_last and waiting and ending not in self._given_up:
                previous = next(held for held in reversed(self._held) if not held.summarises)
                asked = previous if previous is waiting[0] else None
            if asked:
                self._has_inferred = True
                _answer(asked, bytes(messages[index]))

    def _new_replies(self, messages: list[Raw]) -> list[int]:
        """The last assistant messages, newest first, back to one whose thinking was replayed before."""
        earlier, indexes = [bytes(held.exchange.request) for held in self._held], []
        for index in range(len(messages) - 1, max(0, len(messages) - 4 * _WINDOW), -1):
            if decode(_TURN, messages[index]).role == "assistant":
                if any(signature in body for signature in _SIGNATURE.findall(messages[index]) for body in earlier):
                    break
                indexes.append(index)
        return indexes


def _ending(message: Raw) -> int:
    blocks = canonical.as_blocks(decode(_TURN, message).content)
    return hash(canonical.encoded([canonical.block(block, []) for block in blocks]))


def _answer(held: _Held, message: bytes) -> None:
    exchange, route = held.exchange, route_of(held.exchange.url)
    is_converse = route is not None and route.operation == "converse"
    held.is_answered, exchange.status, exchange.content_encoding = True, 200, ""
    exchange.response = b'{"output": {"message": %s}}' % message if is_converse else message
    exchange.beta_sent = False  # There was no array to see, so its absence says nothing of the header.
