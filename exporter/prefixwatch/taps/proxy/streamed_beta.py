"""Decides on the beta for a body that is streamed through. Its model isn't known yet, and we can't resend it."""

import time

from prefixwatch.taps.beta import PAUSE_SECONDS, SHORT_PAUSE_SECONDS

_MAX_CALLERS = 10_000


class StreamedBeta:
    """Allows it where the upstream has accepted it for the same credential, and has refused it for no model."""

    def __init__(self) -> None:
        self._accepted: set[int] = set()
        self._paused_until = 0.0

    def allows(self, operation: str, credential: str) -> bool:
        return hash((operation, credential)) in self._accepted and time.monotonic() >= self._paused_until

    def note_success(self, operation: str, credential: str, *, had_beta: bool) -> None:
        """Of a request whose body was kept, and which went without the beta only if its model doesn't take it."""
        if not had_beta:
            self._paused_until = time.monotonic() + PAUSE_SECONDS
            return
        if len(self._accepted) >= _MAX_CALLERS:
            self._accepted.clear()
        self._accepted.add(hash((operation, credential)))

    def note_possible_refusal(self) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + SHORT_PAUSE_SECONDS)
