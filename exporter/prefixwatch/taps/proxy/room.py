"""Bounds the memory that open requests take together, in bodies and digests."""

import asyncio
import time

from prefixwatch.model.exchange import MAX_BODY_BYTES

# How long the line may stand still before requests go on unanalysed.
PATIENCE_SECONDS = 3.0


class Room:
    """Use it only on the event loop."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.taken = 0
        self.kept = 0
        """The part of `taken` that stays until a response ends. The rest is bodies on their way through."""
        self._line = asyncio.Lock()
        self._was_freed = asyncio.Event()
        self._give_up_at: float | None = None

    async def wait(self) -> bool:
        """Wait in line until anything is free. False if nothing frees it, as when the upstream stops reading."""
        async with self._line:
            while self._is_full:
                self._give_up_at = self._give_up_at or time.monotonic() + PATIENCE_SECONDS
                self._was_freed.clear()
                try:
                    await asyncio.wait_for(self._was_freed.wait(), self._give_up_at - time.monotonic())
                except TimeoutError:
                    return False
            self._give_up_at = None
            return True

    @property
    def is_overdrawn(self) -> bool:
        """A body that is slow or of unknown length may grow past the limit, up to here."""
        return self.taken > self._limit + MAX_BODY_BYTES

    def can_keep(self, size: int, *, for_resend: bool) -> bool:
        """The size counts twice, so that large bodies leave room for small ones."""
        return self.kept + 2 * size <= self._limit // (2 if for_resend else 6)

    def change(self, *, taken: int = 0, kept: int = 0) -> None:
        self.taken += taken
        self.kept += kept
        if not self._is_full:
            self._was_freed.set()

    @property
    def _is_full(self) -> bool:
        return self.taken >= self._limit or self.taken - self.kept >= self._limit // 4
