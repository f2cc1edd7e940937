"""Finds signatures and tool call ids in a body without parsing it. They show which response a request replays.

Each is returned as its hash.
"""

import re

from msgspec import Raw

from prefixwatch.captures.saved import first_byte
from prefixwatch.wire import eventstream

_SIGNATURE = re.compile(rb'"signature"\s*:\s*"([^" ]+)"')
_TOOL_CALL_ID = re.compile(rb'"(toolu[\w-]+)"')
_ESCAPES = re.compile(rb"\\(?:u00([0-7][0-9a-fA-F])|(/))")


def signatures_in(body: bytes | Raw) -> list[int]:
    return list(map(_hashed, _SIGNATURE.findall(body)))


def ids_in(response: bytes | Raw) -> tuple[int, ...]:
    """The signatures and then the tool call ids of a message or its stream."""
    if eventstream.is_framed(first_byte(response)):
        response = b"".join(eventstream.invoke_payloads(eventstream.frames(bytes(response)))) or response
    return (*signatures_in(response), *map(_hashed, _TOOL_CALL_ID.findall(response)))


def newest_ids(request: bytes) -> tuple[int, int]:
    """The last signature and the last tool call id. Each is 0 if there is none."""
    return _last(_SIGNATURE, b'"signature"', request), _last(_TOOL_CALL_ID, b'"toolu', request)


def _last(pattern: re.Pattern[bytes], opening: bytes, body: bytes) -> int:
    end = len(body)
    while (end := body.rfind(opening, 0, end)) >= 0:
        if match := pattern.match(body, end):
            return _hashed(match[1])
    return 0


def _hashed(text: bytes) -> int:
    """Some JSON writers escape base64's `/` and `+`."""
    return hash(_ESCAPES.sub(lambda match: match[2] or bytes.fromhex(match[1].decode()), text))
