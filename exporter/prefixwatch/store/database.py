"""Connects to a store, and refuses one that this version can't use before anything in it is changed."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy.dialects.sqlite  # noqa: F401  SQLAlchemy would import it on the worker thread.
from sqlalchemy import Connection, Engine, NullPool, StaticPool, create_engine, inspect, select, text
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from prefixwatch.errors import StoreError
from prefixwatch.store import migrations, schema
from prefixwatch.store.location import Location

VERSION_TABLE = "prefixwatch_version"

_MIGRATION_LOCK = 0x70726566
_WAL_BYTES = 16 * 2**20


class Database:
    def __init__(self, engine: Engine, name: str, location: Location | None = None) -> None:
        self.engine, self.name, self.location = engine, name, location

    @classmethod
    def at(
        cls,
        location: Location,
        *,
        read_only: bool = False,
        patience: float = 30.0,
        reply_seconds: Callable[[], float] | None = None,
    ) -> "Database":
        """Nothing is opened yet.

        `patience` is how many seconds to wait for SQLite's lock, and `reply_seconds` for each of PostgreSQL's answers.
        """
        if path := location.path:
            uri = f"{path.as_uri()}?mode={'ro' if read_only else 'rw'}"
            engine = create_engine("sqlite://", creator=lambda: _sqlite(uri, patience), poolclass=NullPool)
            return cls(engine, str(location), location)
        if read_only and reply_seconds is None:
            reply_seconds = _reader_reply_seconds
        try:
            from prefixwatch.store.postgres import engine_for  # psycopg is an extra.

            engine = engine_for(location.url, read_only=read_only, reply_seconds=reply_seconds)
        except (SQLAlchemyError, ValueError):
            raise StoreError(f"The options in the URL of {location} can't be used.") from None
        except ImportError:
            raise StoreError("A PostgreSQL store needs the `postgres` extra of prefixwatch.") from None
        return cls(engine, str(location), location)

    @classmethod
    def temporary(cls) -> "Database":
        """A private store in memory, which SQLite spills to an unlinked file when it grows. It can't roll back."""
        database = cls(create_engine("sqlite://", creator=lambda: _sqlite("", 0), poolclass=StaticPool), "memory")
        with database.connect() as connection:
            for pragma in ("cache_size = -100000", "journal_mode = OFF"):
                connection.exec_driver_sql(f"PRAGMA {pragma}").close()
            database._upgrade(connection)
        return database

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Reduce a driver's error to its cause. SQLAlchemy's own message would quote the rows."""
        try:
            yield
        except (SQLAlchemyError, self.engine.dialect.loaded_dbapi.Error, OSError) as error:
            cause = str(error.orig if isinstance(error, DBAPIError) else error).strip().partition("\n")[0]
            raise StoreError(f"Can't use the store {self.name}: {cause}.") from None

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        with self.errors(), self.engine.connect() as connection:
            yield connection

    def open_for_writing(self) -> Connection:
        """A SQLite store is made here, or upgraded if that is quick. Any other change is left to `migrate`."""
        path = self.location and self.location.path
        with self.errors():
            if path:
                _create_private(path)
            connection = self.engine.connect()
            try:
                revision = self.revision(connection)
                if path and _is_behind(revision) and (revision is None or migrations.is_quick(connection, revision)):
                    revision = self._upgrade(connection)
                self.require_usable(connection, revision)
                if path:
                    _tune_for_writing(connection)
                connection.commit()
            except BaseException:
                connection.close()
                raise
            return connection

    def migrate(self) -> tuple[str | None, str | None]:
        """Bring the schema up to this version's. Returns the revision before and after."""
        with self.errors():
            if self.location and self.location.path:
                _create_private(self.location.path)
        with self.connect() as connection:
            before = self.revision(connection)
            after = self._upgrade(connection) if _is_behind(before) else before
            self.require_usable(connection, after)
            return before, after

    def revision(self, connection: Connection) -> str | None:
        """None for a database that prefixwatch hasn't written to."""
        tables = inspect(connection).get_table_names()
        if VERSION_TABLE in tables:
            return str(connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}")))
        if tables if self.engine.name == "sqlite" else schema.metadata.tables.keys() & tables:
            raise StoreError(f"{self.name} holds another program's tables. Choose another PREFIXWATCH_STORE.")
        return None

    def require_usable(self, connection: Connection, revision: str | None) -> None:
        if revision is None or revision < schema.REVISION:
            state = "has no tables yet" if revision is None else f"has the older schema {revision}"
            raise StoreError(f"The store {self.name} {state}. Run `prefixwatch migrate`.")
        if revision != schema.REVISION and not (
            fact(connection, "revision") == revision
            and (fact(connection, "usable_from") or revision) <= schema.REVISION
        ):
            raise StoreError(
                f"The store {self.name} has schema {revision}, and this version reads {schema.REVISION}. "
                "Upgrade prefixwatch."
            )

    def _upgrade(self, connection: Connection) -> str | None:
        """One transaction under an exclusive lock, so that processes which start together migrate once."""
        connection.rollback()
        if self.engine.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
        revision = self.revision(connection)
        if _is_behind(revision):
            if revision is None:
                schema.metadata.create_all(connection, checkfirst=False)
                connection.exec_driver_sql(f"CREATE TABLE {VERSION_TABLE} (version_num VARCHAR(32) PRIMARY KEY)")
            else:
                migrations.upgrade(connection, revision)
            _state_revision(connection)
            revision = schema.REVISION
        connection.commit()
        return revision


def _is_behind(revision: str | None) -> bool:
    return (revision or "") < schema.REVISION


def _reader_reply_seconds() -> float:
    """A report or `doctor` must not hang on a stalled server. A migration or an import may take any time."""
    return 60.0


def fact(connection: Connection, name: str) -> str | None:
    value: str | None = connection.scalar(select(schema.facts.c.value).where(schema.facts.c.name == name))
    return value


def _state_revision(connection: Connection) -> None:
    connection.exec_driver_sql(f"DELETE FROM {VERSION_TABLE}")
    connection.execute(text(f"INSERT INTO {VERSION_TABLE} VALUES (:revision)"), {"revision": schema.REVISION})
    values = {"revision": schema.REVISION, "usable_from": schema.USABLE_FROM}
    connection.execute(schema.facts.delete().where(schema.facts.c.name.in_(values)))
    connection.execute(schema.facts.insert(), [{"name": name, "value": value} for name, value in values.items()])


def _sqlite(uri: str, patience: float) -> sqlite3.Connection:
    return sqlite3.connect(
        uri, uri=True, timeout=patience, isolation_level="IMMEDIATE", check_same_thread=False, cached_statements=32
    )


def _create_private(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)


def _tune_for_writing(connection: Connection) -> None:
    # Entering WAL mode fails at once, without SQLite's usual wait, while another process has the file open.
    for remaining in reversed(range(50)):
        try:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL").all()
            break
        except DBAPIError as error:
            if not remaining or "locked" not in str(error.orig):
                raise
            time.sleep(0.02)
    for pragma in (
        "synchronous = NORMAL",
        f"wal_autocheckpoint = {_WAL_BYTES // 4096}",
        f"journal_size_limit = {_WAL_BYTES}",
        "cache_size = -4000",
    ):
        connection.exec_driver_sql(f"PRAGMA {pragma}").close()
