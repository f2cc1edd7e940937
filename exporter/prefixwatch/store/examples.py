"""Finds each finding's latest example among the traffic that a filter leaves."""

from collections.abc import Iterable
from itertools import product

from sqlalchemy import select, true

from prefixwatch.model.occurrence import Occurrence, public_id
from prefixwatch.store import bulk, schema
from prefixwatch.store.database import Database
from prefixwatch.store.filters import Filter, label_conditions
from prefixwatch.store.queries import key_of, occurrence_of

_MAX_LISTED_KEYS = 10_000


def latest_examples(database: Database, where: Filter, ids: Iterable[str]) -> dict[str, Occurrence]:
    """By finding. A break is preferred to a latent edit, and a first edit to a further one. Some may have none."""
    findings, shown, further = schema.findings, schema.breaks, schema.break_findings
    breaks = schema.breaks.alias()
    in_view = [*label_conditions(breaks, where), breaks.c.time >= (where.since or 0)]
    in_view += [] if where.until is None else [breaks.c.time < where.until]
    candidates = select(breaks.c.id).where(*in_view).correlate(findings).limit(1)
    as_first = candidates.where(breaks.c.finding == findings.c.id).order_by(breaks.c.time.desc())
    as_further = candidates.where(further.c.id == breaks.c.id, further.c.finding == findings.c.id)
    ways = (as_first, as_further.order_by(further.c.time.desc()))
    wanted, found = set(map(key_of, ids)), {}
    for of_kind, way in product((breaks.c.kind == findings.c.kind, true()), ways):
        query = select(findings.c.id, shown.c.detail, shown.c.recovery)
        query = query.join_from(findings, shown, shown.c.id == way.where(of_kind).scalar_subquery())
        for chunk in bulk.chunks(list(wanted), _MAX_LISTED_KEYS):
            with database.connect() as connection:
                for key, detail, recovery in connection.execute(query.where(findings.c.id.in_(chunk))):
                    found[public_id(key)] = occurrence_of(detail, recovery)
                    wanted.remove(key)
    return found
