"""The little that a tap must know of a request's body before it is sent. The rest is skipped, and not built."""

from contextlib import suppress

from msgspec import Raw, Struct
from msgspec.json import Decoder

from prefixwatch.wire.jsonio import UNREADABLE, decode


class Envelope(Struct, frozen=True, gc=False):
    model: str = ""
    anthropic_version: str = ""
    messages: Raw = Raw()
    requests: Raw = Raw()
    """A batch's."""


_ENVELOPE = Decoder(Envelope)


def envelope_of(body: bytes | Raw) -> Envelope:
    """Empty for a body that can't be read."""
    with suppress(*UNREADABLE):
        return decode(_ENVELOPE, body)
    return Envelope()
