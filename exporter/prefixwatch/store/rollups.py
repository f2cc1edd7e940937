"""Adds up rollups over a range: by the hour where it can, and by the minute at its ends."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import ceil
from operator import add
from typing import Any, NamedTuple, get_args

from sqlalchemy import BigInteger, ColumnElement, Connection, Table, cast, func, literal_column, select, union_all

from prefixwatch.model.observation import VERDICTS
from prefixwatch.model.occurrence import OUTCOMES
from prefixwatch.model.tally import HOUR, MINUTE, ConversationCount, hour_of, minute_of
from prefixwatch.store import schema
from prefixwatch.store.filters import Filter, label_conditions

_END_OF_TIME = 2**28 * HOUR

Sums = dict[tuple[Any, ...], Sequence[int]]


class Rollup(NamedTuple):
    hourly: Table
    minutely: Table
    events: Sequence[str]
    """Every write adds to one of these columns, so they show whether an hour's minutes are complete."""

    def table(self, grain: int) -> tuple[Table, ColumnElement[int]]:
        return (self.hourly, self.hourly.c.hour) if grain == HOUR else (self.minutely, self.minutely.c.minute)


TALLIES = Rollup(schema.hourly, schema.minutely, (*VERDICTS, *get_args(ConversationCount)))
ENTRIES = Rollup(schema.hourly_entries, schema.minutely_entries, ("entries",))
FINDINGS = Rollup(schema.hourly_findings, schema.minutely_findings, (*OUTCOMES, "other_occurrences"))


class Subrange(NamedTuple):
    """Part of a range, which is read from the rollups of one grain."""

    start: int
    end: int
    grain: int


def subranges(connection: Connection, where: Filter, *, all_by_minute: bool = False) -> list[Subrange]:
    """They cover the range in order. An end is widened to its minute, or to its hour if that lacks its minutes."""
    start = minute_of(where.since or 0)
    end = _END_OF_TIME if where.until is None else _round_up(where.until, MINUTE)
    if all_by_minute:
        fine = {(hour_of(start), _round_up(end, HOUR))}
    else:
        fine = {(hour_of(edge), hour_of(edge) + HOUR) for edge in (start, end) if edge % HOUR}
    coarse = {hour for first, last in fine for hour in _hours_lacking_minutes(connection, where, first, last)}
    start = hour_of(start) if hour_of(start) in coarse else start
    end = _round_up(end, HOUR) if hour_of(end) in coarse else end

    edges = {start, end, *[edge for pair in fine for edge in pair], *coarse, *[hour + HOUR for hour in coarse]}
    found: list[Subrange] = []
    for first, last in pairwise(sorted(edge for edge in edges if start <= edge <= end)):
        grain = MINUTE if first not in coarse and any(a <= first < b for a, b in fine) else HOUR
        if found and found[-1].grain == grain:
            first = found.pop().start
        found.append(Subrange(first, last, grain))
    return found


def sums(
    connection: Connection,
    rollup: Rollup,
    where: Filter,
    groups: Sequence[str],
    fields: Sequence[str],
    findings: Sequence[int] | None = None,
) -> Sums:
    """The sum of each field, by the values of `groups`."""
    totals: Sums = {}
    for subrange in subranges(connection, where):
        _add(totals, _rows(connection, rollup, where, subrange, 0, groups, fields, findings), len(groups))
    return totals


def sums_over_time(
    connection: Connection,
    rollup: Rollup,
    where: Filter,
    step: int,
    groups: Sequence[str],
    fields: Sequence[str],
    findings: Sequence[int] | None = None,
) -> Sums:
    """Like `sums`, and each key begins with the start and end of what was counted."""
    if step < MINUTE or step % MINUTE or (step % HOUR and HOUR % step):
        raise ValueError(f"A step is whole minutes that divide an hour, or whole hours, and not {step} seconds.")
    totals: Sums = {}
    parts = subranges(connection, where, all_by_minute=step < HOUR)
    for subrange in parts:
        length, first, last = max(step, subrange.grain), parts[0].start, parts[-1].end
        rows = _rows(connection, rollup, where, subrange, length, groups, fields, findings)
        bounded = ((max(row[0], first), min(row[0] + length, last), *row[1:]) for row in rows)
        _add(totals, bounded, 2 + len(groups))
    return totals


def _rows(
    connection: Connection,
    rollup: Rollup,
    where: Filter,
    subrange: Subrange,
    step: int,
    groups: Sequence[str],
    fields: Sequence[str],
    findings: Sequence[int] | None,
) -> Sequence[Any]:
    """With a step, each row begins with the start of its period."""
    table, time = rollup.table(subrange.grain)
    keys = [time if step == subrange.grain else _round_down(time, step)] if step else []
    keys += [table.c[name] for name in groups]
    query = select(*keys, *[cast(func.sum(table.c[name]), BigInteger) for name in fields])
    query = query.where(time >= subrange.start, time < subrange.end, *label_conditions(table, where))
    if findings is not None:
        query = query.where(table.c.finding.in_(findings))
    return connection.execute(query.group_by(*keys) if fields else query.distinct()).all()


def _add(totals: Sums, rows: Iterable[Any], key_length: int) -> None:
    for row in rows:
        key, counts = row[:key_length], row[key_length:]
        totals[key] = tuple(map(add, totals[key], counts)) if key in totals else counts


def _hours_lacking_minutes(connection: Connection, where: Filter, start: int, end: int) -> Sequence[int]:
    """Minutes age out first, and schema 0001 wrote none. One statement compares the two, so no write falls between."""
    parts = []
    for rollup in (TALLIES, ENTRIES, FINDINGS):
        for grain, sign in ((HOUR, 1), (MINUTE, -1)):
            table, time = rollup.table(grain)
            hour, events = _round_down(time, HOUR), literal_column("+".join(rollup.events), BigInteger)
            part = select(hour.label("hour"), (func.sum(events) * sign).label("events"))
            part = part.group_by(time)  # Rows are stored in this order. Grouping by the hour would sort them.
            parts.append(part.where(time >= start, time < end, *label_conditions(table, where)))
    both = union_all(*parts).subquery()
    return connection.scalars(select(both.c.hour).group_by(both.c.hour).having(func.sum(both.c.events) != 0)).all()


def _round_down(time: ColumnElement[int], step: int) -> ColumnElement[int]:
    # With a bound parameter, PostgreSQL wouldn't see that SELECT and GROUP BY name the same expression.
    return time - time % literal_column(f"{step:d}")


def _round_up(time: float, step: int) -> int:
    return ceil(time / step) * step
