"""The store as the background worker sees it: one that may be locked, full or gone, and never raises."""

import secrets
import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TypeVar

from sqlalchemy import Table

from prefixwatch.errors import StoreError
from prefixwatch.logs import log
from prefixwatch.prefix.ledger import LedgerEntry
from prefixwatch.settings import Settings
from prefixwatch.store import schema
from prefixwatch.store.database import Database
from prefixwatch.store.location import Location
from prefixwatch.store.retention import Retention
from prefixwatch.store.rows import Rows
from prefixwatch.store.wal import Wal
from prefixwatch.store.writer import Writer

T = TypeVar("T")
U = TypeVar("U")

LOCK_WAIT_SECONDS = 2.0
_BUSY_WAIT_SECONDS = 15.0
_LOCK_SLICE_SECONDS = 0.05
MAX_BACKLOG_BYTES = 64 * 2**20
_RETRY_SECONDS = (0.1, 0.5, 1.0, 2.0, 5.0)


class BufferedStore:
    """While the store is down, batches wait in a bounded backlog, and the ledger in memory decides alone."""

    def __init__(self, settings: Settings, location: Location | StoreError) -> None:
        self.stored = self.dropped = self.errors = 0
        """Counts since someone last took them."""
        self.backlog: deque[Rows] = deque()
        self.was_replaced = False
        """The file was deleted and made again, so it lacks what this process had stored."""
        self.must_let_go = False
        """Set from another thread, to end a wait for the lock."""
        self._backlog_bytes = self._failures = 0
        self._retry_at = self._sweep_at = 0.0
        self._marks: list[int] = []
        self._receipts: list[int] = []
        self._file: int | None = None
        self._settings, self._retention = settings, Retention(settings)
        self._writer: Writer | None = None
        self._wal: Wal | None = None
        try:
            if isinstance(location, StoreError):
                raise location
            self.key = location.key(settings.key)
            self._writer = Writer(Database.at(location, patience=_LOCK_SLICE_SECONDS), self.key, settings)
            self._wal = Wal(location.path) if location.path else None
        except StoreError as error:
            # Records under a key of our own must never reach the store, so this is for good.
            self.key = secrets.token_bytes(32)
            self._fail(error)
        self.is_readable = self._writer is not None

    @property
    def is_up(self) -> bool:
        return self._writer is not None and not self._failures

    @property
    def renew_every(self) -> float:
        return self._writer.renew_every if self._writer else float("inf")

    def fetch(self, keys: Collection[int]) -> dict[int, LedgerEntry]:
        return self._read(lambda writer: writer.fetch(keys, renew=self.is_up), {})

    def claim(self, marks: Collection[int]) -> Collection[int]:
        self._marks += marks
        return self._claim(schema.marks, marks)

    def first_receipts(self, receipts: Collection[int]) -> Collection[int]:
        self._receipts += receipts
        return self._claim(schema.receipts, receipts)

    def _claim(self, table: Table, keys: Collection[int]) -> Collection[int]:
        granted = self._attempt(lambda writer: writer.claim_in(table, keys), None) if self.is_up else None
        return self._read(lambda writer: writer.unclaimed(table, keys), keys) if granted is None else granted

    def _read(self, action: Callable[[Writer], T], otherwise: T) -> T:
        """A store that is locked, full or read-only can still say what other processes know."""
        result = self._attempt(action, None) if self.is_readable else None
        self.is_readable = result is not None
        return otherwise if result is None else result

    def write(self, rows: Rows) -> None:
        marks, receipts, self._marks, self._receipts = self._marks, self._receipts, [], []
        if self.is_up and self._store(rows):
            self._file = self._file or self._inode()
            return
        if rows.tables or marks:
            rows.marks, rows.receipts = marks, receipts
            self.backlog.append(rows)
            self._backlog_bytes += rows.size
        self.disconnect()  # Ends any read that was made for this batch.
        self.shed(MAX_BACKLOG_BYTES if self._writer else 0)

    def recover(self, *, now: bool = False) -> None:
        """Before a batch: notice a deleted file, and store the backlog if the store is back."""
        self._notice_deletion()
        if self._failures and self._writer and (now or time.monotonic() >= self._retry_at):
            while self._store(self.backlog[0] if self.backlog else Rows([], [], 0, 0)):
                if self.backlog:
                    self._backlog_bytes -= self.backlog.popleft().size
                if not self.backlog:
                    self._failures, self.is_readable = 0, True
                    log.info("the store is back")
                    return

    def sweep(self) -> None:
        if self.is_up and (wal := self._wal):
            self._attempt(lambda writer: wal.keep_small(writer.connection, lambda: self.must_let_go), None)
        if self.is_up and time.monotonic() >= self._sweep_at:
            more = self._attempt(lambda writer: self._retention.sweep(writer.connection), False)
            self._sweep_at = time.monotonic() + self._retention.interval / (60 if more else 1)

    @property
    def seconds_until_due(self) -> float:
        if self._writer is None:
            return self._retention.interval
        return max(0.0, (self._retry_at if self._failures else self._sweep_at) - time.monotonic())

    def shed(self, limit: int) -> None:
        while self.backlog and self._backlog_bytes >= limit:
            rows = self.backlog.popleft()
            self._backlog_bytes -= rows.size
            self.dropped += rows.observations

    def disconnect(self) -> None:
        if self._writer:
            self._writer.close()

    def _store(self, rows: Rows) -> bool:
        def write(writer: Writer) -> bool:
            writer.write(rows)
            return True

        written = self._attempt(write, False)
        self.stored += rows.observations if written else 0
        return written

    def _attempt(self, action: Callable[[Writer], T], otherwise: U) -> T | U:
        assert self._writer
        started = time.monotonic()
        while True:
            try:
                with self._writer.database.errors():
                    return action(self._writer)
            except StoreError as error:
                # SQLite refuses the lock at a transaction's first write, so there is nothing to undo.
                if "database is locked" not in str(error) or not self._may_wait(time.monotonic() - started):
                    self._fail(error)
                    return otherwise

    def _may_wait(self, waited: float) -> bool:
        """SQLite's lock has no queue, so a turn can be long in coming. While others write, the store isn't down."""
        is_busy = self._wal is not None and self._wal.was_written_within(LOCK_WAIT_SECONDS)
        return not self.must_let_go and waited < (_BUSY_WAIT_SECONDS if is_busy else LOCK_WAIT_SECONDS)

    def _fail(self, error: StoreError) -> None:
        self.disconnect()
        if not self._failures:
            log.warning("%s Spans and metrics go on from memory.", error)
        self._retry_at = time.monotonic() + _RETRY_SECONDS[min(self._failures, len(_RETRY_SECONDS) - 1)]
        self._failures += 1
        self.errors += 1

    def _notice_deletion(self) -> None:
        """SQLite would go on writing to a file that no longer has a name."""
        location = self._writer and self._writer.database.location
        if not (location and location.path):
            return
        file = self._inode()
        if self._file is not None and file != self._file:
            log.warning("the store %s was deleted or replaced; starting it again", location)
            self.disconnect()
            self.was_replaced = True
            if not self._settings.key:
                with suppress(OSError):
                    location.save_key(self.key)
        self._file = file

    def _inode(self) -> int | None:
        location = self._writer.database.location if self._writer else None
        with suppress(OSError):
            return location.path.stat().st_ino if location and location.path else None
        return None
