"""Histories in which `increase()` alone misses a first event, or a careless query invents one."""

import pytest

from prefixwatch.telemetry import definitions as metric
from support.prometheus import PANELS, STALE, expanded

MINUTE, HOUR = 60, 3600
OLD = -30 * 24 * 60
GAP = [...] * 90


class Timeline:
    """Ten hours with a sample each minute. The dashboard's range is the last six, from minute 240."""

    def __init__(self, server, begin):
        self.server, self.begin, self.end = server, begin, begin + 10 * HOUR

    def run(self, started, first, values, instance="a", stale=True):
        """A process that started at minute `started`. A value of ... is no scrape, and of "" a series not yet there."""
        process, series = {("job", "app"), ("instance", instance)}, {}
        scraped = [(self.begin + minute * MINUTE + 1, value) for minute, value in enumerate(values, first)]
        end = [(scraped[-1][0] + 30, STALE)] if stale else []
        counts = [(time, value) for time, value in scraped if value not in (..., "")]
        for name, own in (
            (metric.BREAKS, {("outcome", "rejected")}),
            (metric.BREAKS_BY_CAUSE, {("cause", "tail_kept")}),
            (metric.REQUESTS, {("verdict", "mismatch")}),
            (metric.REJECTED_REQUESTS, set()),
        ):
            series[frozenset({("__name__", name), ("integration", "bot"), *own, *process})] = counts + end
        start_times = [(time, self.begin + started * MINUTE) for time, value in scraped if value is not ...]
        series[frozenset({("__name__", metric.START_TIME), *process})] = start_times + end
        self.server.write(series)

    def total(self):
        """None is "No data"."""
        return self.server.values(expanded(PANELS["Breaks"], 6 * HOUR), time=self.end).get(frozenset())

    def peak(self):
        """The most breaks per minute at any point of the chart."""
        expression = expanded(PANELS["Breaks per minute, by outcome"], 6 * HOUR)
        points = self.server.values_by_time(expression, range(self.begin + 4 * HOUR, self.end + 1, MINUTE))
        return max(value for values in points.values() for value in values.values())

    def alerts(self):
        return {name for name, *_ in self.server.run_rules(range(self.begin, self.end, 2 * MINUTE))}


@pytest.fixture
def timeline(server, begin):
    return Timeline(server, begin)


@pytest.mark.parametrize("gap_from", [100, 200, 400], ids=["before the range", "over its start", "inside it"])
def test_a_gap_in_scraping_adds_nothing_and_pages_nobody(timeline, gap_from):
    timeline.run(OLD, 0, [10_000] * gap_from + GAP + [10_000] * (520 - gap_from))
    assert (timeline.total(), timeline.peak(), timeline.alerts()) == (0, 0, {"PrefixwatchSilent"})


def test_what_happened_in_a_gap_is_in_the_total_and_makes_no_spike(timeline):
    timeline.run(OLD, 200, [*range(100), *GAP, *range(190, 410)])
    assert (timeline.total(), timeline.peak()) == pytest.approx((360, 1), rel=0.01)


@pytest.mark.parametrize("values", [[1], [1] * 100, ["", "", *[1] * 100], [0, 0, *[1] * 100]])
@pytest.mark.parametrize("wait", [0.5, 4], ids=["at once", "after a slow start"])
def test_a_first_break_on_a_new_pod_shows_and_alerts(timeline, values, wait):
    timeline.run(300 - wait, 300, values)
    assert (round(timeline.total()), timeline.alerts()) == (1, {"PrefixwatchNewCause"})
    assert timeline.peak() > 0


def test_a_first_break_in_an_old_process_shows_and_alerts(timeline):
    timeline.run(OLD, 0, [""] * 300 + [1] * 310)
    assert (timeline.total(), timeline.alerts()) == (1, {"PrefixwatchNewCause"})


def test_a_rollback_on_the_same_instance_keeps_the_breaks_before_it(timeline):
    timeline.run(299.5, 300, range(100))
    timeline.run(399.5, 400, [0] * 210)
    assert timeline.total() == pytest.approx(99, rel=0.01)


@pytest.mark.parametrize("stale", [True, False])
def test_a_restart_does_not_count_the_old_run_again(timeline, stale):
    timeline.run(OLD, 0, [10_000] * 200 + GAP + [10_000] * 10, stale=stale)
    timeline.run(299.5, 300, [""] * 310)
    assert (timeline.total(), timeline.peak(), timeline.alerts()) == (0, 0, {"PrefixwatchSilent"})


def test_pods_that_break_before_their_first_scrape(timeline):
    for pod in range(20):
        timeline.run(300 + 3 * pod - 0.5, 300 + 3 * pod, [5] * (1 + pod % 3), instance=f"pod-{pod}")
    assert timeline.total() == 100
    assert timeline.alerts() == {"PrefixwatchRequestsRejected", "PrefixwatchNewCause"}


def test_a_process_that_prometheus_first_sees_when_it_is_old_counts_from_then(timeline):
    timeline.run(OLD, 300, [10_000] * 100 + [10_004] * 210)
    assert round(timeline.total()) == 4
