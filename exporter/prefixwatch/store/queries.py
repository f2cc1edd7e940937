"""Every question that the CLI and the app ask of a store. Rates and trends come from rollups, never from requests."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from sqlalchemy import BigInteger, ColumnElement, Executable, Table, cast, func, literal_column, select

from prefixwatch.errors import StoreError
from prefixwatch.model.causes import Cause
from prefixwatch.model.dimensions import Series
from prefixwatch.model.observation import OUTCOMES, Break, public_id
from prefixwatch.model.tally import HOUR, Tally, hour_of
from prefixwatch.prefix.keys import named_conversation_0001 as conversation_key
from prefixwatch.store import bulk, schema
from prefixwatch.store.database import Database, fact
from prefixwatch.store.location import Location
from prefixwatch.store.request_detail import RequestDetail
from prefixwatch.text import label

Counts = dict[str, int]

_BREAK = msgspec.json.Decoder(Break)
_ID = re.compile(r"[0-7][0-9a-f]{15}")


class Filter(Struct, frozen=True, kw_only=True):
    """Times are widened to whole hours, the grain of the rollups. An empty tuple allows any value."""

    since: float | None = None
    until: float | None = None
    model: tuple[str, ...] = ()
    account: tuple[str, ...] = ()
    integration: tuple[str, ...] = ()
    release: tuple[str, ...] = ()


class FindingRow(NamedTuple):
    id: str
    integration: str
    cause: Cause
    place: str
    across_releases: bool
    first_seen: float
    last_seen: float
    example: Break


class TurnRow(NamedTuple):
    integration: str
    finding: str
    """Empty for the row that counts all judged conversations."""
    release: str
    turn: int
    conversations: int
    begun_in_release: int
    first_seen: float
    last_seen: float


class StoredRequest(NamedTuple):
    time: float
    response_id: str
    request_id: str
    trace_id: str
    detail: RequestDetail


class NoStoreError(StoreError):
    """Nothing has been stored yet."""


class Queries:
    def __init__(self, database: Database) -> None:
        self.database = database

    @classmethod
    def open(cls, store: str) -> "Queries":
        """Read-only. It needs no key."""
        location = Location(store)
        database = Database.at(location, read_only=True)
        with database.errors():
            if location.path and not (location.path.exists() and location.path.stat().st_size):
                raise NoStoreError(f"There is no store at {location} yet.")
        with database.connect() as connection:
            database.require_usable(connection)
        return cls(database)

    @property
    def is_simulated(self) -> bool:
        with self.database.connect() as connection:
            return fact(connection, "simulated") is not None

    def span(self) -> tuple[int, int] | None:
        """From the start of the first hour with traffic to the end of the last."""
        hour = schema.hourly.c.hour
        ((first, last),) = self._all(select(*[select(end(hour)).scalar_subquery() for end in (func.min, func.max)]))
        return None if first is None else (first, last + HOUR)

    def series(self, where: Filter) -> list[Series]:
        labels = [schema.hourly.c[name] for name in Series._fields]
        return [Series(*row) for row in self._all(select(*labels).where(*_conditions(schema.hourly, where)).distinct())]

    def tallies(self, where: Filter) -> dict[Series, Tally]:
        rows = self._sums(schema.hourly, where, Series._fields, Tally.__struct_fields__)
        return {Series(*row[:4]): Tally(*row[4:]) for row in rows}

    def over_time(self, where: Filter, by: str, step: int, fields: Sequence[str]) -> list[tuple[int, str, Counts]]:
        """Fields of `Tally` for each period of `step` seconds, and each value of the label `by`, that had traffic."""
        rows = self._sums(schema.hourly, where, (_period(schema.hourly, step), by), fields)
        return [(start, name, dict(zip(fields, sums, strict=True))) for start, name, *sums in rows]

    def entries(self, where: Filter) -> list[tuple[str, str, int]]:
        """The count of each type and reason."""
        rows = self._sums(schema.hourly_entries, where, ("transformation", "reason"), ("entries",))
        return sorted(((kind, reason, count) for kind, reason, count in rows), key=lambda row: -row[2])

    def finding_counts(self, where: Filter, ids: Sequence[str] | None = None) -> list[tuple[str, Series, Counts]]:
        fields = schema.FINDING_COUNTS
        rows = self._sums(schema.hourly_findings, where, ("finding", *Series._fields), fields, ids)
        return [(public_id(row[0]), Series(*row[1:5]), dict(zip(fields, row[5:], strict=True))) for row in rows]

    def finding_trends(self, where: Filter, step: int, ids: Sequence[str]) -> list[tuple[str, int, Counts]]:
        """For each finding and period, the breaks by outcome."""
        table = schema.hourly_findings
        rows = self._sums(table, where, ("finding", _period(table, step)), OUTCOMES, ids)
        return [(public_id(key), start, dict(zip(OUTCOMES, sums, strict=True))) for key, start, *sums in rows]

    def findings(self, ids: Iterable[str]) -> list[FindingRow]:
        table = schema.findings
        columns = [table.c[name] for name in FindingRow._fields]
        return [
            FindingRow._make((public_id(row[0]), *row[1:-1], _BREAK.decode(row[-1])))
            for chunk in bulk.chunks([_key(each) for each in ids], 10_000)
            for row in self._all(select(*columns).where(table.c.id.in_(chunk)))
        ]

    def turns(self, integrations: Iterable[str]) -> list[TurnRow]:
        """Over all time, since whether a fix held doesn't depend on the range in view."""
        table = schema.turns
        columns = [table.c[name] for name in TurnRow._fields]
        return [
            TurnRow(row[0], public_id(row[1]) if row[1] else "", *row[2:])
            for chunk in bulk.chunks(set(integrations), 10_000)
            for row in self._all(select(*columns).where(table.c.integration.in_(chunk)))
        ]

    def breaks(self, where: Filter, limit: int | None, finding: str = "") -> list[Break]:
        """The latest, oldest first."""
        table = schema.breaks
        further = select(schema.break_findings.c.id).where(schema.break_findings.c.finding == _key(finding))
        only = [(table.c.finding == _key(finding)) | table.c.id.in_(further) if finding else table.c.kind == "edit"]
        if limit:
            only.append(table.c.time >= self._hour_reaching(where, limit, finding))
        return self._breaks([*_conditions(table, where), *only], limit)

    def conversation(self, conversation: str, limit: int) -> tuple[list[StoredRequest], dict[int, Break]]:
        """Its latest requests, oldest first, and their breaks by id."""
        table = schema.requests
        query = select(*[table.c[name] for name in StoredRequest._fields]).where(
            table.c.conversation == _key(conversation)
        )
        rows = self._all(query.order_by(table.c.id.desc()).limit(limit))
        requests = [
            StoredRequest(time, response or "", request or "", trace or "", RequestDetail.unpack(detail))
            for time, response, request, trace, detail in reversed(rows)
        ]
        requests.sort(key=lambda request: request.time)
        ids = [request.detail.break_id for request in requests if request.detail.break_id]
        return requests, {int(each.id, 16): each for each in self._breaks([schema.breaks.c.id.in_(ids)], None)}

    def find_conversations(self, text: str) -> list[str]:
        """By a conversation's id or name, or a request, response or trace id."""
        table, text = schema.requests, label(text.strip())
        conditions = [table.c.conversation == key for key in (_key(text), conversation_key(text))]
        conditions += [table.c[name] == text for name in ("name", "response_id", "request_id", "trace_id")]
        queries = (select(table.c.conversation).where(each).distinct().limit(50) for each in conditions)
        return [public_id(key) for key in dict.fromkeys(row[0] for query in queries for row in self._all(query)) if key]

    def text(self, digest: str) -> str | None:
        """A block's text, where content capture has kept it."""
        rows = self._all(select(schema.texts.c.value).where(schema.texts.c.key == _key(digest)))
        return rows[0][0].decode() if rows else None

    def _hour_reaching(self, where: Filter, limit: int, finding: str) -> int:
        """The latest hour since which there are `limit` breaks, or all there are: a rare label then costs no scan."""
        hour, found = 2**40, 0
        rows = self._sums(schema.hourly_findings, where, ("hour",), OUTCOMES, [finding] if finding else None)
        for hour, *outcomes in sorted(rows, reverse=True):  # noqa: B007
            if (found := found + sum(outcomes)) >= limit:
                break
        return hour

    def _breaks(self, conditions: list[ColumnElement[bool]], limit: int | None) -> list[Break]:
        table = schema.breaks
        query = select(table.c.detail, table.c.recovery).where(*conditions).order_by(table.c.time.desc()).limit(limit)
        breaks = [msgspec.structs.replace(_BREAK.decode(detail), recovery=how) for detail, how in self._all(query)]
        return sorted(breaks, key=lambda each: (each.time, each.file, each.request or 0))

    def _sums(
        self,
        table: Table,
        where: Filter,
        groups: Sequence[str | ColumnElement[Any]],
        fields: Sequence[str],
        findings: Sequence[str] | None = None,
    ) -> Sequence[Any]:
        keys = [table.c[group] if isinstance(group, str) else group for group in groups]
        only = [] if findings is None else [table.c.finding.in_([_key(each) for each in findings])]
        sums = [cast(func.sum(table.c[field]), BigInteger) for field in fields]
        return self._all(select(*keys, *sums).where(*_conditions(table, where), *only).group_by(*keys))

    def _all(self, query: Executable) -> Sequence[Any]:
        with self.database.connect() as connection:
            return connection.execute(query).all()


def _key(public: str) -> int:
    """An id that isn't one of ours matches nothing."""
    return int(public, 16) if _ID.fullmatch(public) else -1


def _period(table: Table, step: int) -> ColumnElement[int]:
    return table.c.hour - table.c.hour % literal_column(f"{step:d}")


def _conditions(table: Table, where: Filter) -> list[ColumnElement[bool]]:
    time = table.c.hour if "hour" in table.c else table.c.time
    conditions: list[ColumnElement[bool]] = []
    if where.since is not None:
        conditions.append(time >= hour_of(where.since))
    if where.until is not None:
        conditions.append(time < -(-int(where.until) // HOUR) * HOUR)
    for name in Series._fields:
        if values := getattr(where, name):
            conditions.append(table.c[name].in_([label(value) for value in values]))
    return conditions
