"""The background thread, and the bounded queue that feeds it. The caller's thread only hands over bytes."""

import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue

from msgspec import Struct

from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.logs import log, report_bug
from prefixwatch.model.exchange import Exchange
from prefixwatch.runtime.delivery import LOOK_AGAIN_SECONDS, Delivery, Outputs

# A batch costs a millisecond or two whatever its size, which is most of the cost where requests are few.
BATCH_SECONDS = 1.0
# A larger batch outlives Python's young collections, and so brings on the application's full ones.
_ENOUGH_FOR_A_BATCH = 100
_MAX_BATCH = 500
_MAX_BATCH_BYTES = 4 * 2**20
# The worker offers the GIL this often, so that an event loop isn't kept waiting; but not once it has fallen behind.
_YIELD_EVERY_SECONDS = 0.001
_BEHIND_SECONDS = BATCH_SECONDS + 0.5
_STEP_SECONDS = 0.05


class _Flush(Struct):
    done: threading.Event
    is_last: bool
    stops: bool
    asked: float
    is_analysed: bool = False
    complete: bool = False


class Worker:
    def __init__(self, outputs: Outputs) -> None:
        self._busy = threading.Lock()
        self.is_urgent = False
        """The process may be killed at any moment, so nothing waits for a batch."""
        self._outputs = outputs
        self._delivery: Delivery | None = None
        # SimpleQueue and RLock are safe to use from a finalizer, which is where an abandoned stream ends.
        self._queue: SimpleQueue[Exchange | _Flush] = SimpleQueue()
        self._hurry: SimpleQueue[None] = SimpleQueue()
        self._accounting = threading.RLock()
        self._limit = self._room = int(outputs.settings.queue_megabytes * 2**20)
        self._overflowed = self._queued_flushes = 0
        self._flushes: list[_Flush] = []
        self._polite_until = self._yield_at = self._stepped = 0.0
        # An exporter can hang, so waiting for one has a thread of its own. None can be started once Python is exiting.
        self._to_export: SimpleQueue[list[_Flush]] = SimpleQueue()
        for name, target in (("prefixwatch", self._run), ("prefixwatch-flush", self._flush_exporters)):
            threading.Thread(target=target, name=name, daemon=True).start()

    def submit(self, exchange: Exchange) -> None:
        size = exchange.size
        with self._accounting:
            if size > self._room:
                self._overflowed += 1
                return
            self._room -= size
        self._queue.put(exchange)
        if self._is_batch_due():
            self.hurry()

    @property
    def needs_cpu(self) -> bool:
        """It is behind, and busy analysing rather than waiting for the store or an exporter."""
        return self._limit - self._room > 2 * _MAX_BATCH_BYTES and time.time() < self._stepped + _STEP_SECONDS

    def hurry(self) -> None:
        if self._hurry.empty():
            self._hurry.put(None)

    def flush(self, timeout: float, *, is_last: bool = False, stops: bool = False) -> bool:
        request = _Flush(threading.Event(), is_last or stops, stops, time.time())
        with self._accounting:
            self._queued_flushes += 1
        self._queue.put(request)
        self.hurry()
        if not request.done.wait(timeout) and request.is_last:
            what = (
                "spans or metrics may not have been exported" if request.is_analysed else "observations weren't stored"
            )
            log.warning("gave up after %g seconds: some %s", timeout, what)
        return request.done.is_set() and request.complete

    def pause(self, timeout: float) -> bool:
        """Stop between batches, with the store closed, until `resume`. False if the batch didn't end in time."""
        store = self._delivery.store if self._delivery else None
        if store:
            store.must_let_go = True
        is_paused = self._busy.acquire(timeout=timeout)
        if store:
            store.must_let_go = False
        if is_paused and self._delivery:
            self._delivery.store.disconnect()
        return is_paused

    def resume(self) -> None:
        self._busy.release()

    def _run(self) -> None:
        running = True
        while running:
            exchanges = self._collect()
            try:
                running = self._work(exchanges)
            except Exception as error:
                report_bug(error)
                running = self._release_flushes(complete=False)
                time.sleep(BATCH_SECONDS)
            with self._accounting:
                self._room += sum([exchange.size for exchange in exchanges])
            del exchanges  # Or the bodies would stay in memory while the worker is idle.

    def _collect(self) -> list[Exchange]:
        exchanges: list[Exchange] = []
        size = 0
        with suppress(Empty):
            item = self._queue.get(timeout=self._seconds_until_due())
            if isinstance(item, Exchange):
                self._wait_for_more(item)
            while isinstance(item, Exchange):
                exchanges.append(item)
                size += item.size
                if len(exchanges) >= _MAX_BATCH or size >= _MAX_BATCH_BYTES:
                    return exchanges
                item = self._queue.get_nowait()
            self._flushes.append(item)
            with self._accounting:
                self._queued_flushes -= 1
        return exchanges

    def _wait_for_more(self, first: Exchange) -> None:
        deadline = time.monotonic() + BATCH_SECONDS - max(0.0, time.time() - first.ended)
        with suppress(Empty):
            while not self._is_batch_due():
                self._hurry.get(timeout=max(0.0, deadline - time.monotonic()))

    def _is_batch_due(self) -> bool:
        return (
            self.is_urgent
            or self._queued_flushes > 0
            or self._queue.qsize() >= _ENOUGH_FOR_A_BATCH
            or self._limit - self._room > min(_MAX_BATCH_BYTES, self._room)
        )

    def _seconds_until_due(self) -> float:
        if self._delivery is None or self._delivery.waiting:
            return LOOK_AGAIN_SECONDS
        return self._delivery.store.seconds_until_due

    def _work(self, exchanges: list[Exchange]) -> bool:
        self._polite_until = exchanges[0].ended + _BEHIND_SECONDS if exchanges and not self._flushes else 0.0
        with self._accounting:
            overflowed, self._overflowed = self._overflowed, 0
        with self._busy:
            delivery = self._delivery = self._delivery or Delivery(self._outputs, self._offer_gil)
            if self._flushes:
                delivery.store.recover(now=True)
                delivery.look_again_now()
            delivery.deliver(exchanges, overflowed, None if self.is_urgent else self._may_wait)
            is_flushed = bool(self._flushes) and not delivery.waiting
            complete = delivery.store.is_up
            if is_flushed and any(flush.is_last for flush in self._flushes):
                delivery.give_up_backlog()
                delivery.store.disconnect()
        delivery.announce()
        if is_flushed:
            return self._release_flushes(complete)
        if self.is_urgent and exchanges and self._to_export.empty():
            self._to_export.put([])
        return True

    def _may_wait(self, case: ParsedExchange) -> bool:
        """A flush waits for a late record only where that would explain a failure that the API reported."""
        if not self._flushes:
            return True
        return case.reports_failure and case.exchange.ended <= self._flushes[0].asked

    def _release_flushes(self, complete: bool) -> bool:
        """Returns whether the worker is to go on."""
        flushes, self._flushes = self._flushes, []
        for flush in flushes:
            flush.is_analysed, flush.complete = True, complete
        self._to_export.put(flushes)
        return not any(flush.stops for flush in flushes)

    def _flush_exporters(self) -> None:
        stops = False
        while not stops:
            flushes = self._to_export.get()
            stops = any(flush.stops for flush in flushes)
            if delivery := self._delivery:
                delivery.flush_exporters()
                if stops:
                    delivery.close()
            for flush in flushes:
                flush.done.set()

    def _offer_gil(self) -> None:
        now = self._stepped = time.time()
        if self._yield_at < now < self._polite_until and not self.needs_cpu:
            time.sleep(0)
            self._yield_at = time.time() + _YIELD_EVERY_SECONDS
