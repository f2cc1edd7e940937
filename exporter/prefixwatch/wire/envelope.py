"""The little that a tap must know of a request's body before it is sent. The rest is skipped, and not built."""

from contextlib import suppress

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from prefixwatch.wire.jsonio import UNREADABLE, decode


class Envelope(Struct, frozen=True, gc=False):
    model: str = ""
    anthropic_version: str = ""
    messages: Raw = Raw()
    converse_fields: dict[str, Raw] = field(default_factory=dict, name="additionalModelRequestFields")

    @property
    def is_messages_request(self) -> bool:
        """On Vertex and Bedrock the model is in the URL, and the version in the body."""
        return bool(self.messages and (self.model or self.anthropic_version))


_ENVELOPE = Decoder(Envelope)


def envelope_of(body: bytes | Raw) -> Envelope:
    """Empty for a body that can't be read."""
    with suppress(*UNREADABLE):
        return decode(_ENVELOPE, body)
    return Envelope()
