"""Every panel and rule against what a seeded fleet really did, on a real Prometheus."""

import math
from collections import defaultdict

import pytest

from prefixwatch.telemetry import definitions as metric
from support.fleets import HOUR, Fleet
from support.prometheus import PANELS, RULES, expanded, seconds_in, step_of

DIMENSIONS = ("model", "account", "integration")
JUDGED = "clean|mismatch|predicted_clean|predicted_mismatch"
NOTHING = (0, 0)


class Truth:
    """For one window, the least and the most that each series of a result may be."""

    def __init__(self, fleet, since, until):
        self._fleet, self._window, self._minutes = fleet, (since, until), (until - since) / 60

    def count(self, name, *by, **matching):
        return self._fleet.count(name, *self._window, by, **matching)

    def per_minute(self, *arguments, **matching):
        counts = self.count(*arguments, **matching)
        return {group: (least / self._minutes, most / self._minutes) for group, (least, most) in counts.items()}

    def verdicts(self, part, whole, *by):
        return ratio(self.count(metric.REQUESTS, *by, verdict=part), self.count(metric.REQUESTS, *by, verdict=whole))


def ratio(parts, wholes):
    """The fleet's metrics are independent of each other, so a part can be negative."""
    quotients = {
        group: [part / whole for part in parts[group] for whole in bounds] if bounds[0] else [-math.inf, math.inf]
        for group, bounds in wholes.items()
    }
    return {group: (min(each), max(each)) for group, each in quotients.items()}


def mismatch_rate(*by):
    return lambda truth: truth.verdicts("mismatch", "mismatch|clean", *by)


def predicted_rate(*by):
    return lambda truth: truth.verdicts("predicted_mismatch", "predicted_mismatch|predicted_clean", *by)


def coverage(*by):
    def covered(truth):
        judged, unrecorded = (
            truth.count(metric.REQUESTS, *by, verdict=JUDGED),
            truth.count(metric.UNRECORDED_REQUESTS, *by),
        )
        bounds = {
            group: (least - unrecorded[group][1], most - unrecorded[group][0])
            for group, (least, most) in judged.items()
        }
        return defaultdict(lambda: NOTHING, bounds)

    return share(covered, count(metric.REQUESTS, *by, verdict=f"{JUDGED}|unknown"))


def count(*arguments, **matching):
    return lambda truth: truth.count(*arguments, **matching)


def per_minute(*arguments, **matching):
    return lambda truth: truth.per_minute(*arguments, **matching)


def share(part, whole):
    return lambda truth: ratio(part(truth), whole(truth))


# What each panel's queries mean.
MEANINGS = {
    "Conversations broken": [share(count(metric.BROKEN_CONVERSATIONS), count(metric.JUDGED_CONVERSATIONS))],
    "Mismatch rate": [mismatch_rate()],
    "Breaks": [count(metric.BREAKS)],
    "Rejected requests": [count(metric.REJECTED_REQUESTS)],
    "Thinking tokens lost": [count(metric.LOST_TOKENS)],
    "Coverage": [coverage()],
    **{f"Mismatch rate by {by}": [mismatch_rate(by)] for by in DIMENSIONS},
    **{f"Predicted rate by {by}": [predicted_rate(by)] for by in DIMENSIONS},
    **{f"Requests by {by}": [count(metric.REQUESTS, by)] for by in DIMENSIONS},
    **{f"Mismatches by {by}": [count(metric.REQUESTS, by, verdict="mismatch")] for by in DIMENSIONS},
    "Breaks per minute, by outcome": [per_minute(metric.BREAKS, "outcome")],
    "Entries per minute, by type and reason": [per_minute(metric.TRANSFORMATIONS, "transformation", "reason")],
    "Causes": [count(metric.BREAKS_BY_CAUSE, "integration", "cause")],
    "Where the first failing block sits": [count(metric.FIRST_FAILING_MESSAGE, "le")],
    "Turn of the first break": [count(metric.FIRST_BREAK_TURN, "le")],
    "Corrupted requests": [count(metric.CORRUPTED_REQUESTS)],
    "Other findings per minute": [per_minute(metric.OCCURRENCES, "kind")],
    "Other findings": [count(metric.OCCURRENCES, "integration", "kind", "cause")],
    "Thinking tokens lost, by kind": [count(metric.LOST_TOKENS, "loss")],
    "Wasted cache tokens per minute": [per_minute(metric.WASTED_CACHE_TOKENS, "integration")],
    "Wasted cache tokens": [count(metric.WASTED_CACHE_TOKENS, "integration", "cause")],
    "Requests per minute, by verdict": [per_minute(metric.REQUESTS, "verdict")],
    "Coverage by integration": [coverage("integration")],
    "Beta header arriving": [
        share(count(metric.RESPONSES, "integration", array="present"), count(metric.RESPONSES, "integration"))
    ],
    "Observations per minute": [per_minute(metric.OBSERVATIONS), per_minute(metric.STORED)],
    "Problems per minute": [
        per_minute(metric.OBSERVATIONS_DROPPED, "reason"),
        per_minute(metric.SKIPPED, "reason"),
        per_minute(metric.STORE_ERRORS),
        per_minute(metric.PROXY_TURNED_AWAY),
    ],
    # Every delay is in the bucket from 0.5 to 1.
    "Delay": [lambda truth: {frozenset(): (0.975 if truth.count(metric.DELAY)[frozenset()][0] else 0, 0.975)}],
    "Passing the proxy unobserved, per minute": [per_minute(metric.PROXY_UNOBSERVED, "reason")],
}
RECORDS = {
    "series_verdict:prefixwatch_requests:increase15m": count(metric.REQUESTS, *DIMENSIONS, "verdict"),
    "series:prefixwatch_rejected_requests:increase15m": count(metric.REJECTED_REQUESTS, *DIMENSIONS),
    "integration:prefixwatch_corrupted_requests:increase15m": count(metric.CORRUPTED_REQUESTS, "integration"),
    "integration_cause:prefixwatch_breaks_by_cause:increase15m": count(metric.BREAKS_BY_CAUSE, "integration", "cause"),
    "integration_array:prefixwatch_responses:increase15m": count(metric.RESPONSES, "integration", "array"),
    "integration:prefixwatch_judged_conversations:increase1h": count(metric.JUDGED_CONVERSATIONS, "integration"),
    "integration:prefixwatch_broken_conversations:increase1h": count(metric.BROKEN_CONVERSATIONS, "integration"),
    "instance:prefixwatch_observations:increase15m": count(metric.OBSERVATIONS, "job", "instance"),
    "instance:prefixwatch_observations_dropped:increase15m": count(metric.OBSERVATIONS_DROPPED, "job", "instance"),
    "instance:prefixwatch_proxy_turned_away:increase15m": count(metric.PROXY_TURNED_AWAY, "job", "instance"),
    "series:prefixwatch_mismatch:ratio15m": mismatch_rate(*DIMENSIONS),
    "series:prefixwatch_predicted_mismatch:ratio15m": predicted_rate(*DIMENSIONS),
}
_rejected = count(metric.REJECTED_REQUESTS, "integration")
_corrupted = count(metric.CORRUPTED_REQUESTS, "integration")
_judged = count(metric.JUDGED_CONVERSATIONS, "integration")
_responses = count(metric.RESPONSES, "integration")
_observed = count(metric.OBSERVATIONS, "job", "instance")
# Each alert's window, and the figures that must all be over their thresholds.
ALERTS = {
    "PrefixwatchRequestsRejected": (
        "15m",
        [(share(_rejected, count(metric.REQUESTS, "integration", verdict="mismatch|clean")), 0.01), (_rejected, 2.99)],
    ),
    "PrefixwatchThinkingCorrupted": (
        "15m",
        [(share(_corrupted, count(metric.REQUESTS, "integration")), 0.01), (_corrupted, 2.99)],
    ),
    "PrefixwatchConversationsBreaking": (
        "1h",
        [(share(count(metric.BROKEN_CONVERSATIONS, "integration"), _judged), 0.05), (_judged, 19.99)],
    ),
    "PrefixwatchHeaderNotArriving": (
        "15m",
        [(share(count(metric.RESPONSES, "integration", array="missing"), _responses), 0.5), (_responses, 19.99)],
    ),
    "PrefixwatchObservationsDropped": (
        "15m",
        [(share(count(metric.OBSERVATIONS_DROPPED, "job", "instance"), _observed), 0.01), (_observed, 19.99)],
    ),
    "PrefixwatchProxyTurningAway": ("15m", [(count(metric.PROXY_TURNED_AWAY, "job", "instance"), 0)]),
}


def assert_within(found, bounds, *where):
    """A series that is missing or NaN counts as zero."""
    for group in {*found, *bounds}:
        value, (least, most) = found.get(group, 0), bounds.get(group, NOTHING)
        value = 0 if math.isnan(value) else value
        assert least - 1e-6 <= value <= most + 1e-6, (*where, dict(group))


def test_every_query_and_rule_is_held_to_a_meaning():
    assert {title: len(each) for title, each in MEANINGS.items()} == {
        title: len(panel["targets"]) for title, panel in PANELS.items()
    }
    assert {*RECORDS, *ALERTS, "PrefixwatchNewCause"} == set(RULES)


@pytest.mark.integration
@pytest.mark.parametrize(("seed", "kinds"), [(1, None), *[(2, [kind]) for kind in Fleet.KINDS]], ids=str)
def test_a_fleet(server, begin, seed, kinds):
    fleet = Fleet(seed, begin, kinds)
    server.write(fleet.samples)
    # What the first scrape of an old process holds has no known time.
    start = begin + 120
    check_panels(server, fleet, start)
    check_rules(server, fleet, start)


@pytest.mark.integration
def test_a_month_whose_steps_are_longer_than_a_run(server, begin):
    fleet, month = Fleet(3, begin, ["restarts", "short_lived"]), 30 * 24 * HOUR
    server.write(fleet.samples)
    for title, panel in PANELS.items():
        if panel["type"] != "timeseries":
            found = server.values(expanded(panel, month), time=fleet.end)
            assert_within(found, MEANINGS[title][0](Truth(fleet, fleet.end - month, fleet.end)), title)


def check_panels(server, fleet, start):
    for title, panel in PANELS.items():
        for target, meaning in enumerate(MEANINGS[title]):
            if panel["type"] == "timeseries":
                step = step_of(panel, fleet.end - start)
                times = range(start + step, fleet.end, step)
                for time, found in server.values_by_time(expanded(panel, fleet.end - start, target), times).items():
                    assert_within(found, meaning(Truth(fleet, time - step, time)), title, time - fleet.begin)
            else:
                for since, until in ((start, fleet.end), sorted(fleet.random.sample(range(start, fleet.end, 301), 2))):
                    found = server.values(expanded(panel, until - since, target), time=until)
                    assert_within(found, meaning(Truth(fleet, since, until)), title, since - fleet.begin, until - since)


def check_rules(server, fleet, start):
    times = range(start, fleet.end, 180)

    def truths(window):
        span = seconds_in(window)
        return [(time, Truth(fleet, time - span, time)) for time in times if time - span >= start]

    for name, meaning in RECORDS.items():
        found = server.record(name, times)
        for time, truth in truths(name.rpartition(":")[2].removeprefix("increase").removeprefix("ratio")):
            assert_within(found[time], meaning(truth), name, time - fleet.begin)
    for name, (window, conditions) in ALERTS.items():
        found = server.values_by_time(RULES[name]["expr"], times)
        for time, truth in truths(window):
            must, may = (
                set.intersection(
                    *[
                        {group for group, each in figure(truth).items() if each[side] > limit}
                        for figure, limit in conditions
                    ]
                )
                for side in (0, 1)
            )
            assert must <= set(found[time]) <= may, (name, time - fleet.begin)
    check_new_causes(server.values_by_time(RULES["PrefixwatchNewCause"]["expr"], times), fleet, truths("15m"))


def check_new_causes(found, fleet, truths):
    causes = {time: truth.count(metric.BREAKS_BY_CAUSE, "integration", "cause") for time, truth in truths}
    for time, recent in causes.items():
        earlier = fleet.count(metric.BREAKS_BY_CAUSE, fleet.begin - HOUR, time - 900, ("integration", "cause"))
        known = {group for past in causes if past <= time - 900 for group, (least, _) in causes[past].items() if least}
        must = {group for group, (least, _) in recent.items() if least and not earlier[group][1]}
        may = {group for group, (_, most) in recent.items() if most} - known
        assert {group for group in must if ("cause", "unobserved") not in group} <= set(found[time]) <= may
