"""When a finding's cost may be scaled to a month."""

from prefixwatch.insights.status import Standing
from prefixwatch.model.tally import HOUR
from prefixwatch.settings import DAY
from prefixwatch.store.queries import Filter, FindingRow, Queries

_MONTH = 30 * DAY


def with_traffic(queries: Queries, where: Filter) -> tuple[float, float]:
    """The part of the range in which the store has traffic."""
    (first, last), where = queries.span() or (0, 0), queries.bounds(where)
    return max(where.since or first, first), min(where.until or last, last)


def months_of(row: FindingRow, standing: Standing, since: float, until: float) -> float | None:
    """For how long the finding has run in the range. None if that shows no rate: traffic varies through a day."""
    is_steady = standing.status != "gone" and standing.returned <= since
    has_lasted = row.last_seen - max(row.first_seen, standing.returned) >= DAY
    seconds = until - max(row.first_seen, since)
    # The last 24 hours hold a little under a day of traffic.
    return (
        seconds / _MONTH if row.example.time_is_known and is_steady and has_lasted and seconds >= DAY - HOUR else None
    )
