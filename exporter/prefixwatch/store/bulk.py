"""Reads and writes many rows in one step of the driver.

sqlite3 gives up the GIL for every row. Beside a busy application each of those costs 5 ms to win back, so row-by-row
calls such as `executemany` would hold the worker to 200 rows a second.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

from sqlalchemy import Connection, Table

T = TypeVar("T")
Row = Sequence[Any]

_MAX_PARAMETERS = 30_000
_MERGES = {
    "add": "{old} + {new}",
    "replace": "{new}",
    "min": "CASE WHEN {new} < {old} THEN {new} ELSE {old} END",
    "max": "CASE WHEN {new} > {old} THEN {new} ELSE {old} END",
}


def chunks(items: Collection[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


def insert(connection: Connection, table: Table, rows: Collection[Row], *, merge: bool = True) -> int:
    """Rows hold every column but an automatic id. One whose key exists is merged, or else skipped.

    Returns how many rows were written. Give them in order of key, so that two writers can't deadlock.
    """
    head, row, tail, width = _statement(table, connection.dialect.name, merge)
    written = 0
    for chunk in chunks(rows, _MAX_PARAMETERS // width):
        statement = f"{head} {','.join([row] * len(chunk))} {tail}"
        written += connection.exec_driver_sql(statement, tuple(chain.from_iterable(chunk))).rowcount
    return written


def joined(connection: Connection, table: Table, expression: str, keys: Collection[int], where: str = "") -> list[str]:
    """The value of a SQL expression, which must hold no comma, for each of these keys that has a row."""
    aggregate = "group_concat" if connection.dialect.name == "sqlite" else "string_agg"
    values: list[str] = []
    for chunk in chunks(keys, _MAX_PARAMETERS):
        statement = f"SELECT {aggregate}({expression}, ',') FROM {table.name} WHERE {_among(connection)} {where}"
        if text := connection.exec_driver_sql(statement, (_listed(connection, chunk),)).scalar():
            values += text.split(",")
    return values


def touch(connection: Connection, table: Table, keys: Collection[int], now: int, older_than: float) -> None:
    statement = f"UPDATE {table.name} SET written = {now:d} WHERE written < {int(older_than)} AND {_among(connection)}"
    connection.exec_driver_sql(statement, (_listed(connection, sorted(keys)),))


def hex_of(connection: Connection, column: str) -> str:
    return f"hex({column})" if connection.dialect.name == "sqlite" else f"encode({column}, 'hex')"


def _among(connection: Connection) -> str:
    return "key IN (SELECT value FROM json_each(?))" if connection.dialect.name == "sqlite" else "key = ANY(%s)"


def _listed(connection: Connection, keys: list[int]) -> object:
    return str(keys) if connection.dialect.name == "sqlite" else keys


@cache
def _statement(table: Table, dialect: str, merge: bool) -> tuple[str, str, str, int]:
    columns = [column for column in table.columns if column is not table.autoincrement_column]
    names = ", ".join(f'"{column.name}"' for column in columns)
    row = f"({','.join(['?' if dialect == 'sqlite' else '%s'] * len(columns))})"
    merges = [
        f'"{column.name}" = '
        + _MERGES[how].format(old=f'{table.name}."{column.name}"', new=f'excluded."{column.name}"')
        for column in columns
        if (how := column.info.get("merge"))
    ]
    keys = ", ".join(f'"{column.name}"' for column in table.primary_key)
    tail = f"ON CONFLICT ({keys}) DO UPDATE SET {', '.join(merges)}" if merge else "ON CONFLICT DO NOTHING"
    return f"INSERT INTO {table.name} ({names}) VALUES", row, tail, len(columns)
