"""Finds requests by a response, request or trace id, through the indexes that keep these ids by group."""

from typing import Literal

from sqlalchemy import Connection, func, select, text
from xxhash import xxh3_64_intdigest

from prefixwatch.store import schema
from prefixwatch.text import label

_MAX_ROWS = 10_000


def alias_key(alias: str) -> int:
    """The same in any letter case."""
    return xxh3_64_intdigest(label(alias).lower().encode()) >> 2


def rows_with_id(
    connection: Connection, column: Literal["response_id", "request_id", "trace_id"], value: str
) -> list[int]:
    ends = [select(end(schema.requests.c.id)).scalar_subquery() for end in (func.min, func.max)]
    first, last = (row or 0 for row in connection.execute(select(*ends)).one())
    groups = ",".join(map(str, range(first // schema.GROUP_ROWS, last // schema.GROUP_ROWS + 1)))
    query = (
        f"SELECT id FROM requests WHERE id / {schema.GROUP_ROWS} IN ({groups}) AND {column} = :value LIMIT {_MAX_ROWS}"
    )
    return list(connection.scalars(text(query), {"value": value}))
