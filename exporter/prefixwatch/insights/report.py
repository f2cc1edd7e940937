"""Everything that `report`, `check` and the app say about a range of traffic."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, astuple, replace

from prefixwatch.insights.findings import Finding, findings_in
from prefixwatch.insights.notices import Notice, notices_for
from prefixwatch.insights.readiness import Enforcement, Readiness, enforcement_of, readiness_of
from prefixwatch.model.dimensions import Series
from prefixwatch.model.observation import Break
from prefixwatch.model.tally import Tally
from prefixwatch.settings import DAY
from prefixwatch.store.queries import Filter, Queries

K = TypeVar("K", bound=Hashable)

DIMENSIONS = ("model", "account", "integration")
_DERIVED = ("requests", "replaying", "breaks", "mismatch_rate", "predicted_rate", "broken_share", "coverage")


class EntryCount(Struct):
    type: str
    reason: str
    count: int


class Report(Struct):
    simulated: bool
    totals: Tally
    by: dict[str, dict[str, Tally]]
    """For each of `DIMENSIONS`, the tally of each of its values, busiest first."""
    input_transformations: list[EntryCount]
    findings: list[Finding]
    readiness: list[Readiness]
    enforcement: list[Enforcement]
    notices: list[Notice]
    breaks: list[Break]

    def as_json(self) -> bytes:
        fields = asdict(self)
        totals, by = fields.pop("totals"), fields.pop("by")
        document = {
            "requests": totals.requests,
            "conversations": totals.conversations,
            "broken_conversations": totals.broken_conversations,
            "totals": _with_rates(totals),
            **{f"by_{name}": [{name: value} | _with_rates(each) for value, each in by[name].items()] for name in by},
            **fields,
        }
        return msgspec.json.format(msgspec.json.encode(document))


def build_report(queries: Queries, where: Filter, break_limit: int | None) -> Report:
    """`break_limit` keeps only the latest breaks. None keeps all."""
    tallies = queries.tallies(where)
    findings = findings_in(queries, where)
    by = {name: _grouped(tallies, attrgetter(name)) for name in DIMENSIONS}
    routes = _grouped(tallies, attrgetter("account", "model"))
    running = _grouped(_of_running_releases(queries, where, tallies), attrgetter("integration"))
    integrations = by["integration"].items()
    return Report(
        queries.is_simulated,
        _total(by["model"].values()),
        by,
        [EntryCount(*row) for row in queries.entries(where)],
        findings,
        [readiness_of(name, running.get(name, tally), findings) for name, tally in integrations],
        [enforcement_of(*route, routes[route]) for route in sorted(routes) if routes[route].replaying],
        [notice for name, tally in integrations for notice in notices_for(name, tally)],
        queries.breaks(where, break_limit) if break_limit != 0 else [],
    )


def _of_running_releases(queries: Queries, where: Filter, tallies: dict[Series, Tally]) -> dict[Series, Tally]:
    """A release that had no traffic in the range's last day says nothing about an upgrade now."""
    span = queries.span()
    since = max(where.since or 0, min(span[1], where.until or span[1]) - DAY) if span else 0
    running = {(series.integration, series.release) for series in queries.series(replace(where, since=since))}
    return {series: tally for series, tally in tallies.items() if (series.integration, series.release) in running}


def _total(tallies: Iterable[Tally]) -> Tally:
    return Tally(*map(sum, zip(*map(astuple, tallies), strict=True)))


def _grouped(tallies: dict[Series, Tally], key: Callable[[Series], K]) -> dict[K, Tally]:
    groups: defaultdict[K, list[Tally]] = defaultdict(list)
    for series, tally in tallies.items():
        groups[key(series)].append(tally)
    totals = {name: group[0] if len(group) == 1 else _total(group) for name, group in groups.items()}
    return dict(sorted(totals.items(), key=lambda item: -item[1].requests))


def _with_rates(tally: Tally) -> dict[str, Any]:
    return {name: getattr(tally, name) for name in _DERIVED} | asdict(tally)
