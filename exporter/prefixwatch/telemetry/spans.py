"""One `prefixwatch.observe` span per response."""

import os
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Link, NonRecordingSpan, Span, StatusCode

from prefixwatch.errors import SettingsError
from prefixwatch.logs import log
from prefixwatch.model.observation import Observation, public_id
from prefixwatch.telemetry import otlp

SPAN_NAME = "prefixwatch.observe"

_ROOT = Context()
# The SDK's default of 2,048 is less than one burst of batches.
_OWN_QUEUE_SIZE = 16_384


class Spans:
    def __init__(self, provider: trace.TracerProvider | None, own_resource: Resource) -> None:
        self._given, self._own_resource = provider, own_resource
        self._own: TracerProvider | None = None
        self._may_export = otlp.wants_traces()
        self._provider: Any = None
        self._tracer: trace.Tracer | None = None
        self.refresh()

    def refresh(self) -> Resource | None:
        """Follow the application, which may set its provider late. Returns the provider's resource, if it is theirs."""
        provider: trace.TracerProvider | None = self._given or trace.get_tracer_provider()
        if isinstance(provider, trace.ProxyTracerProvider):
            provider = self._own or self._make_own()
        if provider is not self._provider:
            self._provider, self._tracer = provider, provider.get_tracer("prefixwatch") if provider else None
        return None if provider is self._own else getattr(provider, "resource", None)

    def start(self, observations: list[Observation]) -> list[tuple[Span, int]]:
        """Starting comes apart from ending, so that the store gets each trace id and never waits for an exporter."""
        if (tracer := self._tracer) is None:
            return []
        started = []
        for observation in observations:
            parent, found = observation.parent_span, observation.new_break
            context, links = _ROOT, None
            if parent and parent.is_valid:
                if found and not parent.trace_flags.sampled:
                    links = [Link(parent)]
                else:
                    context = trace.set_span_in_context(NonRecordingSpan(parent), _ROOT)
            start_time = int(observation.time * 1e9)
            span = tracer.start_span(
                SPAN_NAME, context, attributes=_attributes(observation), links=links, start_time=start_time
            )
            if not span.is_recording():
                continue
            if context is _ROOT:
                observation.trace_id = f"{span.get_span_context().trace_id:032x}"
            if found:
                found.trace_id = observation.trace_id
            if observation.status >= 400 and observation.verdict == "mismatch":
                span.set_status(StatusCode.ERROR, "a thinking block failed the prefix check")
            started.append((span, int(observation.ended * 1e9)))
        return started

    @staticmethod
    def end(started: list[tuple[Span, int]]) -> None:
        for span, end_time in started:
            span.end(end_time)

    def flush(self) -> None:
        if hasattr(self._provider, "force_flush"):
            self._provider.force_flush()

    def close(self) -> None:
        if self._own:
            self._own.shutdown()

    def _make_own(self) -> TracerProvider | None:
        if self._may_export:
            self._may_export = False
            try:
                size = None if "OTEL_BSP_MAX_QUEUE_SIZE" in os.environ else _OWN_QUEUE_SIZE
                processor = BatchSpanProcessor(otlp.exporter("traces"), max_queue_size=size)
            except (SettingsError, ValueError) as error:
                log.warning("spans won't be exported: %s", error)
                return None
            self._own = TracerProvider(resource=self._own_resource, shutdown_on_exit=False)
            self._own.add_span_processor(processor)
        return self._own


def _attributes(observation: Observation) -> dict[str, Any]:
    series, entries, found = observation.series, observation.entries, observation.new_break
    optional = {
        "gen_ai.request.model": observation.requested_model,
        "gen_ai.response.model": observation.served_model,
        "gen_ai.response.id": observation.response_id,
        "gen_ai.conversation.id": observation.conversation_name,
        "prefixwatch.release": series.release,
        "prefixwatch.analysis_skipped": observation.skipped,
    }
    attributes: dict[str, Any] = {
        "gen_ai.provider.name": observation.provider,
        "prefixwatch.verdict": observation.verdict,
        "prefixwatch.account": series.account,
        "prefixwatch.integration": series.integration,
        **{name: value for name, value in optional.items() if value},
    }
    if entries is not None:
        attributes["prefixwatch.transformation.types"] = [entry.type for entry in entries]
        attributes["prefixwatch.transformation.reasons"] = [entry.reason for entry in entries]
        attributes["prefixwatch.transformation.paths"] = [entry.path for entry in entries]
    if observation.status >= 400:
        attributes["http.response.status_code"] = observation.status
    if found:
        attributes |= {
            "prefixwatch.break.cause": found.first_edit.cause,
            "prefixwatch.break.path": found.first_edit.path,
            "prefixwatch.break.block": found.block,
            "prefixwatch.break.outcome": found.outcome,
            "prefixwatch.break.finding": found.finding,
            "prefixwatch.conversation": public_id(observation.conversation),
        }
    return attributes
