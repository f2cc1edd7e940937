"""The background thread. It loads the pipeline, and then takes batches from the inbox through it."""

from __future__ import annotations

import threading
import time
from contextlib import nullcontext, suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from prefixwatch import process
from prefixwatch.logs import guarded, log, report_bug
from prefixwatch.model.exchange import Exchange
from prefixwatch.process import Event, Lock, SimpleQueue, is_green, start_thread
from prefixwatch.runtime import hub
from prefixwatch.runtime.inbox import Flush, Inbox, Taken
from prefixwatch.runtime.outputs import Outputs

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from prefixwatch.runtime.delivery import Delivered, Delivery
    from prefixwatch.runtime.exports import Exports
    from prefixwatch.telemetry.samples import Sample

T = TypeVar("T")

_LOAD_SECONDS = 15.0
_RETRY_SECONDS = 1.0
# The worker offers the GIL this often, so that an event loop isn't kept waiting; but not once it has fallen behind.
_YIELD_EVERY_SECONDS = 0.001
_BEHIND_SECONDS = 1.5


def import_pipeline() -> None:
    """The slow imports: SQLAlchemy, the analysis and the OpenTelemetry SDK."""
    import_module("prefixwatch.runtime.delivery")


def _before_threads_shut_down(function: Callable[[], object]) -> None:
    """Importing an OTLP exporter uses a thread pool, which refuses work from before `atexit` hooks run."""
    with suppress(RuntimeError):  # Python is already exiting.
        import_module("concurrent.futures.thread")  # First, so that its hook runs after this one.
        threading._register_atexit(function)  # type: ignore[attr-defined]


class Worker:
    def __init__(self, outputs: Outputs, on_progress: Callable[[], None]) -> None:
        """`on_progress` is called, on one of our threads, whenever `has_work` may have changed."""
        self._outputs, self._on_progress = outputs, on_progress
        self._inbox = Inbox(outputs.settings.queue_bytes)
        self._delivery: Delivery | None = None
        self._exports: Exports | None = None
        self._loaded = Event()
        self._in_batch = Lock()
        self._flushes: list[Flush] = []
        self._is_pause_wanted = self._is_stopped = False
        self._yields_until = self._next_yield = 0.0
        _before_threads_shut_down(partial(hub.wait, self._loaded, _LOAD_SECONDS))
        # Both start now, since Python 3.12 starts no thread once it is exiting.
        self._exports_to_run: SimpleQueue[Exports] = SimpleQueue()
        start_thread(lambda: self._exports_to_run.get().run())
        start_thread(self._run)

    @property
    def has_work(self) -> bool:
        """Whether anything would be lost if the process ended now."""
        return self._is_busy() or bool(self._exports and self._exports.has_unsent)

    @property
    def room_for_bodies(self) -> int:
        return self._inbox.room_for_bodies

    def submit(self, exchange: Exchange) -> None:
        self._inbox.put(exchange)
        if self._inbox.is_backed_up:
            # A busy thread that lets the GIL go for moments restarts Python's wait for a fair turn each time, so the
            # worker would get none at all.
            process.sleep(0)
        hub.serve_while(self._is_busy)

    def count(self, sample: Sample) -> None:
        self._inbox.put_count(sample)
        hub.serve_while(self._is_busy)

    def flush(self, timeout: float) -> bool:
        flush = self._inbox.put_flush(is_last=False, stops_worker=False)
        return hub.wait(flush.exported, timeout) and flush.stored.is_set()

    def flush_last(self, timeout: float, *, stop: bool = False) -> None:
        """What the store doesn't take now is counted as lost. Loading the pipeline isn't part of the time-out."""
        flush = self._inbox.put_flush(is_last=True, stops_worker=stop)
        hub.wait(self._loaded, _LOAD_SECONDS)
        if not hub.wait(flush.exported, timeout):
            lost = "spans or metrics may not have been exported"
            if not flush.analysed.is_set():
                lost = "observations weren't stored"
            log.warning("gave up after %g seconds: some %s", timeout, lost)

    def pause(self, timeout: float) -> bool:
        """Stop between batches, with the store closed, until `resume`. False if the batch didn't end in time."""
        self._loaded.wait(_LOAD_SECONDS)  # A child would wait for ever on a module that was half imported.
        self._is_pause_wanted = True
        is_paused = self._in_batch.acquire(timeout=timeout)
        self._is_pause_wanted = False
        if is_paused and self._delivery:
            self._delivery.disconnect()
        return is_paused

    def resume(self) -> None:
        self._in_batch.release()

    def _is_busy(self) -> bool:
        return not self._inbox.is_empty or bool(self._delivery and self._delivery.retained_bytes)

    def _run(self) -> None:
        with guarded():
            self._load()
        self._loaded.set()
        while not self._is_stopped:
            taken = self._inbox.take(self._delivery.seconds_until_due if self._delivery else _RETRY_SECONDS)
            size = sum([exchange.size for exchange in taken.exchanges])
            if taken.flush:
                self._flushes.append(taken.flush)
            try:
                is_flushed = self._work(taken)
            except Exception as error:
                report_bug(error)
                is_flushed = bool(self._flushes)
                process.sleep(_RETRY_SECONDS)
            del taken  # Or the bodies would stay in memory while the worker is idle.
            self._inbox.release(size, self._delivery.retained_bytes if self._delivery else 0)
            if is_flushed:
                self._finish_flushes()
            self._on_progress()

    def _load(self) -> tuple[Delivery, Exports]:
        if self._delivery is None or self._exports is None:
            from prefixwatch.runtime.delivery import Delivery
            from prefixwatch.runtime.exports import Exports

            if self._exports is None:
                self._exports = Exports(self._outputs, self._on_progress)
                self._exports_to_run.put(self._exports)
            self._delivery = Delivery(self._outputs, self._exports, self._offering_gil, lambda: self._is_pause_wanted)
        return self._delivery, self._exports

    def _work(self, taken: Taken) -> bool:
        """Returns whether the waiting flushes are done with."""
        flushes, exchanges = self._flushes, taken.exchanges
        self._yields_until = exchanges[0].ended + _BEHIND_SECONDS if exchanges and not flushes else 0.0
        with self._in_batch:
            delivery, exports = self._load()
            delivered = delivery.deliver(taken, flushes[0].asked if flushes else None)
            is_flushed = bool(flushes) and not delivery.has_deferred
            given_up = delivery.give_up() if is_flushed and any(flush.is_last for flush in flushes) else []
        self._export(exports, delivered, given_up)
        return is_flushed

    def _export(self, exports: Exports, delivered: Delivered, more_samples: list[Sample]) -> None:
        # A fork must not find a metric's lock held. On a hub it can't, and waiting there would block the hub.
        with nullcontext() if is_green() else self._in_batch:
            exports.publish(delivered.samples + more_samples)
        exports.announce(delivered.spans, delivered.observations, self._offering_gil)

    def _finish_flushes(self) -> None:
        flushes, self._flushes = self._flushes, []
        self._is_stopped = any(flush.stops_worker for flush in flushes)
        for flush in flushes:
            flush.analysed.set()
            if self._delivery and self._delivery.is_store_up:
                flush.stored.set()
            if self._exports is None:
                flush.exported.set()
        if self._exports:
            self._exports.flush([flush.exported for flush in flushes], stop=self._is_stopped)

    def _offering_gil(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            if self._next_yield < time.time() < self._yields_until and not self._inbox.is_backed_up:
                process.sleep(0)
                self._next_yield = time.time() + _YIELD_EVERY_SECONDS
            yield item
