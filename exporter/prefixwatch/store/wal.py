"""Keeps SQLite's write-ahead log from growing without end.

SQLite starts the log again only if no writer has added to it since the last checkpoint began. While several
processes write in turn, that never happens.
"""

import time
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection

MAX_BYTES = 64 * 2**20


class Wal:
    def __init__(self, store: Path) -> None:
        self._path = store.with_name(f"{store.name}-wal")

    def was_written_within(self, seconds: float) -> bool:
        with suppress(OSError):
            return time.time() - self._path.stat().st_mtime < seconds
        return False

    def keep_small(self, connection: Connection) -> None:
        """One brief try after each batch. It fails while another writer or a long reader needs the log."""
        with suppress(OSError):
            if self._path.stat().st_size > MAX_BYTES:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()
                connection.commit()
