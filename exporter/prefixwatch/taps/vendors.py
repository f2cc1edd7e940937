"""Tells Claude from Bedrock's other models, when an inference profile's ARN or a gateway's alias doesn't name it."""

from prefixwatch.model.exchange import Exchange
from prefixwatch.wire.compression import decompressed
from prefixwatch.wire.envelope import envelope_of
from prefixwatch.wire.response import parse_response
from prefixwatch.wire.routes import Route

_CLAUDES_FIELDS = frozenset({"thinking", "anthropic_beta", "anthropic_version"})
_MAX_REMEMBERED = 10_000

_seen_to_be_claude: set[int] = set()


def names_another_vendor(model: str) -> bool:
    """A model's own id is `vendor.name`, alone or at the end of an ARN."""
    return "." in model.rpartition("/")[2] and not _names_claude(model)


def is_claude(route: Route, body: bytes) -> bool | None:
    """For a request on one of Bedrock's own paths. None if only the response can tell."""
    if _names_claude(route.model) or hash((route.base, route.model)) in _seen_to_be_claude:
        return True
    if names_another_vendor(route.model):
        return False
    envelope = envelope_of(body)
    if route.operation == "converse":
        return None if _CLAUDES_FIELDS.isdisjoint(envelope.converse_fields) else True
    return bool(envelope.anthropic_version)


def turns_out_claude(route: Route, exchange: Exchange) -> bool:
    """Only Claude signs its reasoning. A model that is seen to do so is known from then on."""
    content = decompressed(exchange.response, exchange.content_encoding)
    if b"signature" in content or b"thinking" in content:
        response = parse_response(route, exchange.status, (), content)
        if response.rejection or any(block.get("signature") for block in response.blocks):
            if len(_seen_to_be_claude) >= _MAX_REMEMBERED:
                _seen_to_be_claude.clear()
            _seen_to_be_claude.add(hash((route.base, route.model)))
            return True
    # Claude needn't think on every turn. Accepting signed reasoning is enough to count, but not to add the beta.
    request = bytes(exchange.request)
    return exchange.status == 200 and b'"reasoningText"' in request and b'"signature"' in request


def _names_claude(model: str) -> bool:
    return "claude" in model or "anthropic" in model
