"""The store's tables. A release that changes them needs a new `REVISION`, and `migrations` adds what is new.

A column's `merge` says what happens when a row is written again. `written` is what retention goes by.
"""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text, text

from prefixwatch.model.dimensions import DIMENSIONS
from prefixwatch.model.tally import FindingTally, Tally

REVISION = "0003"
# The oldest revision whose code can still write to this schema, which lets services upgrade one by one.
USABLE_FROM = "0002"

# Requests are indexed in groups of consecutive rows.
GROUP_ROWS = 1024
FINDING_COUNTS = FindingTally.__struct_fields__

# On SQLite only a column of exactly this type is the table's own key, and needs no second index.
_KEY = BigInteger().with_variant(Integer, "sqlite")

metadata = MetaData()


def _column(name: str, kind: Any, merge: str = "", default: str | None = None) -> Column[Any]:
    """A column that an older revision's code doesn't write needs a default."""
    return Column(name, kind, nullable=False, server_default=default, info={"merge": merge})


def _key(name: str, kind: Any = _KEY) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _table(name: str, *items: Any, **options: Any) -> Table:
    return Table(name, metadata, *items, _column("written", BigInteger, "max"), **options)


def _index_by_group(column: str) -> Index:
    """These ids are random, so in a plain index each would dirty a page of its own. A search tries every group."""
    present = text(f"{column} IS NOT NULL")
    return Index(
        f"requests_{column}", text(f"(id / {GROUP_ROWS})"), column, sqlite_where=present, postgresql_where=present
    )


def _rollups(period: str, prefix: str) -> tuple[Table, Table, Table]:
    """Tallies, transformations and findings, by series and by the start of an hour or a minute."""

    def rollup(suffix: str, keys: list[Column[Any]], counts: tuple[str, ...]) -> Table:
        series = [_key(name, Text) for name in DIMENSIONS]
        sums = [_column(count, BigInteger, "add", "0") for count in counts]
        return _table(prefix + suffix, _key(period), *series, *keys, *sums, sqlite_with_rowid=False)

    return (
        rollup("", [], Tally.__struct_fields__),
        rollup("_entries", [_key("transformation", Text), _key("reason", Text)], ("entries",)),
        rollup("_findings", [_key("finding")], FINDING_COUNTS),
    )


facts = Table("facts", metadata, _key("name", Text), _column("value", Text))
ledger = _table("ledger", _key("key"), _column("value", LargeBinary))
marks = _table("marks", _key("key"), _column("claimant", BigInteger))
receipts = _table("receipts", _key("key"), _column("claimant", BigInteger))
texts = _table("texts", _key("key"), _column("value", LargeBinary))
patterns = _table("patterns", _key("key"), _column("value", Text))
requests = _table(
    "requests",
    Column("id", _KEY, primary_key=True),
    _column("time", Double),
    _column("conversation", BigInteger),
    Column("response_id", Text),
    Column("request_id", Text),
    Column("trace_id", Text),
    _column("detail", LargeBinary),
    Column("name", Text),
    _column("pattern", BigInteger, default="0"),
    Index("requests_name", "name", sqlite_where=text("name IS NOT NULL"), postgresql_where=text("name IS NOT NULL")),
    Index("requests_conversation", "conversation"),
    *[_index_by_group(name) for name in ("response_id", "request_id", "trace_id")],
)
# Further ids of the few requests that have any, by their digest. A request is known by its conversation and time.
request_aliases = _table("request_aliases", _key("key"), _column("conversation", BigInteger), _column("time", Double))
# Breaks, and the first occurrence in each conversation of the other kinds. `finding` is that of the first edit.
breaks = _table(
    "breaks",
    _key("id"),
    _column("time", Double),
    *[_column(name, Text) for name in DIMENSIONS],
    _column("finding", BigInteger),
    _column("recovery", Text),
    _column("detail", Text),
    _column("kind", Text, default="edit"),
    _column("pattern", BigInteger, default="0"),
    Index("breaks_time", "time"),
    Index("breaks_finding", "finding", "time"),
)
# The further findings of a row of `breaks` that has several.
break_findings = _table("break_findings", _key("id"), _key("finding"), _column("time", Double))
Index("break_findings_finding", break_findings.c.finding, break_findings.c.time)
findings = _table(
    "findings",
    _key("id"),
    _column("integration", Text),
    _column("cause", Text, "example"),
    _column("place", Text),
    _column("across_releases", Boolean),
    _column("first_seen", Double, "min"),
    _column("last_seen", Double, "max"),
    _column("example", Text, "example"),
    _column("kind", Text, "example", "edit"),
    # A break outranks a latent edit of the same finding, and `thinking_stripped` outranks `empty_blocks_skipped`.
    _column("precedence", Integer, "max", "1"),
)
finding_locations = _table(
    "finding_locations",
    _key("finding"),
    _key("location", Text),
    _column("occurrences", BigInteger, "add"),
    sqlite_with_rowid=False,
)
# It has no `written`, so retention leaves it alone.
ignored = Table(
    "ignored",
    metadata,
    _key("finding"),
    _column("reason", Text, "replace"),
    _column("since", Double, "replace"),
    Column("until", Double, info={"merge": "replace"}),
    _column("author", Text, "replace"),
)
hourly, hourly_entries, hourly_findings = _rollups("hour", "hourly")
minutely, minutely_entries, minutely_findings = _rollups("minute", "minutely")
# How many conversations first showed a finding at each turn. Under finding 0, how many requests reached that turn.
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
