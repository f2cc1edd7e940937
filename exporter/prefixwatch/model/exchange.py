"""The one thing that every tap yields."""

import re
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, Literal

from msgspec import Raw, Struct
from msgspec.structs import replace
from opentelemetry.trace import SpanContext

# The API refuses a request of more than 32 MB; the margin is for other ways of writing the same JSON.
MAX_BODY_BYTES = 48 * 2**20
_OVERHEAD_BYTES = 2048
# Two patterns, since one that starts with a fixed string is searched for much faster.
_THINKING_SIGNS = (re.compile(rb'"type"\s*:\s*"(?:redacted_)?thinking"'), re.compile(rb'"reasoningContent"'))

OmitReason = Literal["too_large", "memory_pressure"]
RawHeaders = Sequence[tuple[bytes, bytes]]


def replays_thinking(body: bytes | Raw) -> bool:
    return any(sign.search(body) for sign in _THINKING_SIGNS)


class Labels(Struct, frozen=True, gc=False):
    """What the caller says about a request. An empty value leaves the choice to the next source."""

    integration: str = ""
    account: str = ""
    release: str = ""
    conversation: str = ""

    def over(self, defaults: "Labels") -> "Labels":
        return Labels(
            self.integration or defaults.integration,
            self.account or defaults.account,
            self.release or defaults.release,
            self.conversation or defaults.conversation,
        )


class Position(Struct, frozen=True, gc=False):
    """Where an exchange stands in a capture. Both numbers count from 1."""

    file: str
    request: int
    line: int = 0


class CallSite(Struct, frozen=True, gc=False):
    """What the caller's stack says about a request."""

    frames: tuple[str, ...] = ()
    """The application's own, innermost first, each as `file:line in function`."""
    framework: str = ""
    """The framework that made the call, as `name/version`."""

    @property
    def innermost(self) -> str:
        return self.frames[0] if self.frames else ""


class Exchange(Struct, kw_only=True, gc=False):
    """One HTTP attempt, as unparsed bytes. It holds no credential."""

    url: str
    request: bytes | Raw = b""
    """Empty when the body wasn't captured."""
    request_encoding: str = ""
    digest: Future[Any] | None = None
    """In place of `request`, the `analysis.digesting.Digest` that the worker makes of it before the response ends."""
    digested_bytes: int = 0
    """The size of the body that `digest` stands for."""
    status: int = 0
    """0 when no response came."""
    response_headers: RawHeaders = ()
    response: bytes | Raw = b""
    """As received: perhaps compressed, perhaps a stream, perhaps cut short."""
    content_encoding: str = ""
    """Empty when the response is already decoded."""
    started: float = 0.0
    """Unix time, or 0 for a capture that gives none."""
    ended: float = 0.0
    labels: Labels = Labels()
    client: str = ""
    """The program's name or the user agent: the last resort for the integration."""
    user_agent: str = ""
    session: str = ""
    """A name that the client gives its work. Unlike `labels.conversation`, subagents and side calls share it."""
    cloud_account: str = ""
    model: str = ""
    """The requested model, where the tap knows it without parsing."""
    betas: str = ""
    """The request's `anthropic-beta` header."""
    beta_sent: bool = False
    omitted: OmitReason | None = None
    """Why the request's body was left out, if it was."""
    replays_thinking: bool | None = None
    """What was seen of an omitted body. None if it wasn't seen."""
    call_site: CallSite = CallSite()
    process: str = ""
    parent_span: SpanContext | None = None
    trace_id: str = ""
    """As a capture gives it, in place of `parent_span`."""
    logged_ids: tuple[str, ...] = ()
    """Other ids that a capture gives this one call, such as its span's."""
    position: Position | None = None

    @property
    def size(self) -> int:
        """Roughly the bytes that it takes in memory."""
        return len(self.request) + len(self.response) + _OVERHEAD_BYTES

    def without_request(self, reason: OmitReason) -> "Exchange":
        """A copy that still gives the API's verdict, which depends on whether the request replayed thinking."""
        is_readable = self.request and not self.request_encoding
        replays = replays_thinking(self.request) if is_readable else self.replays_thinking
        return replace(self, request=b"", digest=None, omitted=reason, replays_thinking=replays)
