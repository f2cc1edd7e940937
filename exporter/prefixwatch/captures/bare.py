"""Gives bare request bodies their responses. In one conversation, each request replays the answer to the one before."""

import re
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Raw, Struct
from msgspec.json import Decoder

from prefixwatch.wire.exchange import Exchange
from prefixwatch.wire.jsonio import UNREADABLE, decode
from prefixwatch.wire.routes import route_of

_SIGNATURE = re.compile(rb'"(?:signature|data|redactedContent)"\s*:\s*("[^"]+")')


class _Turn(Struct, gc=False):
    role: str = ""


class _Request(Struct, gc=False):
    messages: list[Raw]


_REQUEST, _TURN = Decoder(_Request), Decoder(_Turn)


class Pairing:
    def __init__(self) -> None:
        self._unanswered: dict[str, tuple[Exchange, int]] = {}

    def add(self, exchange: Exchange) -> Iterator[Exchange]:
        """Yields the conversation's previous request, now that its response is known."""
        messages = decode(_REQUEST, exchange.request).messages
        previous = self._unanswered.pop(exchange.labels.conversation, None)
        self._unanswered[exchange.labels.conversation] = (exchange, len(messages))
        if previous:
            yield _answered(previous[0], _new_reply(bytes(previous[0].request), previous[1], messages))

    def finish(self) -> Iterator[Exchange]:
        while self._unanswered:
            yield _answered(self._unanswered.pop(next(iter(self._unanswered)))[0], None)


def _new_reply(previous: bytes, length: int, messages: list[Raw]) -> Raw | None:
    """The reply stands where the previous request ended, or, if the history was cut or padded, it is the last one."""
    with suppress(*UNREADABLE):
        last = next((message for message in reversed(messages) if _is_reply(message)), None)
        for message in (*filter(_is_reply, messages[length : length + 1]), last):
            if message and not any(signature in previous for signature in _SIGNATURE.findall(message)):
                return message
    return None


def _is_reply(message: Raw) -> bool:
    return decode(_TURN, message).role == "assistant"


def _answered(exchange: Exchange, reply: Raw | None) -> Exchange:
    route, message = route_of(exchange.url), bytes(reply or b'{"content": []}')
    exchange.status = 200
    exchange.response = b'{"output": {"message": %s}}' % message if route and route.operation == "converse" else message
    return exchange
