"""The histories that `increase()` gets wrong, each with the exact figure that the panels and alerts must show."""

import pytest

from prefixwatch.telemetry import definitions as metric
from support.prometheus import PANELS, RULES, STALE, expanded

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
        if started is not None:
            start_times = [(time, self.begin + started * MINUTE) for time, value in scraped if value is not ...]
            series[frozenset({("__name__", metric.START_TIME), *process})] = start_times + end
        self.server.write(series)

    def total(self, span=6 * HOUR):
        (value,) = self.server.values(expanded(PANELS["Breaks"], span), time=self.end).values()
        return value

    def chart(self):
        """Breaks per minute, at each point that has a value."""
        expression = expanded(PANELS["Breaks per minute, by outcome"], 6 * HOUR)
        points = self.server.values_by_time(expression, range(self.begin + 242 * MINUTE, self.end + 1, 2 * MINUTE))
        return [value for values in points.values() for value in values.values()]

    def alerts(self):
        times = range(self.begin, self.end, MINUTE)
        for name in RULES:
            if name.startswith(("series", "integration_cause")) and "increase" in name:
                self.server.record(name, times)
        names = ("PrefixwatchRequestsRejected", "PrefixwatchNewCause")
        return {name for name in names if any(self.server.values_by_time(RULES[name]["expr"], times).values())}


@pytest.fixture
def timeline(server, begin):
    return Timeline(server, begin)


@pytest.mark.parametrize("first", [0, 100, 300], ids=["before the range", "over its start", "inside it"])
def test_a_gap_in_scraping_adds_nothing_and_fires_nothing(timeline, first):
    timeline.run(OLD, first, [10_000] * 100 + GAP + [10_000] * 100)
    assert (timeline.total(), sum(timeline.chart()), timeline.alerts()) == (0, 0, set())


def test_what_happened_in_a_gap_is_in_the_total_and_makes_no_spike(timeline):
    timeline.run(OLD, 200, [*range(100), *GAP, *range(190, 400)])
    assert timeline.total() == 360
    assert max(timeline.chart()) == 1


def test_a_first_break_fires_even_soon_after_prometheus_first_sees_an_old_process(timeline):
    timeline.run(OLD, 300, ["", "", "", *[1] * 100])
    assert (timeline.total(), timeline.alerts()) == (1, {"PrefixwatchNewCause"})


@pytest.mark.parametrize("stale", [True, False])
@pytest.mark.parametrize("values", [[100], [100] * 20, [*range(10, 101, 10)]], ids=["once", "at once", "steadily"])
def test_a_series_born_in_the_range_and_restarted_twice(timeline, values, stale):
    for run in range(3):
        timeline.run(300 + run * len(values) - 0.5, 300 + run * len(values), values, stale=stale)
    assert timeline.total() == pytest.approx(300)


def test_a_rare_event_counts_in_each_run_and_an_old_one_in_none(timeline):
    timeline.run(OLD, 200, [7] * 100 + [8] * 10)
    timeline.run(309.5, 310, [""] * 100 + [8] * 10)
    timeline.run(419.5, 420, [""] * 100)
    assert (timeline.total(), 2 * sum(timeline.chart())) == (9, 9)


def test_a_restart_that_leaves_no_stale_marker_does_not_count_the_old_run_again(timeline):
    timeline.run(OLD, 200, [10_000] * 100, stale=False)
    timeline.run(299.5, 300, [""] * 100)
    assert (timeline.total(), sum(timeline.chart()), timeline.alerts()) == (0, 0, set())


def test_pods_that_break_before_their_first_scrape(timeline):
    for pod in range(20):
        timeline.run(300 + 3 * pod - 0.5, 300 + 3 * pod, [5] * (1 + pod % 3), instance=f"pod-{pod}")
    assert (timeline.total(), 2 * sum(timeline.chart()), timeline.total(30 * 24 * HOUR)) == (100, 100, 100)
    assert timeline.alerts() == {"PrefixwatchRequestsRejected", "PrefixwatchNewCause"}


def test_metrics_pushed_once_a_minute_draw_a_line(timeline):
    timeline.run(OLD, 0, range(0, 3000, 5), stale=False)
    assert timeline.chart() == [5] * 180


def test_an_exporter_with_no_start_time_counts_from_its_first_sample(timeline):
    timeline.run(None, 100, [10_000] * 100 + GAP + [10_000] * 100 + [10_004] * 100)
    assert timeline.total() == 4
