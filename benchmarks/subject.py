"""An application, in a process of its own, that is bare or has one instrumentor. `lockstep` drives it.

For each line that it reads, it makes that many calls. Until the first 0, they are its warm-up. At the second, it prints
what the calls since then cost the whole process.
"""

import asyncio
import gc
import importlib
import inspect
import json
import logging
import os
import re
import sys
import time
from contextlib import suppress
from itertools import islice
from random import Random

import anthropic
import httpx2
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from benchmarks.harness import bytes_written
from benchmarks.sessions import plays, sessions_of
from benchmarks.workload import SHAPES, Workload, as_stream

PEERS = {
    "official": "opentelemetry.instrumentation.genai.anthropic",
    "openllmetry": "opentelemetry.instrumentation.anthropic",
    "openinference": "openinference.instrumentation.anthropic",
}


class Counting(SpanExporter):
    spans = 0

    def export(self, spans):
        self.spans += len(spans)
        return SpanExportResult.SUCCESS


class Upstream(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    def prepare(self, status, content_type, chunks):
        self.status, self.chunks = status, chunks
        self.headers = {"content-type": content_type, "request-id": f"req_{os.urandom(12).hex()}"}
        self.headers["anthropic-organization-id"] = "org"

    def answer(self, request):
        return httpx2.Response(self.status, headers=self.headers, stream=self)

    def __iter__(self):
        yield from self.chunks

    async def __aiter__(self):
        for chunk in self.chunks:
            yield chunk


def sender(client):
    """A coroutine function that makes one call. `client` is `sync` or `async`."""
    upstream, is_async = Upstream(), client == "async"
    http = (httpx2.AsyncClient if is_async else httpx2.Client)(transport=httpx2.MockTransport(upstream.answer))
    sdk = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
    messages = sdk(api_key="x", http_client=http, timeout=60, max_retries=0, open_telemetry=False).messages
    known = inspect.signature(messages.create).parameters

    async def send(request, status, content_type, chunks):
        upstream.prepare(status, content_type, chunks)
        arguments = {name: value for name, value in request.items() if name in known}
        others = {name: value for name, value in request.items() if name not in known}
        with suppress(anthropic.BadRequestError):
            reply = messages.create(**arguments, extra_body=others or None)
            if is_async:
                reply = await reply
            if request.get("stream"):
                _ = [None async for _ in reply] if is_async else [None for _ in reply]

    return send


def synthetic_call(request, response, events=0):
    """The arguments of `send` for a step of a `Workload`."""
    if events:
        return request | {"stream": True}, 200, "text/event-stream", as_stream(response, events)
    return request, 200, "application/json", [json.dumps(response).encode()]


def calls_of(traffic, seed):
    """The arguments of `send`, without end."""
    shape = SHAPES.get(traffic.removesuffix(", broken"))
    if shape:
        for step in Workload(shape, traffic.endswith("broken"), seed).interleaved():
            yield synthetic_call(*step, shape.events)
    for turn in plays(sessions_of(traffic), Random(seed)):
        yield json.loads(turn.request), turn.status, turn.content_type, re.split(rb"(?<=\n\n)(?=.)", turn.response)


def instrument(name, store):
    """Returns the function that flushes."""
    if name == "prefixwatch":
        import prefixwatch

        logging.getLogger("prefixwatch").addHandler(logging.FileHandler(os.devnull))
        prefixwatch.instrument(store=store, integration="bench", release="1", beta_header="on")
        return lambda: prefixwatch.flush(120)
    if name in PEERS:
        logging.disable()  # A peer that overflows a span's attributes isn't charged for the warnings.
        importlib.import_module(PEERS[name]).AnthropicInstrumentor().instrument()
    return lambda: None


def _require_nothing_dropped(calls, traffic):
    from prometheus_client import REGISTRY

    samples = [sample for family in REGISTRY.collect() for sample in family.samples]

    def total(name, **labels):
        return sum(
            s.value for s in samples if s.name == f"prefixwatch_{name}_total" and labels.items() <= s.labels.items()
        )

    assert total("observations_stored") == calls, "an observation was dropped"
    assert not total("analysis_skipped"), "an analysis was skipped"
    if traffic.endswith("broken"):
        assert total("breaks") > calls / 10, "breaks were missed"
    elif not traffic.startswith("captured"):
        assert not total("breaks") + total("occurrences"), "healthy traffic has findings"


def _counters():
    return {"caller": time.thread_time() * 1000, "all": time.process_time() * 1000, "written": bytes_written()}


async def _serve(name, traffic, client, seed, store):
    exporter, provider = Counting(), TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    send, flush = sender(client), instrument(name, store)
    steps = calls_of(traffic, seed)

    async def play():
        made = 0
        while calls := int(input()):
            for step in islice(steps, calls):
                await send(*step)
            made += calls
            print(flush=True)
        flush()
        provider.force_flush()
        return made, _counters()

    warm_up, _ = await play()
    gc.collect()  # Or the full collection that the imports have earned would fall on some rounds' few calls.
    before = _counters()
    print(flush=True)
    calls, after = await play()
    if name != "bare":
        assert exporter.spans == warm_up + calls, "a span was dropped"
        if name == "prefixwatch":
            _require_nothing_dropped(warm_up + calls, traffic)
    print(json.dumps({key: (after[key] - before[key]) / calls for key in after} | {"calls": calls}), flush=True)


if __name__ == "__main__":
    name, traffic, client, seed, store = sys.argv[1:]
    asyncio.run(_serve(name, traffic, client, int(seed), store))
