"""Measures one instrumentor on one shape, in a process of its own, and prints the result as JSON.

Each request is sent twice, in random order: by the instrumented client and by one whose methods were pinned before
instrumenting. The caller's cost is the median difference in that thread's CPU. All other threads' CPU is the
background cost.
"""

import asyncio
import gc
import importlib
import json
import logging
import os
import random
import resource
import statistics
import sys
import tempfile
import time
from itertools import islice

import anthropic
import httpx2
from anthropic.resources.messages import AsyncMessages, Messages
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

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


def clients(upstream, is_async):
    client, messages = (anthropic.AsyncAnthropic, AsyncMessages) if is_async else (anthropic.Anthropic, Messages)
    pinned_client = type("Pinned", (client,), {"_attempt_request": client._attempt_request})
    pinned_messages = type("Pinned", (messages,), {"create": messages.create})
    http = (httpx2.AsyncClient if is_async else httpx2.Client)(transport=httpx2.MockTransport(upstream.answer))
    options = {"api_key": "x", "http_client": http, "open_telemetry": False}
    return pinned_messages(pinned_client(**options)), client(**options).messages


def instrument(name, store):
    if name != "prefixwatch":
        logging.disable()  # A peer that overflows a span's attributes isn't charged for the warnings.
        importlib.import_module(PEERS[name]).AnthropicInstrumentor().instrument()
        return lambda: None
    import prefixwatch

    logging.getLogger("prefixwatch").addHandler(logging.FileHandler(os.devnull))
    prefixwatch.instrument(store=store, integration="bench", release="1")
    return prefixwatch.flush


def require_nothing_dropped(calls, broken):
    from prometheus_client import REGISTRY

    samples = [sample for family in REGISTRY.collect() for sample in family.samples]

    def total(name, **labels):
        return sum(
            s.value for s in samples if s.name == f"prefixwatch_{name}_total" and labels.items() <= s.labels.items()
        )

    assert total("observations_stored") == calls, "an observation was dropped"
    assert not total("analysis_skipped")
    assert total("breaks_by_cause", cause="system_rerendered") > calls / 3 if broken else not total("breaks")


async def measure(name, shape, broken, is_async, store):
    exporter, provider, upstream = Counting(), TracerProvider(), Upstream()
    provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    bare, observed = clients(upstream, is_async)
    flush = instrument(name, store)

    async def cost(messages, request):
        started = time.thread_time()
        response = messages.create(**request, stream=bool(shape.events))
        response = await response if is_async else response
        if shape.events:
            _ = [None async for _ in response] if is_async else [None for _ in response]
        return time.thread_time() - started

    async def play(calls):
        pairs = []
        for request, message in islice(steps, calls):
            upstream.prepare(message, shape.events)
            costs = {messages: await cost(messages, request) for messages in random.sample([bare, observed], 2)}
            pairs.append((costs[bare], costs[observed]))
            if shape.pause:
                await asyncio.sleep(shape.pause)
        flush()
        provider.force_flush()
        return pairs

    steps, warm_up = Workload(shape, broken, random.getrandbits(32)).interleaved(), shape.conversations
    await play(warm_up)
    # One full collection of the imported modules takes 150 ms, and would be charged to whichever thread set it off.
    gc.freeze()
    before = time.process_time() - time.thread_time()
    pairs = await play(shape.calls)
    background = (time.process_time() - time.thread_time() - before) / shape.calls
    assert exporter.spans == warm_up + shape.calls
    if name == "prefixwatch":
        require_nothing_dropped(warm_up + shape.calls, broken)
    caller = statistics.median(with_it - without for without, with_it in pairs)
    return {
        "bare": statistics.median(without for without, _ in pairs) * 1000,
        "caller": caller * 1000,
        "total": (caller + background) * 1000,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


if __name__ == "__main__":
    name, shape, health, mode = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        print(
            json.dumps(
                asyncio.run(measure(name, SHAPES[shape], health == "broken", mode == "async", f"{folder}/store.db"))
            )
        )
