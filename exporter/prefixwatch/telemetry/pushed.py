"""Applies samples to OpenTelemetry instruments, for processes that don't live long enough to be scraped."""

import math
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource

from prefixwatch.telemetry import otlp
from prefixwatch.telemetry.cardinality import LabelCap
from prefixwatch.telemetry.definitions import METRICS, START_TIME, START_TIME_HELP, Metric
from prefixwatch.telemetry.samples import Sample

_DEFAULT_INTERVAL_MS = 60_000


class PushedMetrics:
    def __init__(self, provider: metrics.MeterProvider | None, resource: Resource) -> None:
        provider = provider or metrics.get_meter_provider()
        self._interval, self._pushed_at = _interval_seconds(), time.time()
        self.is_own = not hasattr(provider, "force_flush")
        """Whether the provider is ours. The application's has its own timer and shutdown."""
        if self.is_own:
            # The reader's own timer would go on in a forked child, and export the parent's counts again.
            reader = PeriodicExportingMetricReader(otlp.exporter("metrics"), math.inf)
            provider = MeterProvider([reader], resource, shutdown_on_exit=False)
        self._provider: Any = provider
        meter = provider.get_meter("prefixwatch")
        start_time = [metrics.Observation(time.time())]
        meter.create_observable_gauge(START_TIME, [lambda _: start_time], "", START_TIME_HELP)
        self._record = {name: _recorder(meter, metric) for name, metric in METRICS.items()}
        self._cap = LabelCap()
        self.apply(())

    def apply(self, samples: Iterable[Sample]) -> None:
        for metric, labels, sample in self._cap.apply(samples):
            if sample or not metric.buckets:
                attributes = dict(zip(metric.label_names, labels, strict=True))
                self._record[metric.name](sample.value if sample else 0, attributes)

    def push_if_due(self) -> None:
        """Goes by the wall clock, so that a process that was frozen pushes as soon as it runs again."""
        if self.is_own and abs(time.time() - self._pushed_at) >= self._interval:
            self.flush()

    def flush(self) -> None:
        self._pushed_at = time.time()
        self._provider.force_flush()

    def close(self) -> None:
        if self.is_own:
            self._provider.shutdown()


def _interval_seconds() -> float:
    with suppress(ValueError):
        if (milliseconds := float(os.environ.get("OTEL_METRIC_EXPORT_INTERVAL") or _DEFAULT_INTERVAL_MS)) > 0:
            return milliseconds / 1000
    raise ValueError("OTEL_METRIC_EXPORT_INTERVAL must be a positive number of milliseconds.")


def _recorder(meter: metrics.Meter, metric: Metric) -> Any:
    """Backends add `_total` to a counter's name, which gives the name that a scrape has."""
    if metric.buckets:
        return meter.create_histogram(
            metric.name, "", metric.help, explicit_bucket_boundaries_advisory=metric.buckets
        ).record
    return meter.create_counter(metric.name.removesuffix("_total"), "", metric.help).add
