"""Applies samples to a Prometheus registry."""

import os
import threading
from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

from prometheus_client import CollectorRegistry, Counter, Histogram

from prefixwatch.telemetry.definitions import METRICS, Metric
from prefixwatch.telemetry.samples import LabelCap, Sample


class PrometheusMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._families = {name: _family(metric, registry) for name, metric in METRICS.items()}
        self._children: dict[tuple[str, tuple[str, ...]], Any] = {}
        self._cap = LabelCap()
        self.lock = threading.Lock()
        self.apply(())

    def apply(self, samples: Iterable[Sample]) -> None:
        with self.lock:
            for metric, labels, sample in self._cap.apply(samples):
                child = self._children.get((metric.name, labels)) or self._child(metric.name, labels)
                if sample and metric.buckets:
                    child.observe(sample.value)
                elif sample:
                    child.inc(sample.value, {"trace_id": sample.trace_id} if sample.trace_id else None)

    def _child(self, name: str, labels: tuple[str, ...]) -> Any:
        family = self._families[name]
        child = self._children[name, labels] = family.labels(*labels) if labels else family
        return child


_by_registry: WeakKeyDictionary[CollectorRegistry, PrometheusMetrics] = WeakKeyDictionary()


def metrics_in(registry: CollectorRegistry) -> PrometheusMetrics:
    """A registry takes each name once, so its counters carry on when `instrument()` is called again."""
    if registry not in _by_registry:
        _by_registry[registry] = PrometheusMetrics(registry)
    return _by_registry[registry]


def _family(metric: Metric, registry: CollectorRegistry) -> Counter | Histogram:
    if metric.buckets:
        return Histogram(metric.name, metric.help, metric.label_names, registry=registry, buckets=metric.buckets)
    return Counter(metric.name, metric.help, metric.label_names, registry=registry)


def _renew_locks() -> None:
    for metrics in _by_registry.values():
        metrics.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)
