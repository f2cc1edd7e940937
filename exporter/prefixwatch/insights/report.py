"""Everything that `report`, `check` and the app say about a range of traffic."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from prefixwatch.insights.evidence import Evidence, Result
from prefixwatch.insights.finding import Finding, Order, ranked
from prefixwatch.insights.findings import findings_in
from prefixwatch.insights.notices import Notice, notices_for
from prefixwatch.insights.readiness import Enforcement, Readiness, enforcement_of, readiness_of
from prefixwatch.insights.releases import ReleaseKey, Releases
from prefixwatch.model.dimensions import METRIC_DIMENSIONS, Series
from prefixwatch.model.occurrence import Occurrence
from prefixwatch.model.tally import Tally
from prefixwatch.settings import DAY
from prefixwatch.store.occurrences import breaks_in
from prefixwatch.store.queries import Filter, Queries, key_of

K = TypeVar("K", bound=Hashable)

_DERIVED = (
    "requests",
    "replaying",
    "breaks",
    "mismatch_rate",
    "predicted_rate",
    "broken_share",
    "coverage",
    "input_tokens",
    "cache_hit_rate",
)


class EntryCount(Struct):
    type: str
    reason: str
    count: int


class Report(Struct):
    simulated: bool
    since: float | None
    until: float | None
    """With `since`, the range that was really counted."""
    totals: Tally
    by: dict[str, dict[str, Tally]]
    """For each dimension but the release, the tally of each of its values, busiest first."""
    input_transformations: list[EntryCount]
    findings: list[Finding]
    gate: Result | None
    """Of all the traffic in view, if a limit was given."""
    readiness: list[Readiness]
    enforcement: list[Enforcement]
    notices: list[Notice]
    breaks: list[Occurrence]

    def as_json(self) -> bytes:
        fields = asdict(self)
        totals, by = fields.pop("totals"), fields.pop("by")
        document = {
            "requests": totals.requests,
            "conversations": totals.conversations,
            "broken_conversations": totals.broken_conversations,
            "totals": with_rates(totals),
            **{f"by_{name}": [{name: value} | with_rates(each) for value, each in by[name].items()] for name in by},
            **fields,
        }
        return msgspec.json.format(msgspec.json.encode(document))


def build_report(
    queries: Queries,
    where: Filter,
    break_limit: int | None,
    order: Order = "harm",
    finding: str | None = None,
    fail_over: float | None = None,
) -> Report:
    """`break_limit` keeps only the latest breaks, and None all. `finding` lists only that finding and its breaks."""
    where, releases = queries.bounds(where), Releases(queries)
    tallies = queries.tallies(where)
    findings = findings_in(queries, where, releases=releases)
    by = {name: grouped(tallies, attrgetter(name)) for name in METRIC_DIMENSIONS}
    routes = grouped(tallies, attrgetter("account", "model"))
    by_release, evidence = grouped(tallies, attrgetter("integration", "release")), Evidence(releases, where, findings)
    is_capture = queries.database.location is None
    if finding is not None:
        findings = [each for each in findings if key_of(each.id) == key_of(finding)]
    return Report(
        queries.is_simulated,
        where.since,
        where.until,
        Tally.total(by["model"].values()),
        by,
        [EntryCount(*row) for row in queries.entries(where)],
        findings if order == "harm" else ranked(findings, order),
        None if fail_over is None else evidence.judge(by_release, fail_over, counts_fixed=True),
        [readiness_of(*key, tally, evidence) for key, tally in _running(queries, where, by_release, releases)],
        [enforcement_of(*route, routes[route]) for route in sorted(routes) if routes[route].replaying],
        [each for name, tally in by["integration"].items() for each in notices_for(name, tally, is_capture=is_capture)],
        breaks_in(queries, where, break_limit, finding or "") if break_limit != 0 else [],
    )


def grouped(tallies: dict[Series, Tally], key: Callable[[Series], K]) -> dict[K, Tally]:
    """The busiest first."""
    groups: defaultdict[K, list[Tally]] = defaultdict(list)
    for series, tally in tallies.items():
        groups[key(series)].append(tally)
    totals = {name: group[0] if len(group) == 1 else Tally.total(group) for name, group in groups.items()}
    return dict(sorted(totals.items(), key=lambda item: -item[1].requests))


def with_rates(tally: Tally) -> dict[str, Any]:
    return {name: getattr(tally, name) for name in _DERIVED} | asdict(tally)


def _running(
    queries: Queries, where: Filter, tallies: dict[ReleaseKey, Tally], releases: Releases
) -> Iterator[tuple[ReleaseKey, Tally]]:
    """The releases that ran at the range's end, newest first. If the filter leaves none, the newest in view."""
    if not tallies:
        return
    end = max(releases.latest, where.since or 0) if where.until is None else where.until
    last_day = replace(where, since=max(where.since or 0, end - DAY))
    recent = {(series.integration, series.release) for series in queries.series(last_day)}
    by_integration: defaultdict[str, dict[str, Tally]] = defaultdict(dict)
    for (integration, release), tally in tallies.items():
        by_integration[integration][release] = tally
    for integration, in_view in by_integration.items():
        names = releases.in_order(integration, list(in_view))[::-1]
        running, known = releases.running(integration, where.until), releases.of(integration)
        # A release that has made only one-shot calls is known by its rollups alone.
        shown = [name for name in names if name in running or (name not in known and (integration, name) in recent)]
        for name in names if "release" in where.labels else shown or names[:1]:
            yield (integration, name), in_view[name]
