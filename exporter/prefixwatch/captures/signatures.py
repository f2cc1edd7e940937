"""Finds signatures and tool call ids in a body without parsing it. They show which response a request replays."""

import re

from msgspec import Raw

from prefixwatch.wire import eventstream

_KEY = b'"signature"'
_SIGNATURE = re.compile(rb'"signature"\s*:\s*"([^" ]+)"')
_TOOL_CALL_ID = re.compile(rb'"(toolu[\w-]+)"')
_ESCAPES = re.compile(rb"\\(?:u00([0-7][0-9a-fA-F])|(/))")
_TAIL_BYTES = 16_384


def signatures_in(body: bytes | Raw) -> list[bytes]:
    return [_unescaped(signature) for signature in _SIGNATURE.findall(body)]


def ids_in(response: bytes | Raw) -> list[bytes]:
    """The signatures and then the tool call ids of a message or its stream."""
    if eventstream.is_framed(bytes(memoryview(response)[:1])):
        content = bytes(response)
        response = b"".join(eventstream.invoke_payloads(eventstream.frames(content))) or content
    return signatures_in(response) + _TOOL_CALL_ID.findall(response)


def newest_signature(body: bytes | Raw) -> bytes:
    """Empty if there is none."""
    return _last_signature(bytes(memoryview(body)[-_TAIL_BYTES:])) or (
        _last_signature(bytes(body)) if len(body) > _TAIL_BYTES else b""
    )


def newest_tool_call_id(request: bytes | Raw) -> bytes:
    """Empty if there is none near the end."""
    tail = bytes(memoryview(request)[-_TAIL_BYTES:])
    match = _TOOL_CALL_ID.match(tail, max(0, tail.rfind(b'"toolu')))
    return match[1] if match else b""


def _last_signature(body: bytes) -> bytes:
    end = len(body)
    while (end := body.rfind(_KEY, 0, end)) >= 0:
        if match := _SIGNATURE.match(body, end):
            return _unescaped(match[1])
    return b""


def _unescaped(text: bytes) -> bytes:
    """Some JSON writers escape base64's `/` and `+`."""
    if b"\\" not in text:
        return text
    return _ESCAPES.sub(lambda match: match[2] or bytes.fromhex(match[1].decode()), text)
