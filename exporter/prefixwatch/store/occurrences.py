"""Reads the breaks and other occurrences that a filter leaves: the latest of all, or of each finding."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product

from msgspec.structs import replace
from sqlalchemy import ColumnElement, FromClause, select, true

from prefixwatch.model.causes import Kind
from prefixwatch.model.occurrence import OUTCOMES, Occurrence, public_id
from prefixwatch.model.tally import HOUR
from prefixwatch.store import bulk, occurrence_detail, schema
from prefixwatch.store.database import Database
from prefixwatch.store.filters import Filter, label_conditions
from prefixwatch.store.queries import Queries, key_of

_MAX_LISTED_KEYS = 10_000


def breaks_in(queries: Queries, where: Filter, limit: int | None, finding: str = "") -> list[Occurrence]:
    return occurrences_in(queries, where, limit, finding, "edit")


def occurrences_in(
    queries: Queries, where: Filter, limit: int | None, finding: str = "", kind: Kind | None = None
) -> list[Occurrence]:
    """The latest, oldest first. Every break is kept, and of the other kinds the first in each conversation."""
    table, further, where = schema.breaks, schema.break_findings, queries.bounds(where)
    # A rare label would otherwise make the search for the latest few read every row.
    since = max(where.since or 0, _hour_reaching(queries, where, limit, finding, kind))
    only = [*_in_view(table, replace(where, since=since)), *([table.c.kind == kind] if kind else [])]
    query = occurrence_detail.added_to(select()).where(*only).order_by(table.c.time.desc()).limit(limit)
    selects = [query]
    if finding:
        as_further = query.join(further, further.c.id == table.c.id).where(further.c.finding == key_of(finding))
        selects = [
            query.where(table.c.finding == key_of(finding)),
            as_further.order_by(None).order_by(further.c.time.desc()),
        ]
    with queries.database.connect() as connection:
        found = [occurrence_detail.unpack(*row) for each in selects for row in connection.execute(each)]
    return sorted(found, key=lambda each: (each.time, each.file, each.request or 0))[-(limit or 0) :]


def broken_conversations(database: Database, where: Filter) -> Iterator[tuple[str, str, str, tuple[str, ...]]]:
    """Each break's integration, release, conversation and findings. A month's whole breaks would fill the memory."""
    table, further = schema.breaks, schema.break_findings
    in_view = [table.c.kind == "edit", *_in_view(table, where)]
    columns = table.c["id", "integration", "release", "finding", "detail", "pattern"]
    others: defaultdict[int, list[str]] = defaultdict(list)
    with database.connect() as connection:
        query = select(further.c.id, further.c.finding).where(further.c.time >= (where.since or 0))
        for key, finding in connection.execute(query):
            others[key].append(public_id(finding))
        for key, integration, release, finding, *detail in connection.execute(select(*columns).where(*in_view)):
            findings = (public_id(finding), *others.get(key, ()))
            yield integration, release, occurrence_detail.conversation_of(*detail), findings


def _in_view(breaks: FromClause, where: Filter) -> list[ColumnElement[bool]]:
    until = [] if where.until is None else [breaks.c.time < where.until]
    return [*label_conditions(breaks, where), breaks.c.time >= (where.since or 0), *until]


def _hour_reaching(queries: Queries, where: Filter, limit: int | None, finding: str, kind: Kind | None) -> int:
    """The latest hour since which there are `limit` breaks, or all that there are. 0 where that wouldn't help."""
    if not (limit and where.labels and kind == "edit") or finding:
        return 0
    start = found = 0
    for period in reversed(queries.periods(where, HOUR, fields=OUTCOMES)):
        if found < limit and (period.tally.breaks or not start):
            start, found = period.start, found + period.tally.breaks
    return start


def latest_examples(database: Database, where: Filter, ids: Iterable[str]) -> dict[str, Occurrence]:
    """By finding. A break is preferred to a latent edit, and a first edit to a further one. Some may have none."""
    findings, shown, further = schema.findings, schema.breaks, schema.break_findings
    breaks = schema.breaks.alias()
    candidates = select(breaks.c.id).where(*_in_view(breaks, where)).correlate(findings).limit(1)
    as_first = candidates.where(breaks.c.finding == findings.c.id).order_by(breaks.c.time.desc())
    as_further = candidates.where(further.c.id == breaks.c.id, further.c.finding == findings.c.id)
    ways = (as_first, as_further.order_by(further.c.time.desc()))
    wanted, found = set(map(key_of, ids)), {}
    for of_kind, way in product((breaks.c.kind == findings.c.kind, true()), ways):
        latest = select(findings.c.id).join_from(findings, shown, shown.c.id == way.where(of_kind).scalar_subquery())
        query = occurrence_detail.added_to(latest)
        for chunk in bulk.chunks(list(wanted), _MAX_LISTED_KEYS):
            with database.connect() as connection:
                for key, *row in connection.execute(query.where(findings.c.id.in_(chunk))):
                    found[public_id(key)] = occurrence_detail.unpack(*row)
                    wanted.remove(key)
    return found
