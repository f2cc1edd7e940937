"""Applies samples to OpenTelemetry instruments, for processes that don't live long enough to be scraped."""

import math
import os
import threading
import time
from collections.abc import Iterable
from typing import Any

from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource

from prefixwatch.telemetry import otlp
from prefixwatch.telemetry.definitions import METRICS, Metric
from prefixwatch.telemetry.samples import LabelCap, Sample

_DEFAULT_INTERVAL_MS = 60_000


class PushedMetrics:
    def __init__(self, provider: metrics.MeterProvider | None, resource: Resource) -> None:
        provider = provider or metrics.get_meter_provider()
        self._own = None
        self._interval = float(os.environ.get("OTEL_METRIC_EXPORT_INTERVAL") or _DEFAULT_INTERVAL_MS) / 1000
        self._due = time.monotonic() + self._interval
        if not hasattr(provider, "force_flush"):
            # The reader's own timer would go on in a forked child, and export the parent's counts again.
            reader = PeriodicExportingMetricReader(otlp.exporter("metrics"), math.inf)
            provider = self._own = MeterProvider([reader], resource, shutdown_on_exit=False)
        self._provider: Any = provider
        meter = provider.get_meter("prefixwatch")
        self._record = {name: _recorder(meter, metric) for name, metric in METRICS.items()}
        self._cap = LabelCap()

    def apply(self, samples: Iterable[Sample]) -> None:
        for metric, labels, sample in self._cap.apply(samples):
            if sample or not metric.buckets:
                attributes = dict(zip(metric.label_names, labels, strict=True))
                self._record[metric.name](sample.value if sample else 0, attributes)
        if self._own and time.monotonic() >= self._due:
            self._due = time.monotonic() + self._interval
            threading.Thread(target=self.flush, name="prefixwatch-push", daemon=True).start()

    def flush(self) -> None:
        self._provider.force_flush()

    def close(self) -> None:
        if self._own:
            self._own.shutdown()


def _recorder(meter: metrics.Meter, metric: Metric) -> Any:
    """Backends add `_total` to a counter's name, which gives the name that a scrape has."""
    if metric.buckets:
        return meter.create_histogram(
            metric.name, "", metric.help, explicit_bucket_boundaries_advisory=metric.buckets
        ).record
    return meter.create_counter(metric.name.removesuffix("_total"), "", metric.help).add
