"""The one change that we make to traffic: the beta header that makes the API report."""

import time

from prefixwatch.logs import log
from prefixwatch.text import label
from prefixwatch.wire.rejections import BETA

HEADER = "anthropic-beta"
PAUSE_SECONDS = 3600
_MAX_PAUSED = 10_000


def merged(callers: str) -> str:
    return f"{callers},{BETA}" if callers.strip() else BETA


class BetaPolicy:
    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self.paused: dict[tuple[str, str], float] = {}

    def allows(self, host: str, model: str) -> bool:
        if self.paused and (until := self.paused.get((host, model))):
            if time.monotonic() < until:
                return False
            self.paused.pop((host, model), None)
        return self.enabled

    def pause(self, host: str, model: str) -> None:
        """Call this when a request that was refused with the beta has worked without it."""
        if len(self.paused) >= _MAX_PAUSED:
            self.paused.clear()
        self.paused[host, model] = time.monotonic() + PAUSE_SECONDS
        log.warning("%s refuses the beta %s for %s; predicting instead for an hour", label(host), BETA, label(model))
