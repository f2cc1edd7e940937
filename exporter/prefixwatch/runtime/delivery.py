"""Takes live exchanges through the analyzer, and each batch on to the store, spans, metrics and the log."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msgspec import Struct
from opentelemetry import metrics, trace

from prefixwatch.analysis.analyzer import Analyzer
from prefixwatch.analysis.batch import Batch
from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.errors import SettingsError, StoreError
from prefixwatch.logs import log, report_bug, warn_once
from prefixwatch.model.exchange import Exchange, Labels
from prefixwatch.model.observation import Observation
from prefixwatch.process import process_name, program_name
from prefixwatch.settings import Settings
from prefixwatch.store.buffered import BufferedStore
from prefixwatch.store.location import Location
from prefixwatch.store.rows import rows_of
from prefixwatch.telemetry import definitions as metric
from prefixwatch.telemetry import otlp
from prefixwatch.telemetry.endpoint import MetricsEndpoint
from prefixwatch.telemetry.logline import log_breaks
from prefixwatch.telemetry.samples import Sample, samples_of
from prefixwatch.telemetry.spans import Spans

if TYPE_CHECKING:
    from prefixwatch.telemetry.pushed import PushedMetrics

# How long a request waits for a record that another process may be about to store.
LATE_RECORD_SECONDS = 3.0
LOOK_AGAIN_SECONDS = 0.2
_MAX_WAITING_BYTES = 64 * 2**20


class Outputs(Struct):
    settings: Settings
    location: Location | StoreError
    endpoint: MetricsEndpoint
    spans: Spans
    meter_provider: metrics.MeterProvider | None = None


@contextmanager
def _apart() -> Iterator[None]:
    """One output's fault, or that of the application's processor or handler behind it, doesn't stop the others."""
    try:
        yield
    except Exception as error:
        report_bug(error)


class Delivery:
    """Used by the worker thread, apart from `flush_exporters` and `close`."""

    def __init__(self, outputs: Outputs, between_steps: Callable[[], None]) -> None:
        settings = outputs.settings
        self.store = BufferedStore(settings, outputs.location)
        self.analyzer = Analyzer(
            self.store.key,
            self.store,
            keep_text=settings.capture_content,
            on_error=self._lose,
            between_steps=between_steps,
        )
        self.waiting: list[ParsedExchange] = []
        self._look_again_at = 0.0
        self._defaults = Labels()
        self._endpoint = outputs.endpoint
        self._dropped: Counter[str] = Counter()
        self._renewed = time.monotonic()
        self._started: list[tuple[trace.Span, int]] = []
        self._observations: list[Observation] = []
        self._spans = outputs.spans
        self._service_from_environment = otlp.service_of(otlp.environment_resource())
        self._pushed: PushedMetrics | None = None
        if settings.push_metrics or outputs.meter_provider or otlp.wants_metrics():
            from prefixwatch.telemetry import pushed  # The metrics SDK is slow to load.

            try:
                resource = otlp.own_resource(settings.integration or program_name(), process_name())
                self._pushed = pushed.PushedMetrics(outputs.meter_provider, resource)
            except (SettingsError, ValueError) as error:
                log.warning("metrics won't be pushed: %s", error)

    def deliver(
        self, exchanges: list[Exchange], overflowed: int, may_wait: Callable[[ParsedExchange], bool] | None
    ) -> None:
        """`overflowed` exchanges found the queue full."""
        self._dropped["queue_full"] += overflowed
        self._prepare()
        batch = None
        if exchanges or self.waiting:
            batch = self._analyse(exchanges, may_wait if self.store.is_readable else None)
        self.store.sweep()
        samples = samples_of(batch) if batch else []
        if exchanges:
            samples.append(Sample(metric.DELAY, (), max(0.0, time.time() - exchanges[0].ended)))
        self._publish(samples, len(batch.observations) if batch else 0)
        self._observations = batch.observations if batch else []

    def look_again_now(self) -> None:
        self._look_again_at = 0.0

    def announce(self) -> None:
        """End the last batch's spans and log its breaks. This runs the application's code, so it needs no lock."""
        started, observations, self._started, self._observations = self._started, self._observations, [], []
        with _apart():
            self._spans.end(started)
        with _apart():
            log_breaks(observations)

    def flush_exporters(self) -> None:
        with _apart():
            self._spans.flush()
        with _apart():
            if self._pushed:
                self._pushed.flush()

    def give_up_backlog(self) -> None:
        """The process is ending, so what the store hasn't taken is lost, and is counted as such."""
        self.store.shed(0)
        if self.store.dropped:
            log.warning("%d observations weren't stored", self.store.dropped)
        self._publish([], 0)

    def close(self) -> None:
        self._spans.close()
        if self._pushed:
            self._pushed.close()

    def _prepare(self) -> None:
        store, analyzer = self.store, self.analyzer
        store.recover()
        analyzer.set_store_readable(store.is_up)
        if store.was_replaced:
            store.was_replaced = False
            analyzer.save_again()
        elif store.is_up and time.monotonic() - self._renewed > store.renew_every:
            self._renewed = time.monotonic()
            analyzer.forget()
        with _apart():
            resource = self._spans.refresh()
            name, version = otlp.service_of(resource) if resource else ("", "")
            fallback = self._service_from_environment
            self._defaults = Labels(name or fallback[0], release=version or fallback[1])

    def _analyse(self, exchanges: list[Exchange], may_wait: Callable[[ParsedExchange], bool] | None) -> Batch | None:
        cases, now = self.analyzer.parse(exchanges, self._defaults), time.time()
        at_stake = len(cases) + len(self.waiting)
        if sum([case.exchange.size for case in self.waiting]) > _MAX_WAITING_BYTES:
            may_wait = None
        if may_wait is None or not cases or now >= self._look_again_at:
            cases, self.waiting, self._look_again_at = self.waiting + cases, [], now + LOOK_AGAIN_SECONDS
        deadline = now - LATE_RECORD_SECONDS
        try:
            batch = self.analyzer.analyse(
                cases, lambda case: bool(may_wait and case.exchange.ended > deadline and may_wait(case))
            )
            self.waiting += batch.deferred
            with _apart():
                self._started = self._spans.start(batch.observations)
            self.store.write(rows_of(batch, int(time.time())))
        except Exception as error:
            self.store.disconnect()
            self._lose(error, at_stake - len(self.waiting))
            return None
        return batch

    def _publish(self, samples: list[Sample], made: int) -> None:
        store, dropped = self.store, self._dropped
        if dropped["queue_full"]:
            warn_once("queue", "the queue is full, so observations are being dropped; see PREFIXWATCH_QUEUE_MEGABYTES")
        health = [
            Sample(metric.OBSERVATIONS, (), made + dropped.total()),
            Sample(metric.STORED, (), store.stored),
            Sample(metric.STORE_ERRORS, (), store.errors),
            Sample(metric.OBSERVATIONS_DROPPED, ("store",), store.dropped),
            *(Sample(metric.OBSERVATIONS_DROPPED, (reason,), number) for reason, number in dropped.items()),
        ]
        store.stored = store.errors = store.dropped = 0
        dropped.clear()
        samples += [sample for sample in health if sample.value]
        with _apart():
            self._endpoint.publish(samples)
        with _apart():
            if self._pushed:
                self._pushed.apply(samples)

    def _lose(self, error: Exception, number: int = 1) -> None:
        self._dropped["internal_error"] += number
        report_bug(error)
