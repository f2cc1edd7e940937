"""The queue between the application's threads and the worker, bounded in bytes."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from prefixwatch.model.exchange import Exchange
from prefixwatch.process import Empty, Event, Lock, SimpleQueue
from prefixwatch.runtime.open_responses import open_responses

if TYPE_CHECKING:
    from prefixwatch.telemetry.samples import Sample

# A batch costs a millisecond or two whatever its size, which is most of the cost where requests are few.
BATCH_SECONDS = 1.0
# A larger batch outlives Python's young collections, and so brings on the application's full ones.
_ENOUGH_FOR_A_BATCH = 250
MAX_BATCH = 500
_ENOUGH_BYTES_FOR_A_BATCH = 8 * 2**20
_MAX_BATCH_BYTES = 16 * 2**20
# The rest of the limit is kept for exchanges without their request, which still give the API's verdict.
_SHARE_FOR_BODIES = 5 / 6


class Flush(Struct, frozen=True):
    """A request to deliver everything that was queued before it."""

    asked: float
    is_last: bool
    stops_worker: bool
    analysed: Event
    stored: Event
    """Set with `analysed`, unless the store is down."""
    exported: Event


class Taken(Struct, frozen=True):
    """One batch's worth of what was queued."""

    exchanges: list[Exchange]
    flush: Flush | None
    dropped: int
    """Exchanges that found the queue full since the last batch."""
    samples: list[Sample]


def room_for_bodies(limit: int) -> int:
    return int(limit * _SHARE_FOR_BODIES)


class Inbox:
    """The `put` methods never block, and may be called from a finalizer, which is where an abandoned stream ends."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._queue: SimpleQueue[Exchange | Flush | None] = SimpleQueue()
        self._batch_due: SimpleQueue[None] = SimpleQueue()
        self._lock = Lock()
        self._bytes = self._retained = self._dropped = self._flushes = 0
        self._counts: dict[tuple[str, tuple[str, ...]], Sample] = {}

    @property
    def is_backed_up(self) -> bool:
        """The batch that the worker has taken counts too."""
        return self._bytes > self._limit // 4

    @property
    def is_empty(self) -> bool:
        return not (self._bytes or self._dropped or self._counts)

    @property
    def room_for_bodies(self) -> int:
        return room_for_bodies(self._limit_now()) - self._bytes

    def put(self, exchange: Exchange) -> None:
        size, limit = exchange.size, self._limit_now()
        if exchange.request and self._bytes + size > room_for_bodies(limit):
            exchange = exchange.without_request("memory_pressure")
            size = exchange.size
        with self._lock:
            if self._bytes + size > limit:
                self._dropped += 1
                self._wake()
                return
            self._bytes += size
        self._queue.put(exchange)
        self._end_wait_if_due()

    def put_flush(self, *, is_last: bool, stops_worker: bool) -> Flush:
        flush = Flush(time.time(), is_last, stops_worker, Event(), Event(), Event())
        with self._lock:
            self._flushes += 1
        self._queue.put(flush)
        self._end_wait_if_due()
        return flush

    def put_count(self, sample: Sample) -> None:
        key = (sample.metric, sample.labels)
        with self._lock:
            earlier = self._counts.get(key)
            self._counts[key] = sample._replace(value=earlier.value + sample.value) if earlier else sample
        self._wake()

    def take(self, timeout: float) -> Taken:
        """The exchanges count against the limit until `release`."""
        exchanges: list[Exchange] = []
        flush, size = None, 0
        with suppress(Empty):
            item = self._queue.get(timeout=timeout)
            self._wait_for_more(item)
            while not isinstance(item, Flush):
                if item is not None:
                    exchanges.append(item)
                    size += item.size
                if len(exchanges) >= MAX_BATCH or size >= _MAX_BATCH_BYTES:
                    break
                item = self._queue.get_nowait()
            else:
                flush = item
        with self._lock:
            self._flushes -= flush is not None
            dropped, counts, self._dropped, self._counts = self._dropped, self._counts, 0, {}
        return Taken(exchanges, flush, dropped, list(counts.values()))

    def release(self, size: int, retained: int) -> None:
        """`retained` is all that the worker still holds: deferred requests, and rows that the store hasn't taken."""
        with self._lock:
            self._bytes -= size
            self._retained = retained

    def _limit_now(self) -> int:
        """Open responses and what the worker retains share the limit, but can't squeeze the queue out."""
        return max(self._limit - self._retained - open_responses.bytes, self._limit // 3)

    def _wake(self) -> None:
        if self._queue.empty():
            self._queue.put(None)

    def _wait_for_more(self, first: Exchange | Flush | None) -> None:
        waited = max(0.0, time.time() - first.ended) if isinstance(first, Exchange) else 0.0
        with suppress(Empty):
            while not self._is_batch_due():
                self._batch_due.get(timeout=max(0.0, BATCH_SECONDS - waited))

    def _end_wait_if_due(self) -> None:
        if self._batch_due.empty() and self._is_batch_due():
            self._batch_due.put(None)

    def _is_batch_due(self) -> bool:
        return (
            self._flushes > 0
            or self._queue.qsize() >= _ENOUGH_FOR_A_BATCH
            or self._bytes > min(_ENOUGH_BYTES_FOR_A_BATCH, self._limit // 2)
        )
