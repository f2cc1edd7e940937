"""Seeded fleets of exporters: the samples that Prometheus gets from them, and what really happened."""

import random
from bisect import bisect_right
from collections import defaultdict
from itertools import pairwise

from prefixwatch.telemetry.definitions import DELAY, METRICS, START_TIME
from support.prometheus import STALE

HOUR = 3600
COMBINATIONS = [("fable", "org-1", "bot"), ("fable", "org-2", "search"), ("opus", "org-1", "bot")]
DELAY_SECONDS = 0.7


class Fleet:
    """Four hours from `begin`, with every kind of process in `KINDS`, or with those named."""

    def __init__(self, seed, begin, kinds=None):
        self.random, self.begin, self.end = random.Random(seed), begin, begin + 4 * HOUR
        self.samples = defaultdict(list)
        self._histories = defaultdict(list)
        for kind in kinds or self.KINDS:
            getattr(self, f"_{kind}")(kind)

    KINDS = ("replicas", "rollout", "restarts", "hand_overs", "gaps", "short_lived", "pushed")

    def _replicas(self, name):
        for number in range(2):
            self._instance(f"{name}-{number}", [(self.begin - 24 * HOUR, self.end)])

    def _rollout(self, name):
        moments = [self.begin - HOUR, *self._moments(3), self.end]
        for number, (start, end) in enumerate(pairwise(moments)):
            self._instance(f"{name}-{number}", [(start, end + 60)])

    def _restarts(self, name):
        moments = [*self._moments(6), self.end]
        self._instance(name, [(start, end - self.random.choice((20, 100, 400))) for start, end in pairwise(moments)])

    def _hand_overs(self, name):
        self._instance(name, list(pairwise([self.begin - HOUR, *self._moments(8), self.end])))

    def _gaps(self, name):
        """A failed scrape leaves stale markers, and a Prometheus that is down leaves none."""
        for marks in (True, False):
            gaps = [(start, start + length) for start, length in zip(self._moments(3), (20, 600, 5400), strict=True)]
            runs = list(pairwise([self.begin - 24 * HOUR, *self._moments(1), self.end]))
            self._instance(f"{name}-{marks}", runs, gaps=gaps, marks_stale=marks)

    def _short_lived(self, name):
        for number, start in enumerate(self._moments(12)):
            self._instance(f"{name}-{number}", [(start, start + self.random.randint(16, 50))], busy=6)

    def _pushed(self, name):
        for number, start in enumerate([self.begin - HOUR, *self._moments(1)]):
            self._instance(f"{name}-{number}", [(start, self.end)], interval=60, marks_stale=False)

    def _moments(self, count):
        return sorted(self.random.sample(range(self.begin + 7, self.end, 500), count))

    def _instance(self, name, runs, interval=15, gaps=(), marks_stale=True, busy=1):
        process = {("job", "app"), ("instance", name)}
        kinds = list(_kinds_of_event(self.random.sample(COMBINATIONS, 2), self.random, process))
        added = defaultdict(lambda: defaultdict(int))
        counts, exported, current, scrapes, run_starts = {}, {}, None, [], []
        for time in range(self.begin + self.random.randrange(interval), self.end, interval):
            run = next((run for run in runs if run[0] <= time < run[1]), None)
            if run != current:
                current, counts = run, defaultdict(int)
                unseen = defaultdict(int)
                if run and run[0] < self.begin:  # It was running before Prometheus was.
                    counts.update({labels: 10_000 for _, touched, zeros in kinds for labels in (*touched, *zeros)})
                run_starts += [time] if run else []
            for chance, touched, zeros in kinds if run else ():
                if self.random.random() < chance * busy:
                    amount = self.random.randint(1, 3)
                    for labels in zeros:
                        counts[labels] += 0
                    for labels in touched:
                        counts[labels] += amount
                        unseen[labels] += amount
            now = {}
            if run and not any(start <= time < end for start, end in gaps):
                now = counts | {frozenset({("__name__", START_TIME), *process}): run[0] - 0.25}
                scrapes.append(time)
                for labels, amount in unseen.items():
                    added[labels][time] = amount
                unseen.clear()
            for labels, value in (dict.fromkeys(exported if marks_stale else (), STALE) | now).items():
                self.samples[labels].append((time, value))
            exported = now
        for labels, amounts in added.items():
            history = _History(dict(labels), amounts, scrapes, run_starts, interval)
            self._histories[history.labels["__name__"]].append(history)

    def count(self, name, since, until, by=(), **matching):
        """The least and the most that a query may count, for each value of the labels in `by`."""
        bounds = defaultdict(lambda: (0, 0))
        for history in self._histories[f"{name}_bucket" if METRICS[name].buckets else name]:
            if all(history.labels[label] in values.split("|") for label, values in matching.items()):
                group = frozenset((label, history.labels[label]) for label in by)
                least, most = history.bounds(since, until)
                bounds[group] = (bounds[group][0] + least, bounds[group][1] + most)
        return bounds


class _History:
    """One series' events, at the time of the first sample that included them."""

    def __init__(self, labels, amounts, scrapes, run_starts, interval):
        self.labels, self._amounts, self._scrapes, self._interval = labels, amounts, scrapes, interval
        self._restarts = run_starts[1:]
        self._times = sorted(amounts)
        self._sums = [0]
        for time in self._times:
            self._sums.append(self._sums[-1] + amounts[time])

    def bounds(self, since, until):
        """Exact, but for one scrape's worth at each restart, and for a scrape that ends a gap over `since`."""
        exact = self._sums[bisect_right(self._times, until)] - self._sums[bisect_right(self._times, since)]
        inside = self._scrapes[(first := bisect_right(self._scrapes, since)) : bisect_right(self._scrapes, until)]
        if not inside:
            return 0, 0
        follows_gap = first and inside[0] - self._scrapes[first - 1] > self._interval
        before_gap = self._amounts.get(inside[0], 0) if follows_gap else 0
        restarts = sum(since - self._interval < time <= until for time in self._restarts)
        one_scrape = max(self._amounts.get(time, 0) for time in inside) if restarts else 0
        return max(0, exact - before_gap - restarts * one_scrape), exact + one_scrape


def _kinds_of_event(combinations, chooser, process):
    """Each with its chance in one scrape, the series that it adds to, and those that then appear at zero."""

    def series(metric, values, **more):
        name = f"{metric.name}_bucket" if metric.buckets else metric.name
        return frozenset({("__name__", name), *zip(metric.label_names, values, strict=True), *more.items(), *process})

    for metric in METRICS.values():
        for combination in combinations if metric.per_series else [()]:
            core = [
                series(each, combination + own)
                for each in METRICS.values()
                if each.core and combination
                for own in each.known_values
            ]
            for own in (
                metric.known_values if metric.core else metric.known_values[:: len(metric.known_values) // 3 or 1]
            ):
                chance = chooser.choice((0.003, 0.03, 0.5))
                if metric.buckets:
                    value = DELAY_SECONDS if metric.name == DELAY else chooser.choice(metric.buckets)
                    buckets = {bound: series(metric, combination, le=str(bound)) for bound in metric.buckets}
                    buckets[value * 1e9] = series(metric, combination, le="+Inf")
                    touched = [labels for bound, labels in buckets.items() if value <= bound]
                    yield chance, touched, [*core, *buckets.values()]
                else:
                    yield chance, [series(metric, combination + own)], core
