"""Ages out old rows, a slice at a time, so that no sweep holds the store for long."""

import random

from sqlalchemy import ColumnElement, Connection, Table, select

from prefixwatch.model.tally import HOUR
from prefixwatch.settings import DAY, Settings
from prefixwatch.store import schema
from prefixwatch.store.clock import StoreClock

_SLICE_ROWS = 20_000
_KEY_SPACE = 2**62
LEDGER_GENERATIONS = 12
_MINUTELY_SECONDS = 3 * DAY
_MINUTELY = (schema.minutely, schema.minutely_entries, schema.minutely_findings)
_ROLLUPS = (
    schema.findings,
    schema.finding_locations,
    schema.hourly,
    schema.hourly_entries,
    schema.hourly_findings,
    schema.turns,
)


class Retention:
    def __init__(self, settings: Settings, clock: StoreClock) -> None:
        self._clock = clock
        detail, rollups = settings.retention_days * DAY, settings.rollup_retention_days * DAY
        # A ledger entry or pattern in use has its date renewed only now and then, so a quarter is added to its period.
        self._keyed = {
            schema.texts: settings.content_retention_days * DAY,
            schema.ledger: detail * 1.25,
            schema.patterns: detail * 1.25,
            schema.marks: detail * 1.25,
            schema.breaks: detail,
            schema.break_findings: detail,
            schema.request_aliases: detail,
            schema.receipts: rollups,
        }
        self._requests = detail
        self._rollups = rollups
        self._longest_pause = min(detail, self._keyed[schema.texts]) / 20
        # A random start, so that short-lived processes cover the whole table between them.
        self._cursors = dict.fromkeys(self._keyed, random.SystemRandom().randrange(_KEY_SPACE))
        self._rollups_due = 0.0

    def sweep(self, connection: Connection) -> float:
        """Returns the seconds until the next sweep, which are fewer the more old rows this one found."""
        now = self._clock.synchronize(connection)
        deleted = [self._sweep_requests(connection, now - self._requests, now)]
        for table, age in self._keyed.items():
            # The ledger's keys are random. Expired one by one, each row would rewrite a page of its own.
            into_generation = now % (age / LEDGER_GENERATIONS) if table is schema.ledger else 0
            deleted.append(self.sweep_slice(connection, table, now - age - into_generation))
        for table in _MINUTELY:
            _delete_if_any(connection, table, table.c.minute < int(now - min(_MINUTELY_SECONDS, self._rollups)))
        if now >= self._rollups_due:
            self._rollups_due = now + min(HOUR, self._longest_pause)
            for table in _ROLLUPS:
                _delete_if_any(connection, table, table.c.written < now - self._rollups)
        connection.commit()
        pause = 1 if max(deleted) > _SLICE_ROWS // 10 else 60 if any(deleted) else 600
        return min(pause, self._longest_pause)

    def _sweep_requests(self, connection: Connection, cutoff: float, now: float) -> int:
        """Ids rise with time, so the oldest rows are the first, but for any that a wrong clock dated in the future."""
        requests = schema.requests
        first = (
            connection.scalar(select(requests.c.id).where(requests.c.written <= int(now)).order_by("id").limit(1)) or 0
        )
        return _delete_if_any(
            connection, requests, (requests.c.id < first + _SLICE_ROWS) & (requests.c.written < cutoff)
        )

    def sweep_slice(self, connection: Connection, table: Table, cutoff: float) -> int:
        """Keys are digests, so any range of them is a fair sample, and no index on age has to be kept up."""
        key, *_ = table.primary_key
        start = self._cursors[table]
        end = connection.scalar(select(key).where(key >= start).order_by(key).offset(_SLICE_ROWS).limit(1))
        if end is None:
            wrapped = connection.scalar(select(key).order_by(key).offset(_SLICE_ROWS).limit(1)) or _KEY_SPACE
            in_slice, self._cursors[table] = (key >= start) | (key < wrapped), wrapped % _KEY_SPACE
        else:
            in_slice, self._cursors[table] = (key >= start) & (key < end), end
        is_expired = table.c.written < cutoff
        if table is schema.texts:  # Text that a wrong clock dated in the future would stay for that much longer.
            is_expired |= table.c.written > self._clock.now() + self._clock.tolerance
        return _delete_if_any(connection, table, in_slice & is_expired)


def _delete_if_any(connection: Connection, table: Table, condition: ColumnElement[bool]) -> int:
    """Looking first spares other writers the lock, and each table's commit keeps it short."""
    if connection.scalar(select(1).select_from(table).where(condition).limit(1)) is None:
        return 0
    overwrite = table is schema.texts and connection.dialect.name == "sqlite"
    if overwrite:
        connection.exec_driver_sql("PRAGMA secure_delete = ON").close()
    deleted = connection.execute(table.delete().where(condition)).rowcount
    connection.commit()
    if overwrite:
        connection.exec_driver_sql("PRAGMA secure_delete = FAST").close()
    return deleted
