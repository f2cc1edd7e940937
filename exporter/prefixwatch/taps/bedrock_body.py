"""Adds the beta on Bedrock's own paths, where it travels in the body."""

import msgspec
from msgspec import Raw

from prefixwatch.model.exchange import MAX_BODY_BYTES
from prefixwatch.taps.beta import BetaCall, BetaPolicy
from prefixwatch.wire.converse import RESPONSE_FIELD_PATH
from prefixwatch.wire.jsonio import UNREADABLE
from prefixwatch.wire.rejections import BETA
from prefixwatch.wire.routes import Route

_CONVERSE_FIELDS, _CONVERSE_PATHS = "additionalModelRequestFields", "additionalModelResponseFieldPaths"
_FIELDS = msgspec.json.Decoder(dict[str, Raw])


def offer_beta(policy: BetaPolicy, route: Route, credential: str, body: bytes) -> tuple[BetaCall, bytes]:
    """Returns the body to send."""
    is_converse = route.operation == "converse"
    try:
        parts = _FIELDS.decode(body) if len(body) <= MAX_BODY_BYTES else {}
        holder = _FIELDS.decode(parts.get(_CONVERSE_FIELDS, b"{}")) if is_converse else parts
        callers = msgspec.json.decode(holder.get("anthropic_beta", b"[]"), type=list[str])
    except UNREADABLE:
        return BetaCall(), body
    if "messages" not in parts:
        return BetaCall(), body
    call = policy.begin(route, route.model, credential, ",".join(callers))
    if is_converse and RESPONSE_FIELD_PATH.encode() not in bytes(parts.get(_CONVERSE_PATHS, b"")):
        call.is_sent = False  # Converse then hides the array, which must not read as a stripped beta.
    if call.adds_beta:
        changed = holder | {"anthropic_beta": [*callers, BETA]}
        body = msgspec.json.encode(parts | {_CONVERSE_FIELDS: changed} if is_converse else changed)
    return call, body
