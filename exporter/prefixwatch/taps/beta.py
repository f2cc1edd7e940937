"""The one change that we make to traffic: the beta that makes the API report.

Every tap follows the same steps:

    call = policy.begin(route, model, credential, callers_betas)
    response = send(with_beta=call.adds_beta)
    call.note_status(response.status)
    if call.may_resend(response.status) and is_possible_refusal(response.read()):
        second = send(with_beta=False)
        if call.resend_worked(second.status):
            response = second
"""

import time
from typing import Any, Protocol

from prefixwatch.logs import log
from prefixwatch.settings import BetaMode
from prefixwatch.text import label
from prefixwatch.wire.compression import decompressed
from prefixwatch.wire.hosts import is_aws_or_google
from prefixwatch.wire.models import UNKNOWN, model_of, runs_check
from prefixwatch.wire.rejections import BETA, MAX_ERROR_BYTES, THREADS_BETA, corruption, lacked_beta, prefix_rejection
from prefixwatch.wire.routes import Route

HEADER = "anthropic-beta"
QUICK_SECONDS = 5
"""A 400 that took longer may have come after the model ran, as Bedrock's for a reply that fails its schema does."""

_MAX_REMEMBERED = 10_000


class Headers(Protocol):
    """Looked up in lower case."""

    def get(self, name: str, default: Any, /) -> Any: ...


def merged(callers: str) -> str:
    return f"{callers},{BETA}" if callers.strip() else BETA


def credential_in(headers: Headers) -> str:
    """What tells one organisation's requests from another's."""
    return str(headers.get("x-api-key", "") or headers.get("api-key", "") or headers.get("authorization", ""))


def is_possible_refusal(error: bytes, encoding: str = "") -> bool:
    """Refusals have no fixed wording, so any 400 may be one, unless it is the API's verdict on the thinking."""
    error = decompressed(error, encoding, MAX_ERROR_BYTES)
    return not (prefix_rejection(error) or corruption(error) or lacked_beta(error))


class BetaPolicy:
    """Shared between threads with no lock: a race costs at most one more resend."""

    def __init__(self, mode: BetaMode) -> None:
        self._mode = mode
        self._works: dict[int, bool] = {}
        """Whether the beta works, by a hash of the route, the model and the credential."""

    def begin(self, route: Route, model: str, credential: str, callers: str, *, can_resend: bool = True) -> "BetaCall":
        """`callers` is the request's own betas. One that can't be resent gets ours only where it has worked."""
        # A thread's betas are fixed when it begins, and it may go on in a process that we aren't in.
        if BETA not in callers and THREADS_BETA not in callers and self._allows(route, model):
            if len(self._works) >= _MAX_REMEMBERED:
                self._works.clear()
            # The second key serves a request that the proxy streams through, whose model isn't known yet.
            keys = [hash((route.base, route.operation, each, credential)) for each in (model, "")]
            if self._works.get(keys[0], can_resend):
                return _AddedBeta(self._works, keys, route, model)
        return BetaCall(callers)

    def _allows(self, route: Route, model: str) -> bool:
        if self._mode == "off" or route.operation in ("count_tokens", "batch_results"):
            return False
        if route.is_cloud_format and not runs_check(model):
            return False
        if self._mode == "on" or route.is_claude_api:
            return True
        # An inference profile's ARN doesn't name its model, which may be one that refuses the beta.
        is_named = "claude" in model or model_of(model) is not UNKNOWN
        return is_aws_or_google(route.host) and is_named and runs_check(model)


class BetaCall:
    """A request that we add nothing to."""

    adds_beta = False

    def __init__(self, callers: str = "") -> None:
        self.is_sent = BETA in callers
        """Whether the request has the beta, ours or the caller's."""
        self._started = time.monotonic()

    def restart_clock(self) -> None:
        self._started = time.monotonic()

    def note_status(self, status: int) -> None:
        """Of the request as first sent."""

    def may_resend(self, status: int) -> bool:
        return False

    def resend_worked(self, status: int) -> bool:
        """If not, the application gets the first error."""
        return False


class _AddedBeta(BetaCall):
    adds_beta = True

    def __init__(self, works: dict[int, bool], keys: list[int], route: Route, model: str) -> None:
        super().__init__(BETA)
        self._works, self._keys, self._route, self._model = works, keys, route, model

    def note_status(self, status: int) -> None:
        if 200 <= status < 300:
            for key in self._keys:
                self._works.setdefault(key, True)

    def may_resend(self, status: int) -> bool:
        return status == 400 and not self._works.get(self._keys[0]) and time.monotonic() - self._started < QUICK_SECONDS

    def resend_worked(self, status: int) -> bool:
        if not 200 <= status < 300:
            return False
        if self._works.get(self._keys[0]) is not False:
            name = f"{label(self._model or self._route.operation)} at {label(self._route.host)}"
            log.warning("%s refused the beta %s, so this process predicts its verdicts from now on", name, BETA)
        self._works.update(dict.fromkeys(self._keys, False))
        self.is_sent = False
        return True
