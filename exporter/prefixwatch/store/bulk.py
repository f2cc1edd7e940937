"""Reads and writes many rows in one step of the driver.

sqlite3 gives up the GIL for every row. Beside a busy application each of those costs 5 ms to win back, so row-by-row
calls such as `executemany` would hold the worker to 200 rows a second.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, islice
from operator import itemgetter
from typing import Any, TypeVar

from sqlalchemy import Column, Connection, Table

T = TypeVar("T")
Row = Sequence[Any]

_MAX_PARAMETERS = 30_000
_MERGES = {
    "add": "{old} + {new}",
    "replace": "{new}",
    "min": "CASE WHEN {new} < {old} THEN {new} ELSE {old} END",
    "max": "CASE WHEN {new} > {old} THEN {new} ELSE {old} END",
    "example": "CASE WHEN (excluded.precedence, excluded.last_seen) >= ({table}.precedence, {table}.last_seen) "
    "THEN {new} ELSE {old} END",
}


def chunks(items: Collection[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


def rows_in_order(table: Table, values: Iterable[Mapping[str, Any]]) -> list[Row]:
    """Turns values by column name into rows for `insert`. They are sorted, so that two writers can't deadlock."""
    row_of, has_own_key = _layout(table)
    rows: list[Any] = list(map(row_of, values))
    return sorted(rows) if has_own_key else rows


def insert(connection: Connection, table: Table, rows: Collection[Row], *, merge: bool = True) -> int:
    """Rows hold every column but an automatic id. One whose key exists is merged, or else skipped.

    Returns how many rows were written.
    """
    head, row, tail, width = _statement(table, connection.dialect.name, merge)
    written = 0
    for chunk in chunks(rows, _MAX_PARAMETERS // width):
        statement = f"{head} {','.join([row] * len(chunk))} {tail}"
        written += _execute(connection, statement, tuple(chain.from_iterable(chunk))).rowcount
    return written


def joined(connection: Connection, table: Table, expression: str, keys: Collection[int], where: str = "") -> list[str]:
    """The value of a SQL expression, which must hold no comma, for each of these keys that has a row."""
    aggregate = "group_concat" if connection.dialect.name == "sqlite" else "string_agg"
    values: list[str] = []
    for chunk in chunks(keys, _MAX_PARAMETERS):
        statement = f"SELECT {aggregate}({expression}, ',') FROM {table.name} WHERE {_among(connection)} {where}"
        if text := _execute(connection, statement, (_listed(connection, chunk),)).fetchall()[0][0]:
            values += text.split(",")
    return values


def touch(connection: Connection, table: Table, keys: Collection[int], now: int, older_than: float) -> None:
    statement = f"UPDATE {table.name} SET written = {now:d} WHERE written < {int(older_than)} AND {_among(connection)}"
    _execute(connection, statement, (_listed(connection, sorted(keys)),))


def hex_of(connection: Connection, column: str) -> str:
    return f"hex({column})" if connection.dialect.name == "sqlite" else f"encode({column}, 'hex')"


def _execute(connection: Connection, statement: str, parameters: Row) -> Any:
    """On the driver's own connection, since SQLAlchemy would cost more than a small statement does."""
    if not connection.in_transaction():
        connection.begin()
    driver: Any = connection.connection.driver_connection
    return driver.execute(statement, parameters)


def _among(connection: Connection) -> str:
    return "key IN (SELECT value FROM json_each(?))" if connection.dialect.name == "sqlite" else "key = ANY(%s)"


def _listed(connection: Connection, keys: list[int]) -> object:
    return str(keys) if connection.dialect.name == "sqlite" else keys


@cache
def _layout(table: Table) -> tuple[Callable[[Mapping[str, Any]], Row], bool]:
    return itemgetter(*[column.name for column in _columns(table)]), table.autoincrement_column is None


def _columns(table: Table) -> list[Column[Any]]:
    return [column for column in table.columns if column is not table.autoincrement_column]


@cache
def _statement(table: Table, dialect: str, merge: bool) -> tuple[str, str, str, int]:
    columns = _columns(table)
    names = ", ".join(f'"{column.name}"' for column in columns)
    row = f"({','.join(['?' if dialect == 'sqlite' else '%s'] * len(columns))})"
    merges = [
        f'"{column.name}" = '
        + _MERGES[how].format(table=table.name, old=f'{table.name}."{column.name}"', new=f'excluded."{column.name}"')
        for column in columns
        if (how := column.info.get("merge"))
    ]
    keys = ", ".join(f'"{column.name}"' for column in table.primary_key)
    tail = f"ON CONFLICT ({keys}) DO UPDATE SET {', '.join(merges)}" if merge else "ON CONFLICT DO NOTHING"
    return f"INSERT INTO {table.name} ({names}) VALUES", row, tail, len(columns)
