"""The latest requests, for the few questions that rollups can't answer: they don't tell conversations apart."""

from math import inf
from typing import NamedTuple

from sqlalchemy import select

from prefixwatch.store import schema
from prefixwatch.store.database import Database
from prefixwatch.store.filters import Filter
from prefixwatch.store.patterns import with_pattern
from prefixwatch.store.request_detail import RequestDetail
from prefixwatch.text import label

MAX_REQUESTS = 10_000


class RecentRequest(NamedTuple):
    time: float
    conversation: int
    """0 for one that nothing places."""
    detail: RequestDetail


class Recent(NamedTuple):
    since: float
    """Earlier traffic is known only by its rollups."""
    requests: list[RecentRequest]
    """Oldest first."""
    is_cut: bool
    """There were too many to read them all."""

    @classmethod
    def of(cls, database: Database) -> "Recent":
        columns = schema.requests.c
        query = select(columns.time, columns.conversation, columns.detail).order_by(columns.id.desc())
        with database.connect() as connection:
            rows = connection.execute(with_pattern(query, schema.requests).limit(MAX_REQUESTS)).all()
        is_cut = len(rows) == MAX_REQUESTS
        # Rows are in the order that they were stored, which an import or a late result can upset.
        since = rows[-1].time if is_cut else min([row.time for row in rows], default=inf)
        requests = [RecentRequest(time, key, RequestDetail.unpack(*data)) for time, key, *data in rows if time >= since]
        return cls(since, sorted(requests, key=lambda each: each.time), is_cut)

    def within(self, where: Filter) -> list[RecentRequest]:
        since, until = where.since or 0, where.until or inf
        requests = [each for each in self.requests if since <= each.time < until]
        for name, values in where.labels.items():
            allowed = set(map(label, values))
            requests = [each for each in requests if getattr(each.detail.series, name) in allowed]
        return requests
