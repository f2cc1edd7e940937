"""Brings a released store's tables up to `schema`.

A table, column or index that `schema` has and the store lacks is added, so adding one needs no step here. A new column
must be nullable or have a default, which lets the last release go on writing and takes no time on a large store.
"""

from sqlalchemy import Connection, Index, inspect, select, text
from sqlalchemy.schema import CreateColumn, CreateIndex

from prefixwatch.store import schema

# Indexing this many rows takes under a tenth of a second.
MAX_QUICK_ROWS = 20_000

# By revision, the indexes that it removed or defined anew.
_DROPPED_INDEXES = {
    "0002": ("requests_response_id", "requests_request_id", "requests_trace_id"),
    "0003": (),
}
_INDEX_NAMES = {
    "sqlite": "SELECT name FROM sqlite_master WHERE type = 'index'",
    "postgresql": "SELECT indexname FROM pg_indexes WHERE schemaname = current_schema()",
}


def upgrade(connection: Connection, revision: str) -> None:
    """From `revision`, inside the caller's transaction."""
    schema.metadata.create_all(connection)
    inspector = inspect(connection)
    for table in schema.metadata.tables.values():
        present = {column["name"] for column in inspector.get_columns(table.name)}
        for column in table.columns:
            if column.name not in present:
                definition = CreateColumn(column).compile(connection)
                connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN {definition}")
    for name in _dropped_since(revision):
        connection.exec_driver_sql(f"DROP INDEX IF EXISTS {name}")
    for index in _indexes_to_build(connection, revision):
        connection.execute(CreateIndex(index))


def is_quick(connection: Connection, revision: str) -> bool:
    """Building an index is the one step whose time grows with the store."""
    tables = {index.table for index in _indexes_to_build(connection, revision)}
    return not any(
        connection.scalar(select(1).select_from(table).offset(MAX_QUICK_ROWS).limit(1))
        for table in tables
        if table is not None and inspect(connection).has_table(table.name)
    )


def _dropped_since(revision: str) -> set[str]:
    return {name for later, names in _DROPPED_INDEXES.items() if later > revision for name in names}


def _indexes_to_build(connection: Connection, revision: str) -> list[Index]:
    kept = set(connection.scalars(text(_INDEX_NAMES[connection.dialect.name]))) - _dropped_since(revision)
    return [index for table in schema.metadata.tables.values() for index in table.indexes if index.name not in kept]
