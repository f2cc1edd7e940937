"""The store as a writer sees it: a shared ledger, and one transaction per batch."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from math import inf
from secrets import randbits

import msgspec
from sqlalchemy import Connection, Table, bindparam
from sqlalchemy.exc import SQLAlchemyError

from prefixwatch.errors import StoreError
from prefixwatch.model.tally import MINUTE
from prefixwatch.prefix.digests import KeyedHash
from prefixwatch.prefix.entries import LedgerEntry, decode, references
from prefixwatch.settings import DAY, Settings
from prefixwatch.store import bulk, schema
from prefixwatch.store.database import Database, fact
from prefixwatch.store.rows import Rows

_MAX_PATTERNS = 10_000
_SET_RECOVERY = (
    schema.breaks.update()
    .where(schema.breaks.c.id == bindparam("break_id"), schema.breaks.c.recovery == "")
    .values(recovery=bindparam("how"))
)


def require_key(connection: Connection, key: bytes, name: str) -> None:
    """Digests made with two keys never match, so a second key would turn every replay into a false alarm."""
    if fact(connection, "key_check") not in (None, key_check(key)):
        raise StoreError(
            f"The store {name} was written with another key. Set PREFIXWATCH_KEY to that key, or choose another "
            "PREFIXWATCH_STORE."
        )


def key_check(key: bytes) -> str:
    return f"{KeyedHash(key)(b'key check'):016x}"


class Writer:
    """Every method raises `StoreError`. Claims stay uncommitted until `write`, so a batch lands whole or not at all."""

    def __init__(
        self, database: Database, key: bytes, settings: Settings, clock: Callable[[], float] = time.time
    ) -> None:
        self.database, self._clock = database, clock
        self.renew_every = min(settings.retention_days, settings.content_retention_days * 4) * DAY / 8
        """Seconds after which an entry that is still in use gets a new lease."""
        self._key = key
        self._connection: Connection | None = None
        self._patterns: dict[int, int] = {}
        """When each was last written over this connection."""

    @property
    def connection(self) -> Connection:
        if self._connection is None:
            connection = self.database.open_for_writing()
            try:
                with self.database.errors():
                    if fact(connection, "key_check") is None:
                        bulk.insert(connection, schema.facts, [("key_check", key_check(self._key))], merge=False)
                    require_key(connection, self._key, self.database.name)
                    connection.commit()
            except BaseException:
                connection.close()
                raise
            self._connection = connection
        if self.database.engine.name == "postgresql" and not self._connection.in_transaction():
            # Per transaction, since PgBouncer passes on no session settings.
            self._connection.exec_driver_sql(
                "SELECT set_config('lock_timeout', '3s', true), set_config('statement_timeout', '15s', true), "
                "set_config('idle_in_transaction_session_timeout', '30s', true)"
            )
        return self._connection

    def close(self) -> None:
        connection, self._connection = self._connection, None
        self._patterns.clear()
        if connection is not None:
            with suppress(SQLAlchemyError):
                connection.close()

    def fetch(self, keys: Collection[int], *, renew: bool = True) -> dict[int, LedgerEntry]:
        """An entry that is asked for is in use. If its lease is old it is renewed, with all that it refers to."""
        found: dict[int, LedgerEntry] = {}
        aging: list[int] = []
        now = int(self._clock())
        with self.database.errors():
            connection = self.connection
            columns = f"key || ':' || written || ':' || {bulk.hex_of(connection, 'value')}"
            while keys:
                referred: set[int] = set()
                for row in bulk.joined(connection, schema.ledger, columns, keys):
                    key, written, value = row.split(":")
                    with suppress(msgspec.DecodeError):  # A kind of entry that a newer version wrote.
                        entry = found[int(key)] = decode(bytes.fromhex(value))
                        if renew and int(written) < now - self.renew_every:
                            aging.append(int(key))
                            referred.update(references(entry))
                keys = referred - found.keys()
            if aging:
                bulk.touch(connection, schema.ledger, aging, now, now - self.renew_every)
        return found

    def claim(self, marks: Collection[int]) -> Collection[int]:
        return self.claim_in(schema.marks, marks)

    def unclaimed(self, marks: Collection[int]) -> Collection[int]:
        return self.unclaimed_in(schema.marks, marks)

    def first_receipts(self, receipts: Collection[int]) -> Collection[int]:
        return self.claim_in(schema.receipts, receipts)

    def write(self, rows: Rows) -> None:
        patterns: list[bulk.Row] = []
        with self.database.errors():
            connection = self.connection
            self.claim_in(schema.receipts, rows.receipts)
            self.claim_in(schema.marks, rows.marks)
            # Only a server can commit and then fail to say so.
            if self.database.engine.name == "sqlite" or not rows.tables or self.claim_in(schema.marks, [rows.id]):
                for table, values in rows.tables:
                    if table is schema.patterns:
                        values = patterns = [row for row in values if self._is_due(*row)]
                    bulk.insert(connection, table, values, merge=table is not schema.requests)
                if rows.recoveries:
                    connection.execute(_SET_RECOVERY, [{"break_id": id, "how": how} for id, how in rows.recoveries])
            connection.commit()
        if len(self._patterns) > _MAX_PATTERNS:
            self._patterns.clear()
        for key, _, written in patterns:
            self._patterns[key] = written

    def _is_due(self, key: int, value: str, now: int) -> bool:
        """A pattern in use is written again each minute, in case a process with a shorter retention has swept it."""
        return self._patterns.get(key, -inf) <= now - min(self.renew_every, MINUTE)

    def unclaimed_in(self, table: Table, keys: Collection[int]) -> Collection[int]:
        with self.database.errors():
            return set(keys).difference(map(int, bulk.joined(self.connection, table, "'' || key", keys)))

    def claim_in(self, table: Table, keys: Collection[int]) -> Collection[int]:
        if not keys:
            return ()
        claimant, now = randbits(31), int(self._clock())
        with self.database.errors():
            connection = self.connection
            if bulk.insert(connection, table, [(key, claimant, now) for key in sorted(keys)], merge=False) == len(keys):
                return keys
            bulk.touch(connection, table, keys, now, now - self.renew_every)
            return list(map(int, bulk.joined(connection, table, "'' || key", keys, f"AND claimant = {claimant}")))
