"""Findings that a team has chosen to live with. Theirs is the only table that the app and the CLI's users write."""

import os
import time

from msgspec.structs import asdict
from sqlalchemy import func, select

from prefixwatch.errors import PrefixwatchError, StoreError
from prefixwatch.store import bulk, schema
from prefixwatch.store.database import Database
from prefixwatch.store.queries import Ignored, Queries, key_of
from prefixwatch.text import label, printable

MAX_REASON_CHARACTERS = 1000


def ignore(queries: Queries, finding: str, reason: str, until: float | None = None, author: str = "") -> Ignored:
    """Replaces any earlier reason and date."""
    reason, now = " ".join(reason.split()), time.time()
    if not 0 < len(reason) <= MAX_REASON_CHARACTERS:
        raise PrefixwatchError(f"Give a reason, of at most {MAX_REASON_CHARACTERS:,} characters.")
    if until is not None and until <= now:
        raise PrefixwatchError("The time to ignore it until has already passed.")
    queries.require_finding(finding)
    record = Ignored(printable(reason), now, until, label(author))
    rows = bulk.rows_in_order(schema.ignored, [{"finding": key_of(finding), **asdict(record)}])
    with _writable(queries).connect() as connection:
        bulk.insert(connection, schema.ignored, rows)
        connection.commit()
    return record


def unignore(queries: Queries, finding: str) -> bool:
    """Returns whether it was ignored."""
    with _writable(queries).connect() as connection:
        deleted = connection.execute(schema.ignored.delete().where(schema.ignored.c.finding == key_of(finding)))
        connection.commit()
    if not deleted.rowcount:
        queries.require_finding(finding)
    return bool(deleted.rowcount)


def can_ignore(queries: Queries) -> bool:
    """False for a read-only role, file or standby server, and for the temporary store of a capture."""
    location = queries.database.location
    if location is None:
        return False
    if location.path:
        return os.access(location.path, os.W_OK) and os.access(location.path.parent, os.W_OK)
    rights = [func.has_table_privilege(schema.ignored.name, right) for right in ("INSERT", "UPDATE", "DELETE")]
    with queries.database.connect() as connection:
        return all(connection.execute(select(~func.pg_is_in_recovery(), *rights)).one())


def _writable(queries: Queries) -> Database:
    if queries.database.location is None:
        raise StoreError("A finding can be ignored only in a store. Import the capture first.")
    return Database.at(queries.database.location)
