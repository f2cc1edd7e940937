"""The store's time, which rows are stamped with and aged by, so that a writer with a wrong clock does no harm.

On PostgreSQL it is the server's clock. The store also remembers the latest time that it trusted: rows are never dated
before that, and after a large jump ahead, deletion pauses for a day.
"""

import time

from sqlalchemy import Connection

from prefixwatch.settings import DAY, Settings
from prefixwatch.store import bulk, schema
from prefixwatch.store.database import fact

_BELIEVED, _JUMPED = "clock", "clock_jumped"
_CONFIRM_SECONDS = DAY
_SAVE_EVERY_SECONDS = 3600


class StoreClock:
    def __init__(self, settings: Settings) -> None:
        self.tolerance = max(DAY, settings.retention_days * DAY / 4)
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
        believed = float(saved or now)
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
