"""A stand-in that diagnoses the traffic it receives."""

import time
from collections.abc import Mapping

from prefixwatch.insights.diagnostics import breaks_as_text
from prefixwatch.insights.report import Report, build_report
from prefixwatch.model.exchange import Exchange, Position
from prefixwatch.model.occurrence import Occurrence
from prefixwatch.runtime.loader import Loader
from prefixwatch.store.queries import Filter, Queries
from prefixwatch.taps.callsite import call_site
from prefixwatch.testing.standin import Response, StandIn
from prefixwatch.wire.headers import labels_from_headers
from prefixwatch.wire.rejections import BETA

_NO_REQUEST = (
    "No request reached prefix_guard, so nothing was checked. Make the client inside the test, or give it "
    "base_url=prefix_guard.url."
)
_TOO_SHALLOW = (
    "The longest conversation reached turn {}, and the test requires a depth of {}. Go on for more turns of the same "
    "conversation."
)
_NO_SECOND_TURN = (
    "No thinking was ever replayed, so nothing was checked: no conversation had a second turn. Call the agent again, "
    "with its history."
)
_NO_THINKING = (
    "No thinking was ever replayed, so nothing was checked. Either the agent strips thinking blocks from its history, "
    "which loses the reasoning, or thinking is off."
)


class PrefixGuard(StandIn):
    url = ""
    """Where it is being served, if it is."""

    def __init__(self, *, enforce: bool = False) -> None:
        super().__init__(enforce=enforce)
        self.breaks: list[Occurrence] = []
        """Each break and each corrupted block so far. A test that expects one clears this list."""
        self.on_exchange = self._observe
        self._loader = Loader.temporary()
        self.requests = 0
        self._has_replayed = False
        self._depth = self._required_depth = 0

    def require(self, *, depth: int) -> None:
        """Fail the test unless one conversation reaches this turn. Each reply is a turn, and so is a tool call."""
        if type(depth) is not int or depth < 1:
            raise ValueError(f"depth is a number of turns, from 1, and not {depth!r}")
        self._required_depth = depth

    def failure(self) -> str:
        """Why a test that ends now must fail. Empty if it may pass."""
        if self.breaks:
            return f"The conversation's history didn't come back as it was.\n\n{self.diagnosis()}"
        if not self.requests:
            return _NO_REQUEST
        if self._depth < self._required_depth:
            return _TOO_SHALLOW.format(self._depth, self._required_depth)
        if not self._has_replayed:
            return _NO_SECOND_TURN if self._depth < 2 else _NO_THINKING
        return ""

    def diagnosis(self, breaks: list[Occurrence] | None = None) -> str:
        with self._lock:
            return breaks_as_text(self.breaks if breaks is None else breaks, Queries(self._loader.database))

    def report(self) -> Report:
        with self._lock:
            return build_report(Queries(self._loader.database), Filter(), break_limit=None)

    def _observe(self, url: str, headers: Mapping[str, str], body: bytes, response: Response) -> None:
        self.requests += 1
        exchange = Exchange(
            url=url,
            request=body,
            status=response.status,
            response_headers=[(name.encode(), value.encode()) for name, value in response.headers.items()],
            response=b"".join(response.chunks),
            started=time.time(),
            labels=labels_from_headers(headers),
            client="test",
            user_agent=headers.get("user-agent", ""),
            betas=headers.get("anthropic-beta", ""),
            beta_sent=BETA in headers.get("anthropic-beta", ""),
            call_site=call_site(),
            position=Position("", self.requests),
        )
        for observation in self._loader.add([exchange]):
            self.breaks += [found for found in observation.notable if found.kind in ("edit", "corrupted")]
            if observation.verdict != "error" or observation.occurrences:
                self._depth = max(self._depth, observation.turn)
                self._has_replayed |= bool(observation.shape and observation.shape.thinking_blocks)
