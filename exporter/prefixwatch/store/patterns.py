"""A pattern is what many rows of `requests` or `breaks` have in common. It is stored once, and each row points to it.

0.1.0 and 0.2.0 write whole rows, whose `pattern` is 0.
"""

from typing import Any, TypeAlias

import msgspec
from sqlalchemy import Select, Table
from xxhash import xxh3_64_intdigest

from prefixwatch.prefix.digests import PRIME
from prefixwatch.store import schema

Query: TypeAlias = "Select[*tuple[Any, ...]]"

_json = msgspec.json.Encoder().encode


class Patterns(dict[int, str]):
    """Those of one batch, as JSON, by their key."""

    def add(self, pattern: object) -> int:
        data = _json(pattern)
        key = xxh3_64_intdigest(data) % PRIME
        self[key] = data.decode()
        return key


def with_pattern(query: Query, table: Table) -> Query:
    """Adds each row's pattern, or None, as the last column. An expired row that outlived its pattern is left out."""
    patterns = schema.patterns
    query = query.outerjoin_from(table, patterns, patterns.c.key == table.c.pattern).add_columns(patterns.c.value)
    return query.where((table.c.pattern == 0) | patterns.c.key.is_not(None))
