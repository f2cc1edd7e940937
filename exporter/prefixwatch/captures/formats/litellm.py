"""LiteLLM's standard logging payloads, which its callbacks and its S3, GCS and HTTP loggers receive."""

import re
from typing import Any, ClassVar

import msgspec
from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from prefixwatch.captures import chat, http
from prefixwatch.captures.saved import ABSENT, BodyFiles, Foreign, Format, Item, Saved, Unusable, first_byte
from prefixwatch.captures.times import unix_time
from prefixwatch.model.exchange import Exchange
from prefixwatch.wire.jsonio import ANY, Json, decode

# Not the upstream's URL: LiteLLM can answer a 400 by stripping the thinking and retrying, and logs only the success.
_URL = "//litellm/v1/messages"
_MAY_BE_CLAUDE = re.compile(r"claude|application-inference-profile", re.IGNORECASE)
_HEADER_PREFIX = "llm_provider-"
_CUT_FOR_DATABASE = b"... (litellm_truncated skipped "
_REDACTED_BYTES = 256

_CUT = Unusable("LiteLLM cut this payload short for its logger. Use one that keeps it whole, such as s3_v2")
_REDACTED = Unusable("LiteLLM left the messages out of this payload. Unset turn_off_message_logging")


class _Metadata(Struct, gc=False):
    user_api_key_alias: str | None = None
    user_api_key_team_alias: str | None = None
    requester_custom_headers: Json | None = None


class _HiddenParams(Struct, gc=False):
    additional_headers: Json | None = None


class _ErrorInformation(Struct, gc=False):
    error_code: Any = None


class _Parameters(Struct, gc=False):
    system: Raw = ABSENT
    tools: Raw = ABSENT
    thinking: Any = None
    thread: Any = None
    compaction: Any = None


class _Turn(Struct, gc=False):
    role: str = ""
    content: Raw = Raw(b"null")


_TURN = Decoder(_Turn)


class Payload(Format):
    keys: ClassVar = {"call_type", "startTime"}

    call_type: str
    started: Any = field(name="startTime")
    ended: Any = field(default=None, name="endTime")
    id: str | None = None
    litellm_call_id: str | None = None
    trace_id: str | None = None
    model: str | None = None
    custom_llm_provider: str | None = None
    status: str | None = None
    cache_hit: Any = None
    session_id: str | None = None
    user_agent: str | None = None
    messages: list[Raw] | Json | str | None = None
    response: Raw = ABSENT
    model_parameters: _Parameters | None = None
    metadata: _Metadata | None = None
    hidden_params: _HiddenParams | None = None
    error_str: str | None = None
    error_information: _ErrorInformation | None = None

    def read(self, data: bytes, body_files: BodyFiles) -> list[Item]:
        model = self.model or ""
        if not _MAY_BE_CLAUDE.search(model) and self.custom_llm_provider != "anthropic":
            return [Foreign(model or self.call_type)]
        if self.cache_hit is True:
            return [Foreign("LiteLLM's own cache")]
        if isinstance(self.messages, str) or _CUT_FOR_DATABASE in data:
            return [_CUT]
        if not (isinstance(self.messages, list) and self.messages) or _is_redacted(self.messages[-1]):
            return [_REDACTED]
        request = self._request(self.messages)
        if request is None:
            return [Unusable(f"LiteLLM's {self.call_type} calls are logged in a form that isn't read")]
        exchange = self._exchange()
        exchange.request = request
        if self.status == "failure":
            code = str(self.error_information and self.error_information.error_code)
            exchange.status, exchange.response = int(code) if code.isdecimal() else 0, (self.error_str or "").encode()
        elif first_byte(self.response) == b'"':
            return [_CUT]
        else:
            response = decode(ANY, self.response) if self.response else None
            exchange.status, exchange.response = 200, chat.as_message(response) if type(response) is dict else b""
        return [Saved(exchange)]

    def _exchange(self) -> Exchange:
        metadata = self.metadata or _Metadata()
        headers = http.header_values(metadata.requester_custom_headers)
        exchange = http.sent(_URL, headers | ({"user-agent": self.user_agent} if self.user_agent else {}))
        exchange.client = metadata.user_api_key_alias or metadata.user_api_key_team_alias or exchange.client
        exchange.session = exchange.session or self.session_id or ""
        exchange.trace_id = exchange.trace_id or self.trace_id or ""
        exchange.logged_ids = tuple(filter(None, (self.id, self.litellm_call_id, self.trace_id)))
        exchange.started, exchange.ended = unix_time(self.started), unix_time(self.ended)
        received = http.header_values((self.hidden_params or _HiddenParams()).additional_headers)
        exchange.response_headers = http.raw_headers({k.removeprefix(_HEADER_PREFIX): v for k, v in received.items()})
        return exchange

    def _request(self, messages: list[Raw]) -> bytes | Raw | None:
        parameters = self.model_parameters or _Parameters()
        first = decode(_TURN, messages[0])
        if self.call_type == "pass_through_endpoint" and len(messages) == 1:
            body = http.json_body(first.content)  # The whole body is logged as one message.
            if first_byte(body) == b"{":
                return body
        system, tools = parameters.system or None, parameters.tools or None
        if self.call_type.endswith("completion"):
            system, messages = chat.as_messages(messages)
            tools = tools and chat.as_tools(tools)
        elif "messages" not in self.call_type and "pass" not in self.call_type:
            return None
        elif first.role == "system":
            system, messages = first.content, messages[1:]
        fields = msgspec.structs.asdict(parameters) | {"system": system, "tools": tools}
        return Raw(msgspec.json.encode(fields | {"model": self.model, "messages": messages}))


def _is_redacted(message: Raw) -> bool:
    return len(message) < _REDACTED_BYTES and b'"redacted-by-litellm"' in bytes(message)
