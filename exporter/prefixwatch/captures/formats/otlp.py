"""OTLP JSON. The spans of OpenInference's Anthropic instrumentor hold whole bodies, and no others do."""

import re
from base64 import b64decode
from collections.abc import Iterator
from typing import ClassVar

from msgspec import Raw, Struct
from msgspec.json import Decoder

from prefixwatch.captures.formats.claude_code import RAW_BODIES_ADVICE
from prefixwatch.captures.saved import MESSAGES_URL, BodyFiles, Foreign, Format, Item, Saved, Unusable
from prefixwatch.captures.times import unix_time
from prefixwatch.model.exchange import Exchange, Labels
from prefixwatch.wire.jsonio import decode

_MODEL_KEYS = ("llm.model_name", "llm.request.model_name", "gen_ai.request.model")
_PROVIDER_KEYS = ("llm.system", "llm.provider", "gen_ai.provider.name", "gen_ai.system")
_CLOUD_URLS = {
    "aws": "https://bedrock-runtime.amazonaws.com",
    "google": "https://aiplatform.googleapis.com/publishers/anthropic",
    "azure": "https://ai.azure.com",
}
_STATUS = re.compile(r"(?:\w+: )?(?:Error code: )?([45]\d\d)\b")
_PRINTED_BLOCK = re.compile(r"Block(?:\[\w+\])?\((?:signature|citations|id)=")
_ADVICE = "Use OpenInference's Anthropic instrumentor, or prefixwatch itself"

_GENAI = Unusable(f"spans in the GenAI conventions hold no signatures, so they can't show a break. {_ADVICE}", True)
_FRAMEWORK = Unusable(f"this span holds a framework's messages, and not the request that was sent. {_ADVICE}", True)
_HIDDEN = Unusable("the span's input is hidden. Unset OPENINFERENCE_HIDE_INPUTS")
_DROPPED = Unusable("the span lost its input to the limit on attributes. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT")
_PRINTED = Unusable("the span holds blocks as Python printed them. Upgrade openinference-instrumentation-anthropic")


class _Otlp(Struct, rename="camel", gc=False):
    pass


class _Attribute(_Otlp):
    key: str
    value: Raw = Raw(b"{}")


class _Value(_Otlp):
    string_value: str | None = None


_VALUE = Decoder(_Value)


class _Attributes:
    """Decodes only the values that are asked for: a span repeats its whole conversation in the others."""

    def __init__(self, attributes: list[_Attribute]) -> None:
        self._values = {each.key: each.value for each in attributes}

    def __getitem__(self, key: str) -> str:
        value = self._values.get(key)
        return (decode(_VALUE, value).string_value or "") if value else ""


class _Event(_Otlp):
    attributes: list[_Attribute] = []


class _Status(_Otlp):
    code: int | str = 0
    message: str = ""


class _Span(_Otlp):
    trace_id: str = ""
    span_id: str = ""
    name: str = ""
    start_time_unix_nano: float | str = 0
    end_time_unix_nano: float | str = 0
    attributes: list[_Attribute] = []
    dropped_attributes_count: int = 0
    events: list[_Event] = []
    status: _Status | None = None


class _Scope(_Otlp):
    name: str = ""


class _ScopeSpans(_Otlp):
    scope: _Scope | None = None
    spans: list[Raw] = []


class _Resource(_Otlp):
    attributes: list[_Attribute] = []


class _ResourceSpans(_Otlp):
    resource: _Resource | None = None
    scope_spans: list[_ScopeSpans] = []


_SPAN = Decoder(_Span)


class Traces(Format, rename="camel"):
    keys: ClassVar = {"resourceSpans"}

    resource_spans: list[_ResourceSpans]

    def read(self, data: bytes, body_files: BodyFiles) -> Iterator[Item]:
        for group in self.resource_spans:
            resource = _Attributes(group.resource.attributes if group.resource else [])
            service = resource["service.name"]
            labels = Labels("" if service.startswith("unknown_service") else service, "", resource["service.version"])
            for scoped in group.scope_spans:
                for span in scoped.spans:
                    if item := _read_span(decode(_SPAN, span), scoped.scope.name if scoped.scope else "", labels):
                        yield item


class Logs(Format, rename="camel"):
    keys: ClassVar = {"resourceLogs"}

    resource_logs: Raw

    def read(self, data: bytes, body_files: BodyFiles) -> list[Item]:
        cause = f"OTLP log events aren't read: they cut or leave out the bodies. For Claude Code: {RAW_BODIES_ADVICE}"
        return [Unusable(cause, is_note=True)]


def _read_span(span: _Span, scope: str, labels: Labels) -> Item | None:
    """None for a span that is no call to a model."""
    attributes = _Attributes(span.attributes)
    kind = attributes["openinference.span.kind"]
    model = next(filter(None, map(attributes.__getitem__, _MODEL_KEYS)), "")
    provider = " ".join(map(attributes.__getitem__, _PROVIDER_KEYS))
    if kind != "LLM" and (kind or not model):
        return None
    if "claude" not in model.lower() and "anthropic" not in provider.lower():
        return Foreign(model or span.name)
    if not kind:
        return _GENAI
    if "openinference" in scope and "anthropic" not in scope:
        return _FRAMEWORK
    request = attributes["input.value"]
    if request == "__REDACTED__" or not (request or span.dropped_attributes_count):
        return _HIDDEN
    if not request:
        return _DROPPED
    if "ThinkingBlock(" in request and '"signature"' not in request and _PRINTED_BLOCK.search(request):
        return _PRINTED
    path = f"{MESSAGES_URL}/count_tokens" if span.name.endswith("count_tokens") else MESSAGES_URL
    status, response = _outcome(span, attributes["output.value"])
    exchange = Exchange(
        url=_CLOUD_URLS.get(attributes["llm.provider"], "") + path,
        request=request.encode(),
        status=status,
        response=response.encode(),
        started=unix_time(span.start_time_unix_nano),
        ended=unix_time(span.end_time_unix_nano),
        labels=labels,
        session=attributes["session.id"],
        trace_id=_hexadecimal(span.trace_id),
        logged_ids=(_hexadecimal(span.span_id),),
    )
    return Saved(exchange, is_nested=True)


def _hexadecimal(id: str) -> str:
    """OTLP's JSON has ids in hex, and protobuf's own has them in base64, which is padded at both their lengths."""
    return b64decode(id).hex() if id.endswith("=") else id.lower()


def _outcome(span: _Span, output: str) -> tuple[int, str]:
    """The status and body. An output that is hidden, or is only the reply's text, counts as no body."""
    if output.startswith("{") and '"content"' in output:
        return 200, output
    if not (span.status and span.status.code in (2, "STATUS_CODE_ERROR")) and not _exception(span):
        return 200, ""
    message = _exception(span) or (span.status.message if span.status else "")
    status = _STATUS.match(message)
    return (int(status[1]), message) if status else (0, "")


def _exception(span: _Span) -> str:
    return next(filter(None, (_Attributes(event.attributes)["exception.message"] for event in span.events)), "")
