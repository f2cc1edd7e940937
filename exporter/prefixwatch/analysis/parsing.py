"""Parses and fingerprints an exchange. A Message Batch yields one result for each request in it."""

import time
from functools import lru_cache

from msgspec import Raw
from msgspec.structs import replace

from prefixwatch.analysis.digesting import NO_REQUEST, ParsedRequest, read_request
from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.model.dimensions import Series
from prefixwatch.model.exchange import MAX_BODY_BYTES, Exchange, Labels
from prefixwatch.model.observation import SkipReason
from prefixwatch.prefix import keys
from prefixwatch.prefix.fingerprinter import MAX_MESSAGES, Fingerprinter
from prefixwatch.text import label
from prefixwatch.wire import message_batches
from prefixwatch.wire.compression import decompressed
from prefixwatch.wire.jsonio import UNREADABLE
from prefixwatch.wire.models import plain_name
from prefixwatch.wire.response import ParsedResponse, parse_response
from prefixwatch.wire.routes import Route, route_of

SKIP_REASONS: dict[SkipReason, str] = {
    "too_large": f"it is over {MAX_BODY_BYTES >> 20} MB",
    "memory_pressure": "its body was let go to save memory",
    "too_many_messages": f"it has over {MAX_MESSAGES:,} messages",
    "unreadable": "its body isn't a Messages request in UTF-8, or is nested too deeply",
}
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
    if exchange.digest:
        read = exchange.digest.result(timeout=0).unpacked()  # It was ahead of the exchange in the queue.
    else:
        read = read_request(
            request_body(exchange), route, fingerprinter, exchange.betas, in_detail=bool(response.corruption)
        )
    return [_parsed(exchange, route, response, read)]


def request_body(exchange: Exchange) -> bytes | Raw:
    return decompressed(exchange.request, exchange.request_encoding) if exchange.request_encoding else exchange.request


def _parsed(exchange: Exchange, route: Route, response: ParsedResponse, read: ParsedRequest) -> ParsedExchange:
    request = read.request
    model = request.model or route.model or exchange.model
    return ParsedExchange(
        exchange=exchange,
        route=route,
        response=response,
        series=series_of(exchange, route, response, model),
        time=exchange.started or time.time(),
        requested_model=label(model),
        prefix=read.prefix,
        skipped=read.skipped or exchange.omitted,
        sent_thinking=read.sent_thinking if response.corruption else (),
        caches_for_an_hour=read.caches_for_an_hour,
        settings=read.settings,
        is_keep_alive=request.max_tokens in (0, 1),
        mismatch_behavior=request.mismatch_behavior,
        summarises=request.compaction is not None,
        has_mcp_servers=bool(request.mcp_servers),
        in_thread=request.thread is not None,
        continues=(request.thread and request.thread.previous_message_id) or "",
    )


def _submissions(exchange: Exchange, route: Route, fingerprinter: Fingerprinter) -> list[ParsedExchange]:
    response = ParsedResponse(status=exchange.status, request_id="", organization="", hint="")
    try:
        message_batch, items = message_batches.submitted(exchange)
    except UNREADABLE:
        return [replace(_parsed(exchange, route, response, NO_REQUEST), skipped=exchange.omitted or "unreadable")]
    return [
        replace(
            _parsed(exchange, route, response, read_request(item.params, route, fingerprinter, in_detail=False)),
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
        parsed = _parsed(single, route, parse_response(route, status, headers, bytes(body)), NO_REQUEST)
        results.append(replace(parsed, submission=key, receipt=key))
    return results
