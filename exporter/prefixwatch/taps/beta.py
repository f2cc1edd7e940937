"""The one change that we make to traffic: the beta that makes the API report, and what to do if it is refused.

Clouds and gateways refuse it with any status and wording, so a refusal is recognised by experiment: the same request
works without the beta. Every tap follows the same steps:

    call = policy.begin(route, model, credential)
    while True:
        response, head = send(with_beta=call.adds_beta), b""
        while call.needs_more(response.status, response.headers, head) and (chunk := response.read_some()):
            head += chunk
        if not call.should_resend(response.status, response.headers, head):
            break
        response.close()
    # Pass on `head` and the rest, and then give the whole exchange to `call.finish`.
"""

import re
import time
from dataclasses import dataclass
from typing import Any, Protocol

from prefixwatch.logs import log
from prefixwatch.model.exchange import Exchange
from prefixwatch.text import label
from prefixwatch.wire import eventstream
from prefixwatch.wire.compression import decompressed
from prefixwatch.wire.rejections import BETA, MAX_ERROR_BYTES, lacked_beta, prefix_rejection
from prefixwatch.wire.routes import Route

HEADER = "anthropic-beta"
PAUSE_SECONDS = 3600
SHORT_PAUSE_SECONDS = 60
"""For evidence that may be a coincidence, such as one 500 followed by a success."""
SLOW_FAILURE_SECONDS = 10
"""A 500 that took longer may have come after the model ran."""

_TRIES = 2
_FAILURES_TO_DOUBT = 3
_MAX_ROUTES = 10_000

# Credentials, payment, size, rate limits and overload.
_UNRELATED = frozenset({401, 402, 407, 413, 429, 529})
# Timeouts, and Bedrock's error of the model itself.
_MAY_BE_BILLED = frozenset({408, 424, 499})
# Usually an auth error and a lost upstream. They are refusals only if they name our beta.
_AMBIGUOUS = frozenset({403, 502})
_SSE_ERROR = re.compile(rb"\s*event: ?error\b")


class Headers(Protocol):
    """Looked up in lower case."""

    def get(self, name: str, default: Any, /) -> Any: ...


def merged(callers: str) -> str:
    return f"{callers},{BETA}" if callers.strip() else BETA


def credential_in(headers: Headers) -> str:
    """What tells one organisation's requests from another's. Of a SigV4 header, only the access key is stable."""
    value: str = headers.get("x-api-key", "") or headers.get("api-key", "") or headers.get("authorization", "")
    return value.partition("/")[0] if value.startswith("AWS4-") else value


@dataclass(slots=True)
class _Support:
    """What is known of the beta on one route, for one model and credential."""

    name: str
    accepted: bool = False
    failures: int = 0
    """In a row, since it was accepted."""
    tries: int = _TRIES
    """Failures with the beta that we still risk. At 0, calls go without it until one works."""
    untested_failure: bool = False
    """The last failure couldn't be resent, so the beta may have caused it."""
    was_paused: bool = False
    paused_until: float = 0.0

    def wants_beta(self) -> bool:
        return self.accepted or (self.tries > 0 and time.monotonic() >= self.paused_until)

    def worked_with(self) -> None:
        self.accepted, self.failures, self.was_paused = True, 0, False

    def failed_with(self) -> None:
        """The failure reached the application."""
        if not self.accepted:
            self.tries, self.untested_failure = self.tries - 1, True
            return
        self.failures += 1
        if self.failures >= _FAILURES_TO_DOUBT:
            self.accepted, self.tries = False, _TRIES

    def failed_both_ways(self) -> None:
        self.tries, self.untested_failure = self.tries - 1, False

    def worked_without(self) -> None:
        if self.tries <= 0 and self.untested_failure:
            self.pause(is_certain=False)
        self.tries = _TRIES

    def pause(self, *, is_certain: bool) -> None:
        now = time.monotonic()
        if now < self.paused_until:
            return
        seconds = PAUSE_SECONDS if is_certain or self.was_paused else SHORT_PAUSE_SECONDS
        self.accepted, self.tries, self.was_paused, self.paused_until = False, _TRIES, True, now + seconds
        log.warning("%s failed with the beta %s and worked without it; predicting for %d s", self.name, BETA, seconds)


class BetaPolicy:
    """Shared between threads with no lock: a race costs at most one more resend."""

    def __init__(self, mode: str) -> None:
        self._enabled = mode != "off"
        self._routes: dict[int, _Support] = {}

    def begin(self, route: Route, model: str, credential: str = "") -> "BetaCall":
        """For a request that can take the beta, lacks it, and could be sent twice."""
        if not self._enabled:
            return UNCHANGED
        key = hash((route.base, route.operation, model, credential))
        support = self._routes.get(key)
        if support is None:
            if len(self._routes) >= _MAX_ROUTES:
                self._routes.clear()
            support = self._routes[key] = _Support(f"{label(model or route.operation)} at {label(route.host)}")
        return BetaCall(support, creates_batch=route.operation == "batch_create")


class BetaCall:
    """One request of the application's, and its resend if it needs one."""

    __slots__ = ("_creates_batch", "_first_status", "_is_recorded", "_started", "_support", "adds_beta")

    def __init__(self, support: _Support | None, *, creates_batch: bool = False) -> None:
        self._support, self._creates_batch = support, creates_batch
        self.adds_beta = support is not None and support.wants_beta()
        self._started, self._first_status, self._is_recorded = time.monotonic(), 0, False

    def start_over(self) -> None:
        """For a client that retries the same bytes by itself."""
        if self._is_recorded:
            self._first_status, self._is_recorded = 0, False
        self._started = time.monotonic()

    def needs_more(self, status: int, headers: Headers, head: bytes) -> bool:
        """Whether to read on, before the application gets anything. `head` is what has been read of the body."""
        support = self._support
        if support is None or len(head) >= MAX_ERROR_BYTES:
            return False
        if status >= 400:
            return self.adds_beta and (status in _AMBIGUOUS or self._is_safe_to_resend(status))
        is_trial = self._first_status or (self.adds_beta and not support.accepted)
        if not is_trial or "eventstream" not in headers.get("content-type", ""):
            return False
        return not head or (eventstream.is_framed(head) and not eventstream.has_whole_frame(head))

    def should_resend(self, status: int, headers: Headers, head: bytes) -> bool:
        """True at most once. `adds_beta` is false from then on."""
        support = self._support
        if support is None or (status < 300 and not head and "stream" in headers.get("content-type", "")):
            return False  # A stream can still begin with an error, which `finish` will see.
        status, error = _outcome(status, head, headers.get("content-encoding", ""))
        if status >= 400 and self.adds_beta and self._may_be_refusal(support, status, error):
            self.adds_beta, self._first_status = False, status
            return True
        self._record(support, status, error)
        return False

    def finish(self, exchange: Exchange) -> None:
        """Learn from a response that wasn't held back."""
        if self._support and exchange.status and not self._is_recorded:
            head = bytes(memoryview(exchange.response)[:MAX_ERROR_BYTES])
            self._record(self._support, *_outcome(exchange.status, head, exchange.content_encoding))

    def _is_safe_to_resend(self, status: int) -> bool:
        if status in (500, 501):
            return not self._creates_batch and time.monotonic() - self._started < SLOW_FAILURE_SECONDS
        return 400 <= status < 500 and not (status in _UNRELATED or status in _MAY_BE_BILLED or status in _AMBIGUOUS)

    def _may_be_refusal(self, support: _Support, status: int, error: bytes) -> bool:
        if _is_about_thinking(error):
            return False
        if not (BETA.encode() in error if status in _AMBIGUOUS else self._is_safe_to_resend(status)):
            return False
        # A route can stop accepting the beta. If its error says so, even this call needn't fail.
        return not support.accepted or (support.tries > 0 and b"beta" in error.lower())

    def _record(self, support: _Support, status: int, error: bytes) -> None:
        self._is_recorded = True
        if status < 300:
            if self._first_status:
                support.pause(is_certain=self._first_status < 500)
            elif self.adds_beta:
                support.worked_with()
            else:
                support.worked_without()
        elif self._first_status and _is_about_thinking(error):
            support.pause(is_certain=self._first_status < 500)  # Only the resend got as far as the check.
        elif self._first_status:
            support.failed_both_ways()
        elif self.adds_beta and status >= 400 and status not in _UNRELATED and not _is_about_thinking(error):
            support.failed_with()


UNCHANGED = BetaCall(None)
"""For a request that we add nothing to."""


def _outcome(status: int, head: bytes, encoding: str) -> tuple[int, bytes]:
    """The status and the error's text. An error at the head of a 200 stream gets the status that it stands for."""
    if status >= 300:
        return status, decompressed(head, encoding, MAX_ERROR_BYTES)
    if eventstream.is_framed(head) and (error := eventstream.leading_error(head)):
        return eventstream.status_of(error), error[1]
    if _SSE_ERROR.match(head):
        return 400 if b"invalid_request_error" in head else 500, head
    return status, b""


def _is_about_thinking(error: bytes) -> bool:
    """The API's verdict on the request's own content, which the beta doesn't change."""
    return bool(prefix_rejection(error)) or lacked_beta(error)
