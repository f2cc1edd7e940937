"""Splits a Messages request into its parts, without parsing the conversation."""

from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from prefixwatch.wire import converse
from prefixwatch.wire.jsonio import decode
from prefixwatch.wire.routes import Route

ABSENT = Raw(b"null")


class _Binding(Struct, gc=False):
    prefix_mismatch_behavior: str | None = None


class _Thinking(Struct, gc=False):
    type: Any = None
    budget_tokens: Any = None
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
    max_tokens: Any = None
    output_config: Raw = ABSENT
    tool_choice: Raw = ABSENT
    speed: Any = None
    anthropic_beta: Any = None

    @property
    def mismatch_behavior(self) -> str:
        """`error`, `drop_block`, or empty when the caller left it to the API."""
        binding = self.thinking and self.thinking.block_binding
        return (binding.prefix_mismatch_behavior or "") if binding else ""

    def without_text(self) -> "Request":
        """A `Raw` keeps the whole body in memory. Of `compaction` and `mcp_servers`, only their presence stays."""
        return replace(
            self,
            messages=[],
            system=ABSENT,
            tools=ABSENT,
            output_config=ABSENT,
            tool_choice=ABSENT,
            compaction=self.compaction and {},
            mcp_servers=self.mcp_servers and [ABSENT],
        )


class _Invocation(Struct, gc=False):
    body: bytes


class _CountInput(Struct, rename="camel", gc=False):
    invoke_model: _Invocation | None = None
    converse: Raw = ABSENT


class _BedrockCount(Struct, gc=False):
    input: _CountInput


_REQUEST, _BEDROCK_COUNT = Decoder(Request), Decoder(_BedrockCount)


def parse_request(body: bytes | Raw, route: Route | None = None) -> Request:
    if route and route.operation == "converse":
        body = converse.as_messages_request(body)
    elif route and route.operation == "count_tokens" and route.model:
        wrapped = decode(_BEDROCK_COUNT, body).input
        body = wrapped.invoke_model.body if wrapped.invoke_model else converse.as_messages_request(wrapped.converse)
    return decode(_REQUEST, body)
