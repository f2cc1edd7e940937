"""Spans, metrics and log lines. One output's fault doesn't stop the others.

An exporter can hang, so those of our own are called only by the export thread, and the worker never waits for them.
"""

import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from opentelemetry import context
from opentelemetry.sdk.resources import Resource

from prefixwatch.errors import SettingsError
from prefixwatch.logs import guarded, log
from prefixwatch.model.exchange import Labels
from prefixwatch.model.observation import Observation
from prefixwatch.model.pacing import Pace
from prefixwatch.process import Empty, Event, SimpleQueue, process_name, program_name
from prefixwatch.runtime import hub
from prefixwatch.runtime.outputs import Outputs, open_endpoint
from prefixwatch.telemetry import otlp
from prefixwatch.telemetry.logline import log_breaks
from prefixwatch.telemetry.samples import Sample
from prefixwatch.telemetry.spans import Spans, StartedSpan

if TYPE_CHECKING:
    from prefixwatch.telemetry.pushed import PushedMetrics

_TICK_SECONDS = 1.0
# How long OpenTelemetry's SDK keeps spans and metrics before it exports them, by default, with a margin.
_SPAN_DELAY_SECONDS = 6.0
_METRIC_DELAY_SECONDS = 61.0


class Exports:
    def __init__(self, outputs: Outputs, on_progress: Callable[[], None]) -> None:
        settings, self._on_progress = outputs.settings, on_progress
        # A restarted container repeats its host and pid, and would continue another process's cumulative series.
        instance = f"{process_name()}:{secrets.token_hex(4)}"
        resource = otlp.own_resource(settings.integration or program_name(), instance)
        self._spans = Spans(outputs.tracer_provider, resource)
        self._environment_service = otlp.service_of(otlp.environment_resource())
        self._endpoint = outputs.endpoint or open_endpoint(settings)
        self._pushed: PushedMetrics | None = None
        with guarded():
            self._pushed = _pushed_metrics(outputs, resource)
        with guarded():
            self._spans.follow_provider()
        self._tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._unsent_until = 0.0
        self._is_stopped = False

    @property
    def has_unsent(self) -> bool:
        return time.monotonic() < self._unsent_until or self._spans.has_unsent

    def default_labels(self) -> Labels:
        """From the service that the application's tracer provider describes, which it may set at any time."""
        name, version = "", ""
        with guarded():
            if resource := self._spans.follow_provider():
                name, version = otlp.service_of(resource)
        return Labels(name or self._environment_service[0], release=version or self._environment_service[1])

    def start_spans(self, observations: list[Observation], pace: Pace) -> tuple[list[StartedSpan], list[str]]:
        """Also returns each observation's trace id, or "" if its trace isn't exported."""
        with guarded():
            return self._spans.start(pace(observations))
        return [], [""] * len(observations)

    def publish(self, samples: list[Sample]) -> None:
        """Called with no samples too, since the metrics port may have come free."""
        if self._endpoint:
            _on_hub(partial(self._endpoint.publish, samples))
        if self._pushed and samples:
            self._expect_export_within(_METRIC_DELAY_SECONDS)
            if self._pushed.is_own:
                self._tasks.put(partial(self._pushed.apply, samples))
            else:
                _on_hub(partial(self._pushed.apply, samples))

    def announce(self, spans: list[StartedSpan], observations: list[Observation], pace: Pace) -> None:
        """End a batch's spans and log its breaks, which runs the application's processors and handlers."""
        if spans:
            _on_hub(partial(self._spans.end, pace(spans)))
            if self._spans.is_own:
                self._wake()
            else:
                self._expect_export_within(_SPAN_DELAY_SECONDS)
        if observations:
            _on_hub(partial(log_breaks, pace(observations)))

    def flush(self, when_done: list[Event], *, stop: bool) -> None:
        """Returns at once. The export thread sets the events."""
        self._tasks.put(partial(self._flush, when_done, self._unsent_until, stop))

    def run(self) -> None:
        """The export thread."""
        # Or an instrumented HTTP client would make a span of each export.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        for name in list(logging.root.manager.loggerDict):
            if name.startswith("opentelemetry.exporter."):
                hub.route_records(logging.getLogger(name))
        while not self._is_stopped:
            pushes = self._pushed is not None and self._pushed.is_own
            with guarded(), suppress(Empty):
                self._tasks.get(timeout=_TICK_SECONDS if pushes or self.has_unsent else None)()
                while not self._is_stopped:
                    self._tasks.get_nowait()()
            if not self._is_stopped:
                self._send_what_is_due()

    def _expect_export_within(self, seconds: float) -> None:
        self._unsent_until = max(self._unsent_until, time.monotonic() + seconds)
        self._wake()

    def _wake(self) -> None:
        if self._tasks.empty():
            self._tasks.put(lambda: None)

    def _send_what_is_due(self) -> None:
        with guarded():
            if self._spans.is_own:
                self._spans.flush()
        with guarded():
            if self._pushed and self._pushed.is_own:
                self._pushed.push_if_due()
        self._on_progress()

    def _flush(self, when_done: list[Event], unsent_until: float, stop: bool) -> None:
        outputs: list[Spans | PushedMetrics] = [self._spans, self._pushed] if self._pushed else [self._spans]
        for output in outputs:
            with guarded():
                if output.is_own:
                    output.flush()
                else:
                    _on_hub(output.flush)
            with guarded():
                if stop:
                    output.close()
        if self._unsent_until == unsent_until:
            self._unsent_until = 0.0
        self._is_stopped = stop
        self._on_progress()
        for event in when_done:
            event.set()


def _pushed_metrics(outputs: Outputs, resource: Resource) -> "PushedMetrics | None":
    if not (outputs.settings.push_metrics or outputs.meter_provider or otlp.wants_metrics()):
        return None
    from prefixwatch.telemetry.pushed import PushedMetrics  # The metrics SDK is slow to load.

    try:
        return PushedMetrics(outputs.meter_provider, resource)
    except (SettingsError, ValueError) as error:
        log.warning("metrics won't be pushed: %s", error)
        return None


def _on_hub(function: Callable[[], None]) -> None:
    hub.call(guarded()(function))
