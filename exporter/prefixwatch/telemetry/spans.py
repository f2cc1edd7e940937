"""One `prefixwatch.observe` span per response."""

from collections.abc import Iterable
from copy import copy
from typing import Any, NamedTuple

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Tracer, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON
from opentelemetry.trace import Link, NonRecordingSpan, Span, SpanContext, StatusCode

from prefixwatch.errors import SettingsError
from prefixwatch.logs import log, warn_once
from prefixwatch.model.observation import Observation
from prefixwatch.model.occurrence import public_id
from prefixwatch.process import sharing_gil
from prefixwatch.telemetry import otlp
from prefixwatch.telemetry.span_queue import SpanQueue

SPAN_NAME = "prefixwatch.observe"

_ROOT = Context()


class StartedSpan(NamedTuple):
    span: Span
    end_time: int


class Spans:
    def __init__(self, provider: trace.TracerProvider | None, own_resource: Resource) -> None:
        self._given, self._own_resource = provider, own_resource
        self._own: TracerProvider | None = None
        self._queue: SpanQueue | None = None
        self._may_make_own = otlp.wants_traces()
        self._provider: Any = None
        self._tracer: trace.Tracer | None = None
        self._always_on_tracer: trace.Tracer | None = None

    @property
    def is_own(self) -> bool:
        """Whether the provider is ours, in which case nothing is exported but by `flush`."""
        return self._provider is self._own

    def follow_provider(self) -> Resource | None:
        """The application may set its provider late. Returns the provider's resource, if it is the application's."""
        provider: trace.TracerProvider | None = self._given or trace.get_tracer_provider()
        if isinstance(provider, trace.ProxyTracerProvider):
            provider = self._own or self._make_own()
        if provider is not self._provider:
            self._provider, self._tracer = provider, provider.get_tracer("prefixwatch") if provider else None
            self._always_on_tracer = _sampling_everything(self._tracer)
        return None if self.is_own else getattr(provider, "resource", None)

    def start(self, observations: Iterable[Observation]) -> tuple[list[StartedSpan], list[str]]:
        """Also returns each observation's trace id, or "" if its trace isn't sampled.

        Spans are ended separately, so that the store gets the trace ids and never waits for an exporter.
        """
        started, trace_ids = [], []
        for observation in sharing_gil(observations):
            span = self._start(observation)
            if span.is_recording():
                started.append(StartedSpan(span, int(observation.ended * 1e9)))
            own_context = span.get_span_context() if span.is_recording() else None
            trace_ids.append(_sampled_trace_id(own_context) or _sampled_trace_id(observation.parent_span))
        return started, trace_ids

    @staticmethod
    def end(started: Iterable[StartedSpan]) -> None:
        for span, end_time in sharing_gil(started):
            span.end(end_time)

    def flush(self) -> None:
        if hasattr(self._provider, "force_flush"):
            self._provider.force_flush()

    def close(self) -> None:
        if self._own:
            self._own.shutdown()

    def _start(self, observation: Observation) -> Span:
        parent, is_notable = observation.parent_span, bool(observation.occurrences and observation.notable)
        tracer = self._always_on_tracer if is_notable else self._tracer
        if tracer is None:
            return trace.INVALID_SPAN
        if self.is_own and self._queue and self._queue.is_full(is_notable=is_notable):
            warn_once("spans", "the OTLP endpoint isn't keeping up, so spans are being dropped")
            return trace.INVALID_SPAN
        context, links = _ROOT, None
        if parent and parent.is_valid:
            if is_notable and not parent.trace_flags.sampled:
                links = [Link(parent)]
            else:
                context = trace.set_span_in_context(NonRecordingSpan(parent), _ROOT)
        span = tracer.start_span(
            SPAN_NAME, context, attributes=_attributes(observation), links=links, start_time=int(observation.time * 1e9)
        )
        if observation.status >= 400 and observation.verdict == "mismatch":
            span.set_status(StatusCode.ERROR, "a thinking block failed the prefix check")
        elif any(each.kind == "corrupted" for each in observation.occurrences):
            span.set_status(StatusCode.ERROR, "a thinking block didn't come back as it was received")
        return span

    def _make_own(self) -> TracerProvider | None:
        if self._may_make_own:
            self._may_make_own = False
            try:
                self._queue = SpanQueue(otlp.exporter("traces"))
            except (SettingsError, ValueError) as error:
                log.warning("spans won't be exported: %s", error)
                return None
            self._own = TracerProvider(resource=self._own_resource, shutdown_on_exit=False)
            self._own.add_span_processor(self._queue)
        return self._own


def _sampling_everything(tracer: trace.Tracer | None) -> trace.Tracer | None:
    """A copy of the SDK's tracer with another sampler, unless tracing is off. The API has no way to force a span."""
    if not isinstance(tracer, Tracer) or tracer.sampler is ALWAYS_OFF:
        return tracer
    tracer = copy(tracer)
    tracer.sampler = ALWAYS_ON
    return tracer


def _sampled_trace_id(context: SpanContext | None) -> str:
    return f"{context.trace_id:032x}" if context and context.is_valid and context.trace_flags.sampled else ""


def _attributes(observation: Observation) -> dict[str, Any]:
    series, entries, found = observation.series, observation.entries, observation.new_break
    optional = {
        "gen_ai.request.model": observation.requested_model,
        "gen_ai.response.model": observation.served_model,
        "gen_ai.response.id": observation.response_id,
        "gen_ai.conversation.id": observation.conversation_name,
        "prefixwatch.release": series.release,
        "prefixwatch.analysis_skipped": observation.skipped,
        "prefixwatch.wasted_cache_tokens": observation.tally.wasted_cache_tokens,
        "prefixwatch.cache_miss_reason": observation.cache_miss_reason,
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
        }
    if observation.shares:
        # A request that pays for an earlier break has no edit of its own, so its path is the finding's place.
        paths = {id: each.edit_of(id).path for each in observation.occurrences for id in each.findings}
        shares = {share.finding: share for share in observation.shares}.values()
        attributes |= {
            "prefixwatch.findings.ids": [each.finding for each in shares],
            "prefixwatch.findings.kinds": [each.kind for each in shares],
            "prefixwatch.findings.causes": [each.cause for each in shares],
            "prefixwatch.findings.paths": [paths.get(each.finding, each.place) for each in shares],
            "prefixwatch.conversation": public_id(observation.conversation),
        }
    return attributes
