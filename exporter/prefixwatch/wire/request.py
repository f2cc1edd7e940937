"""Splits a Messages request into its parts, without parsing the conversation."""

from msgspec import Raw, Struct
from msgspec.json import Decoder

from prefixwatch.wire.jsonio import decode

ABSENT = Raw(b"null")


class _Binding(Struct, gc=False):
    prefix_mismatch_behavior: str | None = None


class _Thinking(Struct, gc=False):
    block_binding: _Binding | None = None


class Thread(Struct, gc=False):
    previous_message_id: str | None = None


class Request(Struct, gc=False):
    messages: list[Raw]
    model: str | None = None
    system: Raw = ABSENT
    tools: Raw = ABSENT
    thinking: _Thinking | None = None
    thread: Thread | None = None
    compaction: dict[str, Raw] | None = None
    mcp_servers: list[Raw] | None = None

    @property
    def mismatch_behavior(self) -> str:
        """`error`, `drop_block`, or empty when the caller left it to the API."""
        binding = self.thinking and self.thinking.block_binding
        return (binding.prefix_mismatch_behavior or "") if binding else ""


_REQUEST = Decoder(Request)


def read_request(body: bytes | Raw) -> Request:
    return decode(_REQUEST, body)
