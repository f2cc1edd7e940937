"""Keeps the metrics for a Prometheus registry, in prometheus_client's own counters and histograms.

Those keep their values in memory, or under PROMETHEUS_MULTIPROC_DIR in files that a scrape adds up.
"""

import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import Metric as Family
from prometheus_client.multiprocess import MultiProcessCollector

from prefixwatch.process import Lock
from prefixwatch.telemetry.cardinality import LabelCap
from prefixwatch.telemetry.definitions import METRICS, START_TIME, START_TIME_HELP, Metric
from prefixwatch.telemetry.samples import Sample


def multiprocess_folder() -> str | None:
    return os.environ.get("PROMETHEUS_MULTIPROC_DIR")


class ScrapedMetrics:
    def __init__(self) -> None:
        self.reset()
        self.apply(())

    def reset(self) -> None:
        """Runs after every fork, so it makes no instrument: each would open a file in multi-process mode."""
        self._lock = Lock()
        self._cap = LabelCap()
        self._instruments: dict[str, Any] = {}

    def apply(self, samples: Iterable[Sample]) -> None:
        with self._lock:
            if not self._instruments:
                # Not "min": a forked child's file holds zero for every gauge that it hasn't set.
                self._start_time = Gauge(START_TIME, START_TIME_HELP, registry=None, multiprocess_mode="max")
                self._start_time.set(_start_time_in_files() or time.time())
                self._instruments = {name: _instrument(metric) for name, metric in METRICS.items()}
            for metric, labels, sample in self._cap.apply(samples):
                instrument = self._instruments[metric.name]
                series = instrument.labels(*labels) if labels else instrument
                if sample:
                    record = series.observe if metric.buckets else series.inc
                    record(sample.value, {"trace_id": sample.trace_id} if sample.trace_id else None)

    def describe(self) -> Iterator[Family]:
        return self.collect()

    def collect(self) -> Iterator[Family]:
        self.apply(())
        with self._lock:
            families = [family for each in (self._start_time, *self._instruments.values()) for family in each.collect()]
        for family in families:  # A `_created` line for each series would double the size of a scrape.
            family.samples = [line for line in family.samples if not line.name.endswith("_created")]
        return iter(families)


def _instrument(metric: Metric) -> Counter | Histogram:
    if metric.buckets:
        return Histogram(metric.name, metric.help, metric.label_names, registry=None, buckets=metric.buckets)
    return Counter(metric.name, metric.help, metric.label_names, registry=None)


def _start_time_in_files() -> float:
    """Multi-process counts last as long as their files do, so every process repeats the first one's start time."""
    folder = multiprocess_folder()
    files = [] if folder is None else [str(path) for path in Path(folder).glob("gauge_max_*.db")]
    families = MultiProcessCollector.merge(files)  # type: ignore[no-untyped-call]
    return next((family.samples[0].value for family in families if family.name == START_TIME), 0.0)


_by_registry: WeakKeyDictionary[CollectorRegistry, ScrapedMetrics] = WeakKeyDictionary()


def metrics_in(registry: CollectorRegistry) -> ScrapedMetrics:
    """A registry takes each name once, so its counters carry on when `instrument()` is called again."""
    if registry not in _by_registry:
        registry.register(metrics := ScrapedMetrics())
        _by_registry[registry] = metrics
    return _by_registry[registry]


def _reset_after_fork() -> None:
    """What the parent counted is the parent's to export, and another of its threads may have held the lock."""
    for metrics in _by_registry.values():
        metrics.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
