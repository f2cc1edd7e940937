"""Applies samples to OpenTelemetry instruments, for processes that don't live long enough to be scraped."""

import math
import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource

from prefixwatch.logs import report_bug
from prefixwatch.telemetry import otlp
from prefixwatch.telemetry.cardinality import LabelCap
from prefixwatch.telemetry.definitions import METRICS, START_TIME, START_TIME_HELP, Metric
from prefixwatch.telemetry.samples import Sample

_DEFAULT_INTERVAL_MS = 60_000
_CLOCK_CHECK_SECONDS = 1.0


class PushedMetrics:
    def __init__(self, provider: metrics.MeterProvider | None, resource: Resource) -> None:
        provider = provider or metrics.get_meter_provider()
        interval = _interval_seconds()
        self._own = None
        if not hasattr(provider, "force_flush"):
            # The reader's own timer would go on in a forked child, and export the parent's counts again.
            reader = PeriodicExportingMetricReader(otlp.exporter("metrics"), math.inf)
            provider = self._own = MeterProvider([reader], resource, shutdown_on_exit=False)
        self._provider: Any = provider
        meter = provider.get_meter("prefixwatch")
        start_time = [metrics.Observation(time.time())]
        meter.create_observable_gauge(START_TIME, [lambda _: start_time], "", START_TIME_HELP)
        self._record = {name: _recorder(meter, metric) for name, metric in METRICS.items()}
        self._cap = LabelCap()
        self.apply(())
        self._closed = threading.Event()
        if self._own:
            threading.Thread(target=self._push_every, args=(interval,), name="prefixwatch-push", daemon=True).start()

    def apply(self, samples: Iterable[Sample]) -> None:
        for metric, labels, sample in self._cap.apply(samples):
            if sample or not metric.buckets:
                attributes = dict(zip(metric.label_names, labels, strict=True))
                self._record[metric.name](sample.value if sample else 0, attributes)

    def flush(self) -> None:
        self._provider.force_flush()

    def close(self) -> None:
        self._closed.set()
        if self._own:
            self._own.shutdown()

    def _push_every(self, interval: float) -> None:
        """Goes by the wall clock, so that a process that was frozen pushes as soon as it runs again."""
        pushed = time.time()
        while not self._closed.wait(min(interval, _CLOCK_CHECK_SECONDS)):
            if abs(time.time() - pushed) >= interval:
                pushed = time.time()
                try:
                    self.flush()
                except Exception as error:
                    report_bug(error)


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
