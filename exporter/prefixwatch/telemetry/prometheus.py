"""Keeps the metrics for a Prometheus registry."""

import os
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import Exemplar, GaugeMetricFamily
from prometheus_client.core import Metric as Family
from prometheus_client.core import Sample as Line
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.utils import INF, floatToGoString

from prefixwatch.process import Lock
from prefixwatch.telemetry.cardinality import LabelCap, LabelValues
from prefixwatch.telemetry.definitions import METRICS, START_TIME, START_TIME_HELP, Metric
from prefixwatch.telemetry.samples import Sample


def multiprocess_folder() -> str | None:
    return os.environ.get("PROMETHEUS_MULTIPROC_DIR")


class MemoryMetrics:
    """A collector that keeps its lines ready for a scrape.

    prometheus_client's own metrics build theirs on every scrape, and add a `_created` line to each series.
    """

    def __init__(self, registry: CollectorRegistry) -> None:
        self.reset()
        registry.register(self)

    def reset(self) -> None:
        self._lock = Lock()
        self._started = time.time()
        self._is_empty = True
        self._cap = LabelCap()
        self._lines: dict[str, dict[LabelValues, list[Line]]] = {name: {} for name in METRICS}
        self.apply(())

    def begin_serving(self) -> None:
        """A worker that takes over the port may be older than its last owner, but its counts begin only now."""
        with self._lock:
            if self._is_empty:
                self._started = time.time()

    def apply(self, samples: Iterable[Sample]) -> None:
        by_series: defaultdict[tuple[str, LabelValues], list[Sample]] = defaultdict(list)
        with self._lock:
            for metric, labels, sample in self._cap.apply(samples):
                by_series[metric.name, labels] += [sample] if sample else []
            for (name, labels), added in by_series.items():
                metric, series = METRICS[name], self._lines[name]
                lines = series.get(labels) or _zero_lines(metric, labels)
                series[labels] = _added(metric, lines, added) if added else lines
                self._is_empty &= not added

    def describe(self) -> Iterator[Family]:
        return self.collect()

    def collect(self) -> Iterator[Family]:
        with self._lock:
            families: list[Family] = [GaugeMetricFamily(START_TIME, START_TIME_HELP, self._started)]
            for name, metric in METRICS.items():
                family = Family(name.removesuffix("_total"), metric.help, "histogram" if metric.buckets else "counter")
                family.samples = [line for lines in self._lines[name].values() for line in lines]
                families.append(family)
        return iter(families)


def _zero_lines(metric: Metric, values: LabelValues) -> list[Line]:
    name, labels = metric.name, dict(zip(metric.label_names, values, strict=True))
    if not metric.buckets:
        return [Line(name, labels, 0.0)]
    bounds = [floatToGoString(bound) for bound in (*metric.buckets, INF)]  # type: ignore[no-untyped-call]
    buckets = [Line(f"{name}_bucket", labels | {"le": bound}, 0.0) for bound in bounds]
    return [*buckets, Line(f"{name}_count", labels, 0.0), Line(f"{name}_sum", labels, 0.0)]


def _added(metric: Metric, lines: list[Line], samples: list[Sample]) -> list[Line]:
    values = sorted([sample.value for sample in samples])
    amounts = [sum(values)]
    if metric.buckets:
        amounts = [*(bisect_right(values, bound) for bound in (*metric.buckets, INF)), len(values), *amounts]
    traced = next((sample for sample in samples if sample.trace_id), None)
    exemplar = Exemplar({"trace_id": traced.trace_id}, traced.value, time.time()) if traced else None
    return [
        Line(line.name, line.labels, line.value + amount, None, exemplar or line.exemplar)
        for line, amount in zip(lines, amounts, strict=True)
    ]


class MultiprocessMetrics:
    """prometheus_client's multi-process mode, in which its metrics write to files that a scrape adds up."""

    def __init__(self, registry: CollectorRegistry, folder: str) -> None:
        self._families = {name: _family(metric, registry) for name, metric in METRICS.items()}
        # Not "min": a forked child's file holds zero for every gauge that it hasn't set.
        start_time = Gauge(START_TIME, START_TIME_HELP, registry=registry, multiprocess_mode="max")
        start_time.set(_start_time_in(folder) or time.time())
        self._cap = LabelCap()
        self.reset()
        self.apply(())

    def reset(self) -> None:
        """prometheus_client itself gives a forked child new files."""
        self._lock = Lock()

    def begin_serving(self) -> None:
        """The counts are the files', whichever process serves them."""

    def apply(self, samples: Iterable[Sample]) -> None:
        with self._lock:
            for metric, labels, sample in self._cap.apply(samples):
                family = self._families[metric.name]
                child: Any = family.labels(*labels) if labels else family
                if sample:
                    (child.observe if metric.buckets else child.inc)(sample.value)


def _family(metric: Metric, registry: CollectorRegistry) -> Counter | Histogram:
    if metric.buckets:
        return Histogram(metric.name, metric.help, metric.label_names, registry=registry, buckets=metric.buckets)
    return Counter(metric.name, metric.help, metric.label_names, registry=registry)


def _start_time_in(folder: str) -> float:
    """The counts last as long as the files do, so every process repeats the first one's start time."""
    files = [str(path) for path in Path(folder).glob("gauge_max_*.db")]
    families = MultiProcessCollector.merge(files)  # type: ignore[no-untyped-call]
    return next((family.samples[0].value for family in families if family.name == START_TIME), 0.0)


_by_registry: WeakKeyDictionary[CollectorRegistry, MemoryMetrics | MultiprocessMetrics] = WeakKeyDictionary()


def metrics_in(registry: CollectorRegistry) -> MemoryMetrics | MultiprocessMetrics:
    """A registry takes each name once, so its counters carry on when `instrument()` is called again."""
    if registry not in _by_registry:
        folder = multiprocess_folder()
        _by_registry[registry] = MemoryMetrics(registry) if folder is None else MultiprocessMetrics(registry, folder)
    return _by_registry[registry]


def _reset_after_fork() -> None:
    """What the parent counted is the parent's to export, and another of its threads may have held the lock."""
    for metrics in _by_registry.values():
        metrics.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
