"""Adds the kinds of finding, wasted cache, minute rollups, ignored findings and searchable conversation names.

No column goes, and every new one has a default, so the code of 0001 can go on writing.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_KEY = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_NEW_COUNTS = {
    "hourly": "follow_ups unrecorded corrupted_requests routed_blocks routed_tokens corrupted_blocks corrupted_tokens "
    "wasted_cache_tokens wasted_1h_cache_tokens",
    "hourly_entries": "",
    "hourly_findings": "wasted_cache_tokens wasted_1h_cache_tokens other_occurrences other_failed_requests",
}


def _key(name: str, kind: Any = _KEY) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _column(name: str, kind: Any = sa.BigInteger, default: str | None = None) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default=default)


def _create_minute_rollup(hourly: str) -> None:
    """It has the columns of its hourly twin."""
    table = sa.Table(hourly, sa.MetaData(), autoload_with=op.get_bind())
    keys = [_key("minute" if each.name == "hour" else each.name, each.type) for each in table.primary_key]
    counts = [
        _column(each.name, default="0") for each in table.columns if not each.primary_key and each.name != "written"
    ]
    op.create_table(hourly.replace("hourly", "minutely"), *keys, *counts, _column("written"), sqlite_with_rowid=False)


def upgrade() -> None:
    for table, counts in _NEW_COUNTS.items():
        for name in counts.split():
            op.add_column(table, _column(name, default="0"))
        _create_minute_rollup(table)

    op.add_column("requests", sa.Column("name", sa.Text))
    is_named = sa.text("name IS NOT NULL")
    op.create_index("requests_name", "requests", ["name"], sqlite_where=is_named, postgresql_where=is_named)
    for name in ("response_id", "request_id", "trace_id"):
        op.drop_index(f"requests_{name}")
        op.execute(f"CREATE INDEX requests_{name} ON requests ((id / 1024), {name}) WHERE {name} IS NOT NULL")
    op.add_column("breaks", _column("kind", sa.Text, "edit"))
    op.add_column("findings", _column("kind", sa.Text, "edit"))
    op.add_column("findings", _column("precedence", sa.Integer, "1"))

    op.create_table("break_findings", _key("id"), _key("finding"), _column("time", sa.Double), _column("written"))
    op.create_index("break_findings_finding", "break_findings", ["finding", "time"])
    op.create_table(
        "finding_locations",
        _key("finding"),
        _key("location", sa.Text),
        _column("occurrences"),
        _column("written"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "ignored",
        _key("finding"),
        _column("reason", sa.Text),
        _column("since", sa.Double),
        sa.Column("until", sa.Double),
        _column("author", sa.Text),
    )
