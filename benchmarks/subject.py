"""An application, in a process of its own, that is bare or has one instrumentor. `lockstep` drives it.

For each line that it reads, it makes that many calls. Until the first 0, they are its warm-up. At the second, it prints
what the calls since then cost the whole process.
"""

import asyncio
import importlib
import json
import logging
import os
import sys
import time
from itertools import islice

import anthropic
import httpx2
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from benchmarks.harness import bytes_written
from benchmarks.workload import SHAPES, Workload, as_stream

PEERS = {
    "official": "opentelemetry.instrumentation.genai.anthropic",
    "openllmetry": "opentelemetry.instrumentation.anthropic",
    "openinference": "openinference.instrumentation.anthropic",
}
_URLS = {"httpx": "https://api.anthropic.com/v1/messages", "httpx, not Claude": "https://example.com/orders"}


class Counting(SpanExporter):
    spans = 0

    def export(self, spans):
        self.spans += len(spans)
        return SpanExportResult.SUCCESS


class Upstream(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    def __init__(self):
        self.chunks, self.headers = [], {}

    def prepare(self, message, events):
        self.chunks = as_stream(message, events) if events else [json.dumps(message).encode()]
        self.headers = {"content-type": "text/event-stream" if events else "application/json"}
        self.headers |= {"request-id": message["id"].replace("msg", "req"), "anthropic-organization-id": "org"}

    def answer(self, request):
        return httpx2.Response(200, headers=self.headers, stream=self)

    def __iter__(self):
        yield from self.chunks

    async def __aiter__(self):
        for chunk in self.chunks:
            yield chunk


def sender(upstream, client):
    """A coroutine function that makes one call. `client` is `sync`, `async`, or a key of `_URLS`."""
    transport = httpx2.MockTransport(upstream.answer)
    http = (httpx2.AsyncClient if client == "async" else httpx2.Client)(transport=transport)
    sdk = anthropic.AsyncAnthropic if client == "async" else anthropic.Anthropic
    messages = sdk(api_key="x", http_client=http, open_telemetry=False).messages

    async def send(request, response, events=0):
        upstream.prepare(response, events)
        if client in _URLS:
            http.post(_URLS[client], json=request, headers={"x-api-key": "x"}).json()
        elif client == "async":
            reply = await messages.create(**request, stream=bool(events))
            _ = events and [None async for _ in reply]
        else:
            reply = messages.create(**request, stream=bool(events))
            _ = events and [None for _ in reply]

    return send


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


def _require_nothing_dropped(calls, broken):
    from prometheus_client import REGISTRY

    samples = [sample for family in REGISTRY.collect() for sample in family.samples]

    def total(name, **labels):
        return sum(
            s.value for s in samples if s.name == f"prefixwatch_{name}_total" and labels.items() <= s.labels.items()
        )

    assert total("observations_stored") == calls, "an observation was dropped"
    assert not total("analysis_skipped"), "an analysis was skipped"
    found = total("breaks_by_cause", cause="system_rerendered") + total("occurrences", cause="system_rerendered")
    assert found > calls / 3 if broken else not total("breaks") + total("occurrences"), found


def _counters():
    return {"caller": time.thread_time() * 1000, "all": time.process_time() * 1000, "written": bytes_written()}


async def _serve(name, shape, broken, client, seed, store):
    exporter, provider = Counting(), TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    send, flush = sender(Upstream(), client), instrument(name, store)
    steps = Workload(shape, broken, seed).interleaved()

    async def play():
        made = 0
        while calls := int(input()):
            for request, response in islice(steps, calls):
                await send(request, response, shape.events)
            made += calls
            print(flush=True)
        flush()
        provider.force_flush()
        return made, _counters()

    warm_up, before = await play()
    print(flush=True)
    calls, after = await play()
    if name != "bare" and client != "httpx, not Claude":
        assert exporter.spans == warm_up + calls, "a span was dropped"
        if name == "prefixwatch":
            _require_nothing_dropped(warm_up + calls, broken)
    print(json.dumps({key: (after[key] - before[key]) / calls for key in after} | {"calls": calls}), flush=True)


if __name__ == "__main__":
    name, shape, health, client, seed, store = sys.argv[1:]
    asyncio.run(_serve(name, SHAPES[shape], health == "broken", client, int(seed), store))
