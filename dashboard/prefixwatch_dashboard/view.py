"""What every page is given: the traffic in view, its real bounds, and how fresh it is."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from math import inf

import pandas as pd

from prefixwatch.insights.markers import markers
from prefixwatch.insights.releases import Releases
from prefixwatch.insights.report import Report, build_report
from prefixwatch.insights.words import ago, moment
from prefixwatch.model.tally import MINUTE, FindingTally, Tally, minute_of
from prefixwatch.store.database import fact
from prefixwatch.store.queries import Filter, Period, Queries
from prefixwatch_dashboard.charts import TimeAxis, step_for
from prefixwatch_dashboard.markup import Html, separated, show, tag

_SHORTEST_AXIS = 15 * MINUTE


@dataclass
class View:
    queries: Queries
    where: Filter
    """As it was asked for."""
    is_upload: bool = False
    has_times: bool = True
    """False for an upload that gives none, which then has no charts over time."""
    is_partial: bool = False
    """True for an upload that couldn't all be read."""

    @cached_property
    def report(self) -> Report:
        return build_report(self.queries, self.where, break_limit=0)

    @cached_property
    def bounds(self) -> Filter:
        """As it is counted."""
        return self.queries.bounds(self.where)

    @cached_property
    def axis(self) -> TimeAxis:
        now = minute_of(time.time()) + MINUTE
        first, last = self.queries.span() or (now - MINUTE, now)
        since = first if self.bounds.since is None else int(self.bounds.since)
        until = int(self.bounds.until or (last if self.bounds.since is None else max(now, last)))
        if self.bounds.until is None:
            # A store's first hour would be a sliver at the end of an empty week.
            since = max(since, min(first, until - _SHORTEST_AXIS))
        until = max(until, since + MINUTE)
        step = step_for(until - since)
        return TimeAxis(since, until, step, self._releases(step))

    @cached_property
    def opted_in(self) -> str | None:
        """The one integration for which the demo captures content."""
        with self.queries.database.connect() as connection:
            return fact(connection, "content_captured_for")

    @property
    def no_findings_words(self) -> str:
        if self.is_partial:
            return "No finding in what could be read"
        return "Nothing to fix" if self.report.totals.judged else "Nothing was judged"

    def over_time(self, by: str, fields: Sequence[str]) -> pd.DataFrame:
        """Has start, end, name (the value of the dimension `by`), and these fields of `Tally`."""
        return self._frame(self.queries.periods(self.where, self.axis.step, [by], fields), fields)

    def findings_over_time(self, ids: Iterable[str], fields: Sequence[str]) -> pd.DataFrame:
        """Has start, end, name (the finding's id), and these fields of `FindingTally`."""
        return self._frame(self.queries.finding_periods(self.where, self.axis.step, ids), fields)

    def title(self, title: str, *, shows_range: bool = True) -> None:
        show(tag("h1", title), self.freshness(shows_range=shows_range))

    def freshness(self, *, shows_range: bool = True) -> Html:
        if self.is_upload:
            return Html()
        about = [self._range_words(), self._latest_words()] if shows_range else []
        return tag("p.muted.freshness", separated((*about, f"updated {datetime.now(UTC):%H:%M:%S} UTC")))

    def _range_words(self) -> str:
        asked, counted = self.where, self.bounds
        start = "All time" if counted.since is None else moment(counted.since)
        if counted.until is not None:
            words = f"{start.removesuffix(' UTC')} to {moment(counted.until)}".replace("All time to", "Until")
        else:
            words = start if counted.since is None else f"Since {start}"
        ends = ((asked.since, counted.since), (asked.until, counted.until))
        is_widened = any(abs((wanted or 0) - (real or 0)) >= MINUTE for wanted, real in ends)
        return f"{words} (widened to whole hours, since no minutes are kept from then)" if is_widened else words

    def _latest_words(self) -> str:
        """A page that refreshes looks alive even when its traffic has stopped."""
        latest = self.queries.latest(self.where)
        return f"latest request {ago(latest)}" if latest else "no request matches the filters"

    def _releases(self, step: int) -> pd.DataFrame:
        releases, since, until = Releases(self.queries), self.bounds.since or 0, self.bounds.until or inf
        periods: defaultdict[str, list[Period[Tally]]] = defaultdict(list)
        for period in self.queries.periods(self.where, step, ("integration", "release"), ("conversations",)):
            periods[period.labels[0]].append(period)
        in_view = {period.labels for own in periods.values() for period in own}
        rows = [
            (start, integration, release, change)
            for integration in sorted(periods)
            for start, release, change in markers(list(releases.of(integration).values()), periods[integration])
            if since <= start < until and (integration, release) in in_view
        ]
        return pd.DataFrame(rows, columns=["start", "integration", "release", "change"])

    def _frame(self, periods: Sequence[Period[Tally] | Period[FindingTally]], fields: Sequence[str]) -> pd.DataFrame:
        rows = [
            (each.start, each.end, each.labels[0], *[getattr(each.tally, field) for field in fields])
            for each in periods
        ]
        frame = pd.DataFrame(rows, columns=["start", "end", "name", *fields])
        return frame.assign(
            start=frame["start"].clip(lower=self.axis.since), end=frame["end"].clip(upper=self.axis.until)
        )
