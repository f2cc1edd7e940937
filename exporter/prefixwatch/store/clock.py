"""The store's time, which rows are stamped with and aged by, so that a writer with a wrong clock does no harm.

PostgreSQL has a clock of its own. With SQLite there is only the writer's, so the store remembers the latest time that
it believed. A clock behind that time is overruled, and one far ahead of it is believed once it has run for a day with
no other writer contradicting it.
"""

import time

from sqlalchemy import Connection, func, select

from prefixwatch.settings import DAY, Settings
from prefixwatch.store import bulk, schema
from prefixwatch.store.database import fact

_BELIEVED, _JUMPED = "clock", "clock_jumped"
_CONFIRM_SECONDS = DAY
_SAVE_EVERY_SECONDS = 3600


class StoreClock:
    def __init__(self, settings: Settings) -> None:
        self._detail, self._rollups = settings.retention_days * DAY, settings.rollup_retention_days * DAY
        self.tolerance = max(DAY, self._detail / 4)
        """A step forward of more than this many seconds is a jump."""
        self._offset = self._believed = 0.0

    def now(self) -> float:
        """The time to stamp a row with."""
        return max(time.time() + self._offset, self._believed)

    def synchronize(self, connection: Connection) -> float:
        """Returns the time to age rows by, which is never later than `now`."""
        if connection.dialect.name == "postgresql":
            server = connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one()
            self._offset = float(server) - time.time()
        now = time.time() + self._offset
        saved, jumped = fact(connection, _BELIEVED), fact(connection, _JUMPED)
        believed = float(saved) if saved else min(now, self._latest_possible_sweep(connection))
        changes: dict[str, str] = {}
        if now - believed > self.tolerance and not (jumped and now - float(jumped) >= _CONFIRM_SECONDS):
            if not jumped or now < float(jumped):
                changes = {_BELIEVED: str(believed), _JUMPED: str(now)}
            ages_by = believed
        else:
            if jumped or not saved or now - believed > _SAVE_EVERY_SECONDS:
                believed = max(now, believed)
                changes = {_BELIEVED: str(believed), _JUMPED: ""}
            ages_by = now
        if changes:
            connection.execute(schema.facts.delete().where(schema.facts.c.name.in_(changes)))
            bulk.insert(connection, schema.facts, sorted(changes.items()), merge=False)
        connection.commit()
        self._believed = believed if connection.dialect.name == "sqlite" else 0.0
        return ages_by

    def _latest_possible_sweep(self, connection: Connection) -> float:
        """For a store that remembers no time: a later sweep would have deleted its oldest rows."""
        requests, hourly = schema.requests, schema.hourly
        if oldest := connection.scalar(select(requests.c.written).order_by(requests.c.id).limit(1)):
            return float(oldest + self._detail)
        return float(connection.scalar(select(func.min(hourly.c.written))) or "inf") + self._rollups
