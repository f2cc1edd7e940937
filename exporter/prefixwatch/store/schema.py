"""The store's tables. A change here needs a migration, and a test holds the two together.

A column's `merge` says what happens when a row is written again. `written` is what retention goes by.
"""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text

from prefixwatch.model.dimensions import Series
from prefixwatch.model.observation import OUTCOMES
from prefixwatch.model.tally import Tally

REVISION = "0001"
# The oldest revision whose code can still use this schema, which lets services upgrade one by one.
USABLE_FROM = "0001"

FINDING_COUNTS = (*OUTCOMES, "conversations", "blocks", "lost_tokens", "at_risk_tokens", "cache_write_tokens")

# On SQLite only a column of exactly this type is the table's own key, and needs no second index.
_KEY = BigInteger().with_variant(Integer, "sqlite")

metadata = MetaData()


def _column(name: str, kind: Any, merge: str = "") -> Column[Any]:
    return Column(name, kind, nullable=False, info={"merge": merge})


def _key(name: str, kind: Any = _KEY) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _table(name: str, *items: Any, **options: Any) -> Table:
    return Table(name, metadata, *items, _column("written", BigInteger, "replace"), **options)


def _rollup(name: str, keys: list[Column[Any]], counts: tuple[str, ...]) -> Table:
    series = [_key(label, Text) for label in Series._fields]
    sums = [_column(count, BigInteger, "add") for count in counts]
    return _table(name, _key("hour"), *series, *keys, *sums, sqlite_with_rowid=False)


facts = Table("facts", metadata, _key("name", Text), _column("value", Text))
ledger = _table("ledger", _key("key"), _column("value", LargeBinary))
marks = _table("marks", _key("key"), _column("claimant", BigInteger))
receipts = _table("receipts", _key("key"), _column("claimant", BigInteger))
texts = _table("texts", _key("key"), _column("value", LargeBinary))
requests = _table(
    "requests",
    Column("id", _KEY, primary_key=True),
    _column("time", Double),
    _column("conversation", BigInteger),
    Column("response_id", Text),
    Column("request_id", Text),
    Column("trace_id", Text),
    _column("detail", LargeBinary),
    Index("requests_conversation", "conversation"),
    Index("requests_response_id", "response_id"),
    Index("requests_request_id", "request_id"),
    Index("requests_trace_id", "trace_id"),
)
breaks = _table(
    "breaks",
    _key("id"),
    _column("time", Double),
    *[_column(label, Text) for label in Series._fields],
    _column("finding", BigInteger),
    _column("recovery", Text),
    _column("detail", Text),
    Index("breaks_time", "time"),
    Index("breaks_finding", "finding", "time"),
)
findings = _table(
    "findings",
    _key("id"),
    _column("integration", Text),
    _column("cause", Text),
    _column("place", Text),
    _column("across_releases", Boolean),
    _column("first_seen", Double, "min"),
    _column("last_seen", Double, "max"),
    _column("example", Text, "replace"),
)
hourly = _rollup("hourly", [], Tally.__struct_fields__)
hourly_entries = _rollup("hourly_entries", [_key("transformation", Text), _key("reason", Text)], ("entries",))
hourly_findings = _rollup("hourly_findings", [_key("finding")], FINDING_COUNTS)
# How many conversations broke at each turn; under finding 0, how many were judged at it.
turns = _table(
    "turns",
    _key("integration", Text),
    _key("finding"),
    _key("release", Text),
    _key("turn"),
    _column("conversations", BigInteger, "add"),
    _column("begun_in_release", BigInteger, "add"),
    _column("first_seen", Double, "min"),
    _column("last_seen", Double, "max"),
    sqlite_with_rowid=False,
)
