"""What the CLI and the app ask of a store. Rates and trends come from rollups, never from requests."""

import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from itertools import starmap
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Column, Executable, func, select

from prefixwatch.errors import PrefixwatchError, StoreError
from prefixwatch.model.causes import Cause
from prefixwatch.model.dimensions import DIMENSIONS, Series
from prefixwatch.model.occurrence import Occurrence, public_id
from prefixwatch.model.tally import HOUR, MINUTE, FindingTally, Tally
from prefixwatch.store import bulk, rollups, schema
from prefixwatch.store.database import Database, fact
from prefixwatch.store.filters import Filter as Filter
from prefixwatch.store.filters import label_conditions
from prefixwatch.store.location import Location

T = TypeVar("T")

OCCURRENCE = msgspec.json.Decoder(Occurrence)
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
            database.require_usable(connection, database.revision(connection))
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
            parts = rollups.subranges(connection, where)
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
        tallies: defaultdict[int, dict[Series, FindingTally]] = defaultdict(dict)
        series_of = cache(Series._make)
        for key, counts in sums.items():
            tallies[key[0]][series_of(key[1:])] = FindingTally(*counts)
        return {public_id(key): each for key, each in tallies.items()}

    def finding_periods(
        self, where: Filter, step: int, ids: Iterable[str], fields: Sequence[str] = schema.FINDING_COUNTS
    ) -> list[Period[FindingTally]]:
        """Each has one label, its finding's id. Fields not asked for are zero."""
        sums: rollups.Sums = {}
        with self.database.connect() as connection:
            for keys in bulk.chunks(_keys(ids), _MAX_LISTED_KEYS):
                sums |= rollups.sums_over_time(connection, rollups.FINDINGS, where, step, ("finding",), fields, keys)
        return [
            Period(start, end, (public_id(finding),), FindingTally(**dict(zip(fields, counts, strict=True))))
            for (start, end, finding), counts in sorted(sums.items())
        ]

    def findings(self, ids: Collection[str]) -> list[FindingRow]:
        table = schema.findings
        rows = self._grouped(table.c.id, ids, FindingRow.__struct_fields__[1:])
        return [FindingRow(id, *row[:-1], example=OCCURRENCE.decode(row[-1])) for id, (row,) in rows.items()]  # type: ignore[misc]

    def recurring_edits(self) -> dict[str, str]:
        """The integration of each finding that has broken a conversation, but for those that a deploy made."""
        table = schema.findings
        rows = self._all(select(table.c.id, table.c.integration).filter_by(kind="edit", across_releases=False))
        return {public_id(key): integration for key, integration in rows}

    def require_finding(self, finding: str) -> None:
        if not self.findings([finding]):
            raise PrefixwatchError(
                f"There is no finding {finding!r} in {self.database.name}. `prefixwatch report` prints their ids."
            )

    def locations(self, ids: Collection[str]) -> dict[str, dict[str, int]]:
        """How often each finding occurred in each place, over all time."""
        rows = self._grouped(schema.finding_locations.c.finding, ids, ("location", "occurrences"))
        return {id: dict(each) for id, each in rows.items()}

    def turns(self, ids: Collection[str]) -> dict[str, list[TurnRow]]:
        """For each finding, the conversations that first showed it at each turn, over all time."""
        rows = self._grouped(schema.turns.c.finding, ids, TurnRow.__struct_fields__)
        return {id: list(starmap(TurnRow, each)) for id, each in rows.items()}

    def turns_reached(self) -> dict[str, list[TurnRow]]:
        """For each integration, the requests that reached each turn, over all time."""
        table = schema.turns
        query = select(table.c.integration, *table.c[TurnRow.__struct_fields__]).where(table.c.finding == 0)
        found: dict[str, list[TurnRow]] = {}
        for integration, *fields in self._all(query):
            found.setdefault(integration, []).append(TurnRow(*fields))
        return found

    def ignored(self) -> dict[str, Ignored]:
        """By finding. One whose date has passed is left out."""
        table = schema.ignored
        query = select(table.c.finding, *[table.c[name] for name in Ignored.__struct_fields__])
        rows = self._all(query.where(table.c.until.is_(None) | (table.c.until > time.time())))
        return {public_id(key): Ignored(*fields) for key, *fields in rows}

    def _grouped(self, finding: Column[int], ids: Iterable[str], fields: tuple[str, ...]) -> dict[str, list[Any]]:
        """Those fields of each of these findings' rows."""
        query = select(finding, *finding.table.c[fields])
        groups: defaultdict[int, list[Any]] = defaultdict(list)
        for chunk in bulk.chunks(_keys(ids), _MAX_LISTED_KEYS):
            for row in self._all(query.where(finding.in_(chunk))):
                groups[row[0]].append(row[1:])
        return {public_id(key): rows for key, rows in groups.items()}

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


def key_of(public: str) -> int:
    """An id that isn't one of ours matches nothing."""
    public = public.strip().lower()
    return int(public, 16) if _ID.fullmatch(public) else -1


def _keys(ids: Iterable[str]) -> list[int]:
    return [key_of(each) for each in ids]
