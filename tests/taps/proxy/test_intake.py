"""The proxy waits for a worker that is slow, and not for one that is stalled."""

import threading
import time

import httpx2

from prefixwatch.runtime import worker
from prefixwatch.runtime.pipeline import Pipeline
from prefixwatch.taps.proxy import intake
from prefixwatch.testing import serve
from prefixwatch.testing.standin import Response
from support.programs import eventually
from support.proxy import ProxyInThread

REQUESTS = 100


def skipped_with(delay, tmp_path, monkeypatch, after=lambda: None):
    """Sends several times what the queue holds, with `delay` before each batch."""
    process = Pipeline.process
    monkeypatch.setattr(Pipeline, "process", lambda *arguments: (delay(), process(*arguments)))
    monkeypatch.setattr(intake, "_MAX_PAUSE_SECONDS", 600)
    with (
        serve(lambda *_: Response(200, {}, [b'{"content": []}'])) as upstream,
        ProxyInThread(upstream, tmp_path / "store.db", queue_megabytes=0.5) as proxy,
        httpx2.Client(base_url=proxy.url, timeout=30) as client,
    ):
        try:
            for _ in range(REQUESTS):
                client.post("/v1/messages", json={"messages": [], "system": "x" * 15_000}).raise_for_status()
        finally:
            after()
        eventually(lambda: proxy.metric("observations_total") == REQUESTS)
        return proxy.metric("analysis_skipped_total") + proxy.metric("observations_dropped_total")


def test_nothing_is_skipped_when_replies_outrun_the_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "STALLED_SECONDS", 600)
    assert skipped_with(lambda: time.sleep(0.2), tmp_path, monkeypatch) == 0


def test_requests_go_on_while_the_worker_is_stalled(tmp_path, monkeypatch):
    over = threading.Event()
    assert skipped_with(over.wait, tmp_path, monkeypatch, after=over.set) > 0
