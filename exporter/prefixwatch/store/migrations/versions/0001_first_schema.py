"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_KEY = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_SERIES = "model account integration release"
_TALLY = """
    no_thinking clean mismatch predicted_clean predicted_mismatch unknown error rejected dropped allowed predicted
    unobserved rejected_requests conversations judged_conversations broken_conversations exposed_conversations
    lost_blocks lost_tokens at_risk_blocks at_risk_tokens stripped_blocks stripped_tokens stripped_empty_blocks
    cache_write_tokens replayed_empty drop_block_requests array_present array_missing enforced tolerated agreed
    disagreed
"""
_FINDING_COUNTS = (
    "rejected dropped allowed predicted conversations blocks lost_tokens at_risk_tokens cache_write_tokens"
)


def _keys(names: str, kind: Any = _KEY) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, primary_key=True, autoincrement=False) for name in names.split()]


def _columns(names: str, kind: Any = sa.BigInteger, nullable: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable) for name in names.split()]


def _table(name: str, columns: list[sa.Column[Any]], **options: Any) -> None:
    op.create_table(name, *columns, *_columns("written"), **options)


def _rollup(name: str, columns: list[sa.Column[Any]]) -> None:
    _table(name, _keys("hour") + _keys(_SERIES, sa.Text) + columns, sqlite_with_rowid=False)


def upgrade() -> None:
    op.create_table("facts", *_keys("name", sa.Text), *_columns("value", sa.Text))
    for name in ("ledger", "texts"):
        _table(name, _keys("key") + _columns("value", sa.LargeBinary))
    for name in ("marks", "receipts"):
        _table(name, _keys("key") + _columns("claimant"))

    _table(
        "requests",
        [
            sa.Column("id", _KEY, primary_key=True),
            *_columns("time", sa.Double),
            *_columns("conversation"),
            *_columns("response_id request_id trace_id", sa.Text, nullable=True),
            *_columns("detail", sa.LargeBinary),
        ],
    )
    for column in ("conversation", "response_id", "request_id", "trace_id"):
        op.create_index(f"requests_{column}", "requests", [column])

    _table(
        "breaks",
        _keys("id")
        + _columns("time", sa.Double)
        + _columns(_SERIES, sa.Text)
        + _columns("finding")
        + _columns("recovery detail", sa.Text),
    )
    op.create_index("breaks_time", "breaks", ["time"])
    op.create_index("breaks_finding", "breaks", ["finding", "time"])
    _table(
        "findings",
        _keys("id")
        + _columns("integration cause place", sa.Text)
        + _columns("across_releases", sa.Boolean)
        + _columns("first_seen last_seen", sa.Double)
        + _columns("example", sa.Text),
    )

    _rollup("hourly", _columns(_TALLY))
    _rollup("hourly_entries", _keys("transformation reason", sa.Text) + _columns("entries"))
    _rollup("hourly_findings", _keys("finding") + _columns(_FINDING_COUNTS))
    _table(
        "turns",
        _keys("integration", sa.Text)
        + _keys("finding")
        + _keys("release", sa.Text)
        + _keys("turn")
        + _columns("conversations begun_in_release")
        + _columns("first_seen last_seen", sa.Double),
        sqlite_with_rowid=False,
    )
