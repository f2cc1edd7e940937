"""Keeps SQLite's write-ahead log from growing without end.

SQLite starts the log again only if no writer has added to it since the last checkpoint began. While several
processes write in turn, that never happens.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection

MAX_BYTES = 64 * 2**20
WAIT_SECONDS = 2.0


class Wal:
    def __init__(self, store: Path) -> None:
        self._path = store.with_name(f"{store.name}-wal")
        self._limit = MAX_BYTES

    def was_written_within(self, seconds: float) -> bool:
        with suppress(OSError):
            return time.time() - self._path.stat().st_mtime < seconds
        return False

    def keep_small(self, connection: Connection, must_stop: Callable[[], bool]) -> None:
        """Past the limit every writer stops here after its commit, so one of them soon gets the lock."""
        deadline = time.monotonic() + WAIT_SECONDS
        while (size := self._size()) > self._limit and not must_stop():
            if time.monotonic() > deadline:
                self._limit = 2 * size  # A long reader, such as a backup, needs the log. Don't wait on every batch.
            elif connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                time.sleep(0.02)
            connection.commit()
        if size <= MAX_BYTES:
            self._limit = MAX_BYTES

    def _size(self) -> int:
        with suppress(OSError):
            return self._path.stat().st_size
        return 0
