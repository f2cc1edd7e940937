"""Parses and fingerprints an exchange, which yields a case for each request in it."""

import time
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Raw
from msgspec.structs import astuple, replace

from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.analysis.recording import Recorder
from prefixwatch.model.dimensions import Series
from prefixwatch.model.exchange import MAX_BODY_BYTES, CallSite, Exchange, Labels
from prefixwatch.model.observation import Observation
from prefixwatch.prefix.digests import derive
from prefixwatch.prefix.fingerprinter import MAX_MESSAGES, Fingerprinter, Prefix
from prefixwatch.prefix.fingerprints import SystemFingerprint, ToolsFingerprint
from prefixwatch.prefix.history import History, step_of
from prefixwatch.prefix.ledger import Ledger, Submission
from prefixwatch.text import label
from prefixwatch.wire import message_batches
from prefixwatch.wire.compression import decompressed
from prefixwatch.wire.jsonio import UNREADABLE
from prefixwatch.wire.models import plain_name
from prefixwatch.wire.request import Request, parse_request
from prefixwatch.wire.response import ParsedResponse, parse_response
from prefixwatch.wire.routes import Route, route_of

SKIP_REASONS = {
    "too_large": f"it is over {MAX_BODY_BYTES >> 20} MB",
    "memory_pressure": "its body was let go to save memory",
    "too_many_messages": f"it has over {MAX_MESSAGES:,} messages",
    "unreadable": "its body isn't a Messages request in UTF-8, or is nested too deeply",
}
# Each conversation keeps its series, and the garbage collector never stops tracking a named tuple.
_shared_series = lru_cache(maxsize=1024)(Series)


class Reader:
    def __init__(self, fingerprinter: Fingerprinter, ledger: Ledger, recorder: Recorder) -> None:
        self._fingerprinter, self._ledger, self._recorder = fingerprinter, ledger, recorder
        self.defaults = Labels()
        """What the application's telemetry says about it, used where the caller says nothing."""
        self.skipped: list[str] = []
        """A reason for each request whose analysis was skipped, until someone takes them."""

    def cases(self, exchange: Exchange) -> list[ParsedExchange]:
        route = route_of(exchange.url)
        if route is None:
            return []
        if route.operation == "batch_create":
            if exchange.status == 200:
                self._note_batch(exchange)
            return []
        if route.operation == "batch_results":
            return list(self._batch_results(exchange, route)) if exchange.status == 200 else []
        content = decompressed(exchange.response, exchange.content_encoding)
        reply = parse_response(route, exchange.status, exchange.response_headers, content)
        if route.operation == "count_tokens" and not reply.rejection:
            return []
        body = (
            decompressed(exchange.request, exchange.request_encoding) if exchange.request_encoding else exchange.request
        )
        request, prefix, skipped = self._read(body, route, exchange.omitted)
        case = self._case(exchange, route, reply, (request and request.model) or route.model or exchange.model)
        case.prefix, case.observation.skipped = prefix, skipped
        if request:
            case.mismatch_behavior = request.mismatch_behavior
            case.summarises = request.compaction is not None
            case.has_mcp_servers = bool(request.mcp_servers)
            case.in_thread = request.thread is not None
            case.continues = (request.thread and request.thread.previous_message_id) or ""
        return [case]

    def _read(
        self, body: bytes | Raw, route: Route | None, omitted: str | None
    ) -> tuple[Request | None, Prefix | None, str]:
        request, reason = None, omitted or "too_large"
        if not (body or omitted):
            return None, None, ""
        if not omitted and len(body) <= MAX_BODY_BYTES:
            try:
                request = parse_request(body, route)
                if len(request.messages) <= MAX_MESSAGES:
                    return request, self._fingerprinter.of_request(request), ""
                reason = "too_many_messages"
            except UNREADABLE:
                reason = "unreadable"
        self.skipped.append(reason)
        return request, None, reason

    def _case(self, exchange: Exchange, route: Route, reply: ParsedResponse, requested_model: str) -> ParsedExchange:
        labels, defaults, parent = exchange.labels, self.defaults, exchange.parent_span
        series = _shared_series(
            plain_name(reply.model or requested_model),
            label(labels.account or reply.organization or exchange.cloud_account or route.cloud_account or "unknown"),
            label(labels.integration or defaults.integration or exchange.client or "unknown"),
            label(labels.release or defaults.release),
        )
        started = exchange.started or time.time()
        observation = Observation(
            time=started,
            ended=exchange.ended or started,
            series=series,
            provider=route.provider,
            operation=route.operation,
            requested_model=label(requested_model),
            served_model=label(reply.model),
            status=reply.status,
            request_id=reply.request_id,
            response_id=reply.id,
            entries=reply.entries,
            parent_span=parent,
            trace_id=f"{parent.trace_id:032x}" if parent and parent.is_valid else "",
            conversation_name=labels.conversation and label(labels.conversation),
        )
        return ParsedExchange(exchange=exchange, route=route, reply=reply, observation=observation)

    def _note_batch(self, exchange: Exchange) -> None:
        try:
            batch, items = message_batches.submitted(exchange)
        except UNREADABLE:
            self.skipped.append(exchange.omitted or "unreadable")
            return
        for item in items:
            request, prefix, _ = self._read(item.params, None, omitted=None)
            if request and prefix:
                submission = Submission(
                    self._recorder.snapshot(prefix),
                    request.model or "",
                    request.mismatch_behavior,
                    astuple(exchange.labels.over(self.defaults).over(Labels(exchange.client))),
                    exchange.call_site.innermost,
                    exchange.process,
                    exchange.beta_sent,
                )
                self._ledger.put(_submission_key(batch, item.custom_id), submission)

    def _batch_results(self, exchange: Exchange, route: Route) -> Iterator[ParsedExchange]:
        ledger = self._ledger
        results = [
            (_submission_key(route.batch, name), status, body)
            for name, status, body in message_batches.results(exchange)
        ]
        ledger.load(key for key, _, _ in results)
        headers = [(name, value) for name, value in exchange.response_headers if name.lower().startswith(b"anthropic-")]
        for key, status, body in results:
            reply = parse_response(route, status, headers, bytes(body))
            sent = ledger.peek(key, Submission)
            single = replace(exchange, response=b"")
            if sent:
                # The request is the submitter's doing, whoever downloads its result.
                single.labels, single.beta_sent = Labels(*sent.labels), sent.beta_sent
                single.call_site, single.process = CallSite((sent.call_site,)), sent.process
            case = self._case(single, route, reply, sent.model if sent else "")
            case.receipt = key
            if sent:
                case.prefix, case.mismatch_behavior = self._restore(sent), sent.mismatch_behavior
            yield case

    def _restore(self, sent: Submission) -> Prefix | None:
        system, tools = (
            self._ledger.get(sent.prefix.system, SystemFingerprint),
            self._ledger.get(sent.prefix.tools, ToolsFingerprint),
        )
        messages = self._ledger.messages(sent.prefix.history)
        return Prefix(system, tools, History(map(step_of, messages))) if system and tools and messages else None


def _submission_key(batch: str, custom_id: str) -> int:
    return derive("batch", batch, custom_id)
