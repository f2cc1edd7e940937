"""The store as the background worker sees it: one that may be locked, full, stalled or gone, and never raises."""

import secrets
import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Table

from prefixwatch.errors import StoreError
from prefixwatch.logs import log
from prefixwatch.prefix.entries import LedgerEntry
from prefixwatch.settings import Settings
from prefixwatch.store import schema
from prefixwatch.store.clock import StoreClock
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
# How long PostgreSQL may take to answer a statement, and how long after it has failed, when a wait is likely in vain.
REPLY_SECONDS = 4.0
_PROBE_SECONDS = 1.0
MAX_BACKLOG_BYTES = 16 * 2**20
_RETRY_SECONDS = (0.1, 0.5, 1.0, 2.0, 5.0)


class StoreCounts(Struct):
    stored: int = 0
    dropped: int = 0
    errors: int = 0


class BufferedStore:
    """While the store is down, batches wait in a bounded backlog, and the ledger in memory decides alone."""

    def __init__(self, settings: Settings, location: Location | StoreError, must_stop: Callable[[], bool]) -> None:
        """`must_stop` ends a wait for SQLite's lock."""
        self._settings, self._must_stop = settings, must_stop
        self._counts = StoreCounts()
        self._backlog: deque[Rows] = deque()
        self._backlog_bytes = self._failures = 0
        self._retry_at = self._sweep_at = 0.0
        self._reply_seconds = REPLY_SECONDS
        # Claimed for the batch in progress. If its transaction is lost, they are claimed again with its rows.
        self._marks: list[int] = []
        self._receipts: list[int] = []
        self._inode: int | None = None
        self._location = location if isinstance(location, Location) else None
        self._clock = StoreClock(settings)
        self._retention = Retention(settings, self._clock)
        self._is_clock_set = False
        self._writer: Writer | None = None
        self._wal: Wal | None = None
        try:
            if isinstance(location, StoreError):
                raise location
            self.key = location.key(settings.key)
            database = Database.at(location, patience=_LOCK_SLICE_SECONDS, reply_seconds=lambda: self._reply_seconds)
            self._writer = Writer(database, self.key, settings, self._clock.now)
            self._wal = Wal(location.path) if location.path else None
        except StoreError as error:
            # The fallback key is random and no other process has it, so never reconnect.
            self.key = secrets.token_bytes(32)
            self._fail(error)
        self._is_readable = self._writer is not None

    @property
    def is_up(self) -> bool:
        return self._writer is not None and not self._failures

    @property
    def is_readable(self) -> bool:
        """A store that is locked, full or read-only can still say what other processes know."""
        return self._is_readable

    @property
    def backlog_bytes(self) -> int:
        return self._backlog_bytes

    @property
    def renew_every(self) -> float:
        return self._writer.renew_every if self._writer else float("inf")

    def now(self) -> float:
        return self._clock.now()

    def take_counts(self) -> StoreCounts:
        """Since the last call."""
        counts, self._counts = self._counts, StoreCounts()
        return counts

    def fetch(self, keys: Collection[int]) -> dict[int, LedgerEntry]:
        return self._read(lambda writer: writer.fetch(keys, renew=self.is_up), {})

    def claim(self, marks: Collection[int]) -> Collection[int]:
        self._marks += marks
        return self._claim(schema.marks, marks)

    def unclaimed(self, marks: Collection[int]) -> Collection[int]:
        return self._read(lambda writer: writer.unclaimed(marks), marks)

    def first_receipts(self, receipts: Collection[int]) -> Collection[int]:
        self._receipts += receipts
        return self._claim(schema.receipts, receipts)

    def write(self, rows: Rows) -> None:
        marks, receipts, self._marks, self._receipts = self._marks, self._receipts, [], []
        if self.is_up and self._store(rows):
            self._inode = self._inode or self._current_inode()
            return
        if rows.tables or marks:
            self._backlog.append(replace(rows, marks=marks, receipts=receipts))
            self._backlog_bytes += rows.size
        self.disconnect()  # Ends any read that was made for this batch.
        self._shrink_backlog(MAX_BACKLOG_BYTES if self._writer else 0)

    def reopen_if_replaced(self) -> bool:
        """SQLite would go on writing to a deleted file. Returns whether what this process had stored is gone."""
        before, self._inode = self._inode, self._current_inode()
        if before in (None, self._inode) or self._location is None:
            return False
        log.warning("the store %s was deleted or replaced; starting it again", self._location)
        self.disconnect()
        if not self._settings.key:
            with suppress(OSError):
                self._location.save_key(self.key)
        return True

    def recover(self, *, now: bool = False) -> None:
        """Before a batch: learn the store's time, and store the backlog if the store is back."""
        is_due = (now or time.monotonic() >= self._retry_at) if self._failures else not self._is_clock_set
        if is_due and self._writer and self._attempt(lambda writer: self._clock.synchronize(writer.connection), None):
            self._is_clock_set = True
            if self._failures:
                self._store_backlog()

    def sweep(self) -> None:
        if self.is_up and (wal := self._wal):
            self._attempt(lambda writer: wal.keep_small(writer.connection), None)
        if self.is_up and time.monotonic() >= self._sweep_at:
            pause = self._attempt(lambda writer: self._retention.sweep(writer.connection), _RETRY_SECONDS[-1])
            self._sweep_at = time.monotonic() + pause

    def drop_backlog(self) -> int:
        """Returns how many observations it held."""
        return self._shrink_backlog(0)

    def disconnect(self) -> None:
        if self._writer:
            self._writer.close()

    def _claim(self, table: Table, keys: Collection[int]) -> Collection[int]:
        granted = self._attempt(lambda writer: writer.claim_in(table, keys), None) if self.is_up else None
        return self._read(lambda writer: writer.unclaimed_in(table, keys), keys) if granted is None else granted

    def _read(self, action: Callable[[Writer], T], otherwise: T) -> T:
        result = self._attempt(action, None) if self._is_readable else None
        self._is_readable = result is not None
        return otherwise if result is None else result

    def _store_backlog(self) -> None:
        self._reply_seconds = REPLY_SECONDS
        while self._backlog:
            if not self._store(self._backlog[0]):
                return
            self._backlog_bytes -= self._backlog.popleft().size
        self._failures, self._is_readable = 0, True
        log.info("the store is back")

    def _shrink_backlog(self, limit: int) -> int:
        dropped = 0
        while self._backlog and self._backlog_bytes >= limit:
            rows = self._backlog.popleft()
            self._backlog_bytes -= rows.size
            dropped += rows.observations
        self._counts.dropped += dropped
        return dropped

    def _store(self, rows: Rows) -> bool:
        def write(writer: Writer) -> bool:
            writer.write(rows)
            return True

        is_written = self._attempt(write, False)
        self._counts.stored += rows.observations if is_written else 0
        return is_written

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
        return not self._must_stop() and waited < (_BUSY_WAIT_SECONDS if is_busy else LOCK_WAIT_SECONDS)

    def _fail(self, error: StoreError) -> None:
        self._reply_seconds = _PROBE_SECONDS
        self.disconnect()
        if not self._failures:
            log.warning("%s Spans and metrics go on from memory.", error)
        self._retry_at = time.monotonic() + _RETRY_SECONDS[min(self._failures, len(_RETRY_SECONDS) - 1)]
        self._failures += 1
        self._counts.errors += 1

    def _current_inode(self) -> int | None:
        with suppress(OSError):
            return (
                self._location.path.stat().st_ino if self._writer and self._location and self._location.path else None
            )
        return None
