"""What the CLI and the app ask of a store. Rates and trends come from rollups, never from requests."""

import re
import time
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Executable, Table, func, select

from prefixwatch.errors import PrefixwatchError, StoreError
from prefixwatch.model.causes import Cause, Kind
from prefixwatch.model.dimensions import DIMENSIONS, Series
from prefixwatch.model.occurrence import OUTCOMES, Occurrence, public_id
from prefixwatch.model.tally import HOUR, MINUTE, FindingTally, Tally
from prefixwatch.prefix.keys import named_conversation_0001 as conversation_key
from prefixwatch.store import bulk, rollups, schema
from prefixwatch.store.database import Database, fact
from prefixwatch.store.filters import Filter as Filter
from prefixwatch.store.filters import label_conditions
from prefixwatch.store.location import Location
from prefixwatch.store.request_detail import RequestDetail
from prefixwatch.text import label

T = TypeVar("T")

_OCCURRENCE = msgspec.json.Decoder(Occurrence)
_ID = re.compile(r"[0-7][0-9a-f]{15}")
_MAX_LISTED_KEYS = 10_000


class Period(Struct, Generic[T], gc=False):
    start: int
    end: int
    """With `start`, what was really counted: less than a step at a range's ends, an hour where there are no minutes."""
    labels: tuple[str, ...]
    tally: T


class FindingRow(Struct, gc=False):
    id: str
    integration: str
    cause: Cause
    place: str
    across_releases: bool
    first_seen: float
    last_seen: float
    example: Occurrence


class TurnRow(Struct, gc=False):
    release: str
    turn: int
    conversations: int
    begun_in_release: int
    first_seen: float
    last_seen: float


class Ignored(Struct, frozen=True, gc=False):
    reason: str
    since: float
    until: float | None
    author: str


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
        """From the first traffic to the end of the last: to the minute where minutes are kept, else to the hour."""
        hour = schema.hourly.c.hour
        (hours,) = self._all(select(*[select(end(hour)).scalar_subquery() for end in (func.min, func.max)]))
        if hours[0] is None:
            return None
        ends = [self.periods(Filter(since=each, until=each + HOUR), MINUTE, fields=()) for each in set(hours)]
        periods = [period for end in ends for period in end]
        return min(each.start for each in periods), max(each.end for each in periods)

    def latest(self, where: Filter) -> int | None:
        """The end of the last minute with traffic under these labels, or of its hour, whatever the range."""
        hourly = schema.hourly
        hours = self._all(
            select(hourly.c.hour).where(*label_conditions(hourly, where)).order_by(hourly.c.hour.desc()).limit(1)
        )
        if not hours:
            return None
        return self.periods(replace(where, since=hours[0].hour, until=None), MINUTE, fields=())[-1].end

    def bounds(self, where: Filter) -> Filter:
        """The range that is really counted: whole minutes, or whole hours where no minutes are kept."""
        with self.database.connect() as connection:
            parts = rollups.stretches(connection, where)
        if not parts:
            return where
        since, until = parts[0].start, parts[-1].end
        return replace(where, since=None if where.since is None else since, until=where.until and until)

    def series(self, where: Filter) -> list[Series]:
        return [Series(*key) for key in self._sums(rollups.TALLIES, where, DIMENSIONS, ())]

    def tallies(self, where: Filter) -> dict[Series, Tally]:
        sums = self._sums(rollups.TALLIES, where, DIMENSIONS, Tally.__struct_fields__)
        return {Series(*key): Tally(*counts) for key, counts in sums.items()}

    def periods(
        self, where: Filter, step: int, by: Sequence[str] = (), fields: Sequence[str] = Tally.__struct_fields__
    ) -> list[Period[Tally]]:
        """For each step with traffic, and each value of the dimensions `by`. Fields not asked for are zero."""
        with self.database.connect() as connection:
            sums = rollups.sums_over_time(connection, rollups.TALLIES, where, step, by, fields)
        return [
            Period(key[0], key[1], key[2:], Tally(**dict(zip(fields, counts, strict=True))))
            for key, counts in sorted(sums.items())
        ]

    def entries(self, where: Filter) -> list[tuple[str, str, int]]:
        """The count of each type and reason, the commonest first."""
        sums = self._sums(rollups.ENTRIES, where, ("transformation", "reason"), ("entries",))
        return sorted(((kind, reason, count) for (kind, reason), (count,) in sums.items()), key=lambda row: -row[2])

    def finding_tallies(self, where: Filter, ids: Iterable[str] | None = None) -> dict[str, dict[Series, FindingTally]]:
        sums = self._sums(rollups.FINDINGS, where, ("finding", *DIMENSIONS), schema.FINDING_COUNTS, ids)
        tallies: dict[str, dict[Series, FindingTally]] = {}
        for (finding, *series), counts in sums.items():
            tallies.setdefault(public_id(finding), {})[Series(*series)] = FindingTally(*counts)
        return tallies

    def finding_periods(self, where: Filter, step: int, ids: Iterable[str]) -> list[Period[FindingTally]]:
        """Each has one label, its finding's id."""
        with self.database.connect() as connection:
            sums = rollups.sums_over_time(
                connection, rollups.FINDINGS, where, step, ("finding",), schema.FINDING_COUNTS, _keys(ids)
            )
        return [
            Period(start, end, (public_id(finding),), FindingTally(*counts))
            for (start, end, finding), counts in sorted(sums.items())
        ]

    def findings(self, ids: Collection[str]) -> list[FindingRow]:
        rows = self._rows_of(schema.findings, "id", _keys(ids), FindingRow.__struct_fields__[1:-1], "example")
        return [FindingRow(public_id(key), *fields, _OCCURRENCE.decode(example)) for key, *fields, example in rows]  # type: ignore[call-arg]

    def require_finding(self, finding: str) -> None:
        if not self.findings([finding]):
            raise PrefixwatchError(
                f"There is no finding {finding!r} in {self.database.name}. `prefixwatch report` prints their ids."
            )

    def locations(self, ids: Collection[str]) -> dict[str, dict[str, int]]:
        """How often each finding occurred in each place, over all time."""
        found: dict[str, dict[str, int]] = {}
        for key, place, count in self._rows_of(
            schema.finding_locations, "finding", _keys(ids), ("location", "occurrences")
        ):
            found.setdefault(public_id(key), {})[place] = count
        return found

    def turns(self, ids: Collection[str]) -> dict[str, list[TurnRow]]:
        """For each finding, the conversations that first showed it at each turn, over all time."""
        found: dict[str, list[TurnRow]] = {}
        for key, *fields in self._rows_of(schema.turns, "finding", _keys(ids), TurnRow.__struct_fields__):
            found.setdefault(public_id(key), []).append(TurnRow(*fields))
        return found

    def turns_reached(self) -> dict[str, list[TurnRow]]:
        """For each integration, the requests that reached each turn, over all time."""
        found: dict[str, list[TurnRow]] = {}
        for _, name, *fields in self._rows_of(
            schema.turns, "finding", [0], ("integration", *TurnRow.__struct_fields__)
        ):
            found.setdefault(name, []).append(TurnRow(*fields))
        return found

    def ignored(self) -> dict[str, Ignored]:
        """By finding. One whose date has passed is left out."""
        table = schema.ignored
        query = select(table.c.finding, *[table.c[name] for name in Ignored.__struct_fields__])
        rows = self._all(query.where(table.c.until.is_(None) | (table.c.until > time.time())))
        return {public_id(key): Ignored(*fields) for key, *fields in rows}

    def breaks(self, where: Filter, limit: int | None, finding: str = "") -> list[Occurrence]:
        return self.occurrences(where, limit, finding, "edit")

    def occurrences(
        self, where: Filter, limit: int | None, finding: str = "", kind: Kind | None = None
    ) -> list[Occurrence]:
        """The latest, oldest first. Every break is kept, and of the other kinds the first in each conversation."""
        table, further, where = schema.breaks, schema.break_findings, self.bounds(where)
        only = [*label_conditions(table, where), *([table.c.kind == kind] if kind else [])]
        # A rare label would otherwise make the search for the latest few read every row.
        only.append(table.c.time >= max(where.since or 0, self._hour_reaching(where, limit, finding, kind)))
        if where.until is not None:
            only.append(table.c.time < where.until)
        query = select(table.c.detail, table.c.recovery).where(*only).order_by(table.c.time.desc()).limit(limit)
        queries = [query]
        if finding:
            as_further = query.join(further, further.c.id == table.c.id).where(further.c.finding == key_of(finding))
            queries = [
                query.where(table.c.finding == key_of(finding)),
                as_further.order_by(None).order_by(further.c.time.desc()),
            ]
        found = [decode_occurrence(*row) for each in queries for row in self._all(each)]
        return sorted(found, key=lambda each: (each.time, each.file, each.request or 0))[-(limit or 0) :]

    def over_time(self, where: Filter, by: str, step: int, fields: Sequence[str]) -> list[tuple[int, str, Any]]:
        periods = self.periods(where, step, [by], fields)
        return [(p.start - p.start % step, p.labels[0], {n: getattr(p.tally, n) for n in fields}) for p in periods]

    def finding_trends(self, where: Filter, step: int, ids: Sequence[str]) -> list[tuple[str, int, Any]]:
        periods = self.finding_periods(where, step, ids)
        return [(p.labels[0], p.start - p.start % step, {n: getattr(p.tally, n) for n in OUTCOMES}) for p in periods]

    def conversation(self, conversation: str, limit: int) -> tuple[list[StoredRequest], dict[int, Occurrence]]:
        """Its latest requests, oldest first, and their breaks by id."""
        table = schema.requests
        query = select(*[table.c[name] for name in StoredRequest._fields]).where(
            table.c.conversation == key_of(conversation)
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
        conditions = [table.c.conversation == key for key in (key_of(text), conversation_key(text))]
        conditions += [table.c[name] == text for name in ("name", "response_id", "request_id", "trace_id")]
        queries = (select(table.c.conversation).where(each).distinct().limit(50) for each in conditions)
        return [public_id(key) for key in dict.fromkeys(row[0] for query in queries for row in self._all(query)) if key]

    def text(self, digest: str) -> str | None:
        """A block's text, where content capture has kept it."""
        rows = self._all(select(schema.texts.c.value).where(schema.texts.c.key == key_of(digest)))
        return rows[0][0].decode() if rows else None

    def _breaks(self, conditions: list[ColumnElement[bool]], limit: int | None) -> list[Occurrence]:
        query = select(schema.breaks.c.detail, schema.breaks.c.recovery).where(*conditions)
        return [decode_occurrence(*row) for row in self._all(query)]

    def _hour_reaching(self, where: Filter, limit: int | None, finding: str, kind: Kind | None) -> int:
        """The latest hour since which there are `limit` breaks, or all that there are. 0 where that wouldn't help."""
        if not (limit and where.labels and kind == "edit") or finding:
            return 0
        start = found = 0
        for period in reversed(self.periods(where, HOUR, fields=OUTCOMES)):
            if found < limit and (period.tally.breaks or not start):
                start, found = period.start, found + period.tally.breaks
        return start

    def _rows_of(self, table: Table, key: str, keys: list[int], fields: Sequence[str], *more: str) -> list[Any]:
        query = select(*[table.c[name] for name in (key, *fields, *more)])
        chunks = bulk.chunks(keys, _MAX_LISTED_KEYS)
        return [row for chunk in chunks for row in self._all(query.where(table.c[key].in_(chunk)))]

    def _sums(
        self,
        rollup: rollups.Rollup,
        where: Filter,
        groups: Sequence[str],
        fields: Sequence[str],
        ids: Iterable[str] | None = None,
    ) -> rollups.Sums:
        with self.database.connect() as connection:
            return rollups.sums(connection, rollup, where, groups, fields, None if ids is None else _keys(ids))

    def _all(self, query: Executable) -> Sequence[Any]:
        with self.database.connect() as connection:
            return connection.execute(query).all()


def decode_occurrence(detail: str, recovery: str) -> Occurrence:
    """From those two columns of `breaks`."""
    return replace(_OCCURRENCE.decode(detail), recovery=recovery)


def key_of(public: str) -> int:
    """An id that isn't one of ours matches nothing."""
    public = public.strip().lower()
    return int(public, 16) if _ID.fullmatch(public) else -1


def _keys(ids: Iterable[str]) -> list[int]:
    return [key_of(each) for each in ids]
