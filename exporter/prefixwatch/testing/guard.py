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
        occurrences = [found for observation in self._loader.add([exchange]) for found in observation.notable]
        self.breaks += [found for found in occurrences if found.kind in ("edit", "corrupted")]
