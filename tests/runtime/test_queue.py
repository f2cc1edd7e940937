"""The queue waits to fill a batch, but never when waiting could cost something, and it is bounded in bytes."""

import threading
import time
from contextlib import contextmanager

import pytest
from opentelemetry.sdk.trace import SpanProcessor

import prefixwatch
from prefixwatch import process
from prefixwatch.runtime import queue, worker
from support.programs import eventually
from support.watch import Chat


@pytest.fixture(autouse=True)
def endless_wait(monkeypatch):
    monkeypatch.setattr(worker, "BATCH_SECONDS", 3600)


def stored(watch):
    """Without a flush."""
    return watch.registry.get_sample_value("prefixwatch_observations_stored_total")


def test_a_flush_ends_the_wait_of_every_batch_before_it(api, watch, monkeypatch):
    monkeypatch.setattr(queue, "MAX_BATCH", 2)
    Chat(api.client()).turns(7)
    assert prefixwatch.flush(30)
    assert stored(watch) == 7


def test_enough_requests_end_the_wait(api, watch):
    client = api.client()
    for _ in range(260):
        Chat(client).turn()
    assert eventually(lambda: stored(watch)) >= 250


def test_a_small_queue_is_emptied_before_it_fills(api, watch):
    watch.start(queue_megabytes=1)
    Chat(api.client(), system="x" * 300_000).turns(2)
    assert eventually(lambda: stored(watch)) == 2


class Stall(SpanProcessor):
    """The application's processor, which holds up the worker."""

    def __init__(self):
        self.began, self.over = threading.Event(), threading.Event()

    def on_end(self, span):
        self.began.set()
        self.over.wait(60)


@contextmanager
def stalled(api, watch, **settings):
    """Makes one request first."""
    watch.provider.add_span_processor(stall := Stall())
    watch.start(**settings)
    Chat(api.client()).turn()
    prefixwatch.flush(0)
    assert stall.began.wait(60)
    try:
        yield
    finally:
        stall.over.set()


def test_under_pressure_bodies_go_and_verdicts_stay(api, watch):
    with stalled(api, watch, queue_megabytes=1):
        for _ in range(4):
            Chat(api.client(), system="x" * 250_000).turns(2).turn(system="y" * 250_000)
    assert watch.verdicts[1:] == ["no_thinking", "clean", "mismatch"] * 4
    skipped = [span.attributes.get("prefixwatch.analysis_skipped") for span in watch.spans[1:]]
    assert skipped == [None] * 3 + ["memory_pressure"] * 9
    assert (watch.report().totals.mismatch_rate, watch.metric("observations_dropped_total")) == (0.5, 0)


def test_what_does_not_fit_even_so_is_counted(api, watch):
    with stalled(api, watch, queue_megabytes=0.02):
        Chat(api.client()).turns(20)
    assert 10 < watch.metric("observations_dropped_total", reason="queue_full") < 20
    watch.assert_all_accounted_for(21)


def test_the_caller_offers_the_gil_only_once_the_queue_has_backed_up(api, watch, monkeypatch):
    sleeps = []
    with stalled(api, watch, queue_megabytes=1):
        monkeypatch.setattr(process, "sleep", sleeps.append)
        Chat(api.client(), system="x" * 150_000).turn()
        assert sleeps == []
        Chat(api.client(), system="x" * 150_000).turn()
        assert sleeps == [0]


def test_a_loop_shares_the_gil_only_until_its_deadline(monkeypatch):
    sleeps = []
    monkeypatch.setattr(process, "sleep", sleeps.append)
    for deadline, expected in ((time.time() + 3600, [0]), (time.time() - 1, []), (0, [])):
        sleeps.clear()
        process.share_gil_until(deadline)
        assert (list(process.sharing_gil("a")), sleeps) == (["a"], expected)
