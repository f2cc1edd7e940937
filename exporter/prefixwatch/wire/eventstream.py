"""AWS's binary event stream, as Bedrock sends it. Read here because botocore is optional, and checks sums again."""

import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec import Struct, field
from msgspec.json import Decoder

from prefixwatch.wire.jsonio import UNREADABLE

ERROR_HEADER = b":exception-type"

# A frame is its total length, its headers' length, a checksum, the headers, the payload and another checksum.
_PRELUDE = struct.Struct(">II4x")
_CHECKSUM_BYTES = 4
# The header's name, the type code of a string, two length bytes, and then the value.
_EVENT_TYPE = re.compile(rb":(?:event|exception)-type\x07\x00(.)", re.DOTALL)

Frame = tuple[str, bytes]


class _Chunk(Struct, gc=False):
    payload: bytes = field(name="bytes")


_CHUNK = Decoder(_Chunk)


def is_framed(content: bytes) -> bool:
    """No text begins with a zero byte, and every frame under 16 MB does."""
    return content.startswith(b"\0")


def frames(content: bytes) -> Iterator[Frame]:
    """The type and payload of each whole event. An error, such as `validationException`, is one too."""
    start = 0
    while start + _PRELUDE.size <= len(content):
        length, headers_length = _PRELUDE.unpack_from(content, start)
        payload_start, end = start + _PRELUDE.size + headers_length, start + length
        if not payload_start + _CHECKSUM_BYTES <= end <= len(content):
            return
        if header := _EVENT_TYPE.search(content, start, payload_start):
            kind = content[header.end() : header.end() + ord(header[1])].decode(errors="replace")
            yield kind, content[payload_start : end - _CHECKSUM_BYTES]
        start = end


def error_in(events: Iterable[Frame]) -> Frame | None:
    """Bedrock can report an error as an event inside a 200 response."""
    return next((frame for frame in events if frame[0].endswith("Exception")), None)


def invoke_payloads(events: Iterable[Frame]) -> list[bytes]:
    """InvokeModel wraps each of the Messages API's events in base64."""
    payloads = []
    for _, payload in events:
        with suppress(*UNREADABLE):
            payloads.append(_CHUNK.decode(payload).payload)
    return payloads
