"""One call of the application's, as every in-process tap follows it: from the request to the submitted exchange."""

import time
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from typing import Any, Self

from msgspec.structs import replace
from opentelemetry.context import get_current
from opentelemetry.trace import SpanContext, get_current_span

from prefixwatch.logs import report_bug
from prefixwatch.model.exchange import MAX_BODY_BYTES, Exchange, RawHeaders
from prefixwatch.taps import beta, vendors
from prefixwatch.taps.in_process import Session
from prefixwatch.taps.response_buffer import ResponseBuffer
from prefixwatch.wire.headers import OBSERVED_HEADER, read_request_headers
from prefixwatch.wire.routes import Route

_CONVERSATION_ID = "gen_ai.conversation.id"
_OBSERVED_HEADER = OBSERVED_HEADER.encode()

_current: ContextVar["Call | None"] = ContextVar("prefixwatch_call", default=None)
callers_span: ContextVar[tuple[SpanContext | None, str] | None] = ContextVar("prefixwatch_callers_span", default=None)
"""What `current_span` gave, before a client made its own span the current one."""


def current_call() -> "Call | None":
    """The call that a tap further out is following. A task started during a call inherits it, and may outlive it."""
    call = _current.get()
    return call if call and call.is_open else None


def current_span() -> tuple[SpanContext | None, str]:
    """Its context, and the conversation that it names."""
    if not (context := get_current()):
        return None, ""
    span = get_current_span(context)
    attributes = getattr(span, "attributes", None)  # Only a span that is being recorded has any.
    return span.get_span_context(), str(attributes.get(_CONVERSATION_ID, "")) if isinstance(attributes, Mapping) else ""


class Call:
    """Use it as a context manager around the sending. An attempt that got no response is submitted on the way out."""

    def __init__(self, session: Session, route: Route, url: str, model: str) -> None:
        self.session, self.route = session, route
        parent, conversation = callers_span.get() or current_span()
        self.exchange = session.begin(url, model, parent)
        self.exchange.session = conversation
        self.beta = beta.BetaCall()
        self.is_known_claude = True
        """If not, the exchange is submitted only if it turns out to be Claude's."""
        self.is_open = False
        self.awaits_response = True

    def __enter__(self) -> Self:
        self.is_open, self._token = True, _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.is_open = False
        try:
            if self.awaits_response:
                self.complete(0, (), b"")
            self.exchange.request = b""  # The application may keep the response, and so this object, for long.
            _current.reset(self._token)
        except ValueError:
            pass  # A coroutine that is garbage collected ends in another context.
        except Exception as error:
            report_bug(error)

    def note_request(self, url: str, headers: Iterable[tuple[bytes, bytes]], body: bytes) -> None:
        exchange = self.exchange
        labels, session, exchange.user_agent, exchange.request_encoding, exchange.betas = read_request_headers(headers)
        exchange.url, exchange.request, exchange.session = url, body, session or exchange.session
        if labels:
            exchange.labels = labels.over(exchange.labels)

    def complete(self, status: int, headers: RawHeaders, content: bytes) -> None:
        """For a response that has been read and decoded."""
        self._submit(self._answered(status, headers, response=content, ended=time.time()))

    def stream(self, status: int, headers: RawHeaders, encoding: str = "") -> ResponseBuffer:
        """For a response that the application has yet to read."""
        exchange = self._answered(status, headers, content_encoding=encoding)
        return ResponseBuffer(exchange, self._submit, by_lines=self.route.operation == "batch_results")

    def _answered(self, status: int, headers: RawHeaders, **response: Any) -> Exchange:
        self.awaits_response = False
        exchange = replace(
            self.exchange, status=status, response_headers=tuple(headers), beta_sent=self.beta.is_sent, **response
        )
        if len(exchange.request) > MAX_BODY_BYTES and self.route.operation != "batch_create":
            return exchange.without_request("too_large")
        return exchange

    def _submit(self, exchange: Exchange) -> None:
        try:
            if _OBSERVED_HEADER in [name.lower() for name, _ in exchange.response_headers]:
                return
            if self.is_known_claude or vendors.turns_out_claude(self.route, exchange):
                self.session.observer.submit(exchange)
        except Exception as error:
            report_bug(error)
