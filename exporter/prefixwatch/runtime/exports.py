"""Spans, metrics and log lines. One output's fault doesn't stop the others.

An exporter can hang, so sending is left to a second thread, and the worker never waits for it.
"""

import logging
import secrets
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
from prefixwatch.process import Empty, Event, OnDemandThread, SimpleQueue, process_name, program_name
from prefixwatch.runtime import hub
from prefixwatch.runtime.outputs import Outputs
from prefixwatch.telemetry import otlp
from prefixwatch.telemetry.logline import FindingLog
from prefixwatch.telemetry.samples import Sample
from prefixwatch.telemetry.spans import Spans, StartedSpan

if TYPE_CHECKING:
    from prefixwatch.telemetry.pushed import PushedMetrics

_TICK_SECONDS = 1.0


class Exports:
    def __init__(self, outputs: Outputs) -> None:
        # A restarted container repeats its host and pid, and would continue another process's cumulative series.
        instance = f"{process_name()}:{secrets.token_hex(4)}"
        resource = otlp.own_resource(outputs.settings.integration or program_name(), instance)
        self._spans = Spans(outputs.tracer_provider, resource)
        self._environment_service = otlp.service_of(otlp.environment_resource())
        self._endpoint = outputs.endpoint
        self._log = FindingLog(text_is_kept=bool(outputs.capture_path or outputs.settings.capture_content))
        self._pushed: PushedMetrics | None = None
        with guarded():
            self._pushed = _pushed_metrics(outputs, resource) if outputs.pushes_metrics else None
        self._tasks: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._sender = OnDemandThread("prefixwatch-export", lambda: not self._tasks.empty(), self._run_tasks)
        for name in list(logging.root.manager.loggerDict):
            if name.startswith("opentelemetry.exporter."):
                hub.route_records(logging.getLogger(name))

    def default_labels(self) -> Labels:
        """From the service that the application's tracer provider describes, which it may set at any time."""
        name, version = "", ""
        with guarded():
            if resource := self._spans.follow_provider():
                name, version = otlp.service_of(resource)
        return Labels(name or self._environment_service[0], release=version or self._environment_service[1])

    def start_spans(self, observations: list[Observation]) -> tuple[list[StartedSpan], list[str]]:
        """Also returns each observation's trace id, or "" if its trace isn't exported."""
        with guarded():
            return self._spans.start(observations)
        return [], [""] * len(observations)

    def publish(self, samples: list[Sample]) -> None:
        """Called with no samples too, since the metrics port may have come free."""
        if self._endpoint:
            hub.call(partial(self._endpoint.publish, samples))
        if self._pushed and samples:
            run = self._send if self._pushed.is_own else hub.call
            run(partial(self._pushed.apply, samples))

    def announce(self, spans: list[StartedSpan], observations: list[Observation]) -> None:
        """End a batch's spans and log its findings, which runs the application's processors and handlers."""
        if spans and self._spans.is_own:
            self._spans.end(spans)
            self._send(self._spans.flush)
        elif spans:
            hub.call(partial(self._spans.end, spans))
        if observations:
            hub.call(partial(self._log.add, observations))

    def flush(self, done: Event) -> None:
        """Returns at once."""
        self._send(partial(self._flush, done))

    def close(self) -> None:
        pushed, self._pushed = self._pushed, None
        if pushed:
            self._send(pushed.close)
        if self._spans.is_own:
            self._send(self._spans.close)

    def _flush(self, done: Event) -> None:
        def flush(*, is_own: bool) -> None:
            for output in (self._spans, self._pushed):
                if output and output.is_own == is_own:
                    with guarded():
                        output.flush()

        def flush_the_applications() -> None:
            flush(is_own=False)
            done.set()

        flush(is_own=True)
        hub.call(flush_the_applications)

    def _send(self, task: Callable[[], object]) -> None:
        self._tasks.put(task)
        self._sender.start(or_work_here=True)

    def _run_tasks(self, may_wait: bool) -> None:
        """The thread stays only to push metrics at their interval."""
        # Or an instrumented HTTP client would make a span of each export.
        token = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        while not self._tasks.empty() or (may_wait and self._pushed and self._pushed.is_own):
            with guarded(), suppress(Empty):
                self._tasks.get(timeout=_TICK_SECONDS)()
            with guarded():
                if pushed := self._pushed:
                    pushed.push_if_due()
        context.detach(token)


def _pushed_metrics(outputs: Outputs, resource: Resource) -> "PushedMetrics | None":
    from prefixwatch.telemetry.pushed import PushedMetrics  # `Outputs` has loaded it.

    try:
        return PushedMetrics(outputs.meter_provider, resource)
    except (SettingsError, ValueError) as error:
        log.warning("metrics won't be pushed: %s", error)
        return None
