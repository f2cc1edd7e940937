"""Parses and fingerprints an exchange. A Message Batch yields one result for each request in it."""

import time
from functools import lru_cache

from msgspec import Raw
from msgspec.structs import replace

from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.model.dimensions import Series
from prefixwatch.model.exchange import MAX_BODY_BYTES, Exchange, Labels
from prefixwatch.model.observation import SkipReason
from prefixwatch.prefix import keys
from prefixwatch.prefix.fingerprinter import MAX_MESSAGES, Fingerprinter, Prefix
from prefixwatch.text import label
from prefixwatch.wire import message_batches
from prefixwatch.wire.compression import decompressed
from prefixwatch.wire.jsonio import UNREADABLE
from prefixwatch.wire.models import plain_name
from prefixwatch.wire.request import Request, parse_request
from prefixwatch.wire.response import ParsedResponse, parse_response
from prefixwatch.wire.routes import Route, route_of

SKIP_REASONS: dict[SkipReason, str] = {
    "too_large": f"it is over {MAX_BODY_BYTES >> 20} MB",
    "memory_pressure": "its body was let go to save memory",
    "too_many_messages": f"it has over {MAX_MESSAGES:,} messages",
    "unreadable": "its body isn't a Messages request in UTF-8, or is nested too deeply",
}
_NO_REQUEST = Request([])
# Equal series share one tuple, since the garbage collector never stops tracking a named tuple.
_shared_series = lru_cache(maxsize=1024)(Series)


def series_of(exchange: Exchange, route: Route, response: ParsedResponse, requested_model: str) -> Series:
    labels = exchange.labels
    return _shared_series(
        model=plain_name(response.model or requested_model),
        account=label(
            labels.account or response.organization or exchange.cloud_account or route.cloud_account or "unknown"
        ),
        integration=label(labels.integration or exchange.client or "unknown"),
        release=label(labels.release),
    )


def parse(exchange: Exchange, defaults: Labels, fingerprinter: Fingerprinter) -> list[ParsedExchange]:
    route = route_of(exchange.url)
    if route is None:
        return []
    if defaults.integration or defaults.release:
        exchange = replace(exchange, labels=exchange.labels.over(defaults))
    if route.operation == "batch_create":
        return _submissions(exchange, route, fingerprinter) if exchange.status == 200 else []
    if route.operation == "batch_results":
        return _results(exchange, route) if exchange.status == 200 else []
    content = decompressed(exchange.response, exchange.content_encoding)
    response = parse_response(route, exchange.status, exchange.response_headers, content)
    if route.operation == "count_tokens" and not response.rejection:
        return []
    body = decompressed(exchange.request, exchange.request_encoding) if exchange.request_encoding else exchange.request
    return [_parsed(exchange, route, response, body, fingerprinter)]


def _parsed(
    exchange: Exchange, route: Route, response: ParsedResponse, body: bytes | Raw, fingerprinter: Fingerprinter | None
) -> ParsedExchange:
    request, prefix, skipped = (
        _read(body, route, fingerprinter) if body and fingerprinter else (_NO_REQUEST, None, None)
    )
    model = request.model or route.model or exchange.model
    return ParsedExchange(
        exchange=exchange,
        route=route,
        response=response,
        series=series_of(exchange, route, response, model),
        time=exchange.started or time.time(),
        requested_model=label(model),
        prefix=prefix,
        skipped=skipped or exchange.omitted,
        raw_messages=request.messages if response.corruption else (),
        mismatch_behavior=request.mismatch_behavior,
        summarises=request.compaction is not None,
        has_mcp_servers=bool(request.mcp_servers),
        in_thread=request.thread is not None,
        continues=(request.thread and request.thread.previous_message_id) or "",
    )


def _read(
    body: bytes | Raw, route: Route, fingerprinter: Fingerprinter
) -> tuple[Request, Prefix | None, SkipReason | None]:
    if len(body) > MAX_BODY_BYTES:
        return _NO_REQUEST, None, "too_large"
    request = _NO_REQUEST
    try:
        request = parse_request(body, route)
        if len(request.messages) > MAX_MESSAGES:
            return request, None, "too_many_messages"
        return request, fingerprinter.of_request(request), None
    except UNREADABLE:
        return request, None, "unreadable"


def _submissions(exchange: Exchange, route: Route, fingerprinter: Fingerprinter) -> list[ParsedExchange]:
    response = ParsedResponse(status=exchange.status, request_id="", organization="", hint="")
    try:
        message_batch, items = message_batches.submitted(exchange)
    except UNREADABLE:
        return [replace(_parsed(exchange, route, response, b"", None), skipped=exchange.omitted or "unreadable")]
    return [
        replace(
            _parsed(exchange, route, response, item.params, fingerprinter),
            submission=keys.submission(message_batch, item.custom_id),
        )
        for item in items
    ]


def _results(exchange: Exchange, route: Route) -> list[ParsedExchange]:
    headers = [(name, value) for name, value in exchange.response_headers if name.lower().startswith(b"anthropic-")]
    single = replace(exchange, response=b"")
    results = []
    for custom_id, status, body in message_batches.results(exchange):
        key = keys.submission(route.batch, custom_id)
        parsed = _parsed(single, route, parse_response(route, status, headers, bytes(body)), b"", None)
        results.append(replace(parsed, submission=key, receipt=key))
    return results
