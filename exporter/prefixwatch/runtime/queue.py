"""The queue between the application's threads and the worker, bounded in bytes."""

import time
from collections import deque
from concurrent.futures import Future
from contextlib import suppress

from msgspec import Struct, field

from prefixwatch.analysis.digesting import Digest
from prefixwatch.model.exchange import Exchange
from prefixwatch.process import Empty, Event, SimpleQueue
from prefixwatch.runtime.open_responses import open_responses
from prefixwatch.telemetry.samples import Sample

# A larger batch outlives Python's young collections, and so brings on the application's full ones.
MAX_BATCH = 250
_MAX_BATCH_BYTES = 8 * 2**20
# The rest of the limit is kept for exchanges without their request, which still give the API's verdict.
_SHARE_FOR_BODIES = 5 / 6
_SAMPLE_BYTES = 200


class Flush(Struct):
    """A request to store and export everything that was queued before it."""

    is_last: bool
    asked: float = field(default_factory=time.time)
    is_analysed: bool = False
    is_stored: bool = False
    done: Event = field(default_factory=Event)


class OpenRequest(Struct):
    """A request that still waits for its response, and whose body the proxy wants to let go."""

    exchange: Exchange
    digest: Future[Digest] = field(default_factory=Future)


class Taken(Struct):
    """One batch's worth of what was queued."""

    dropped: int
    """Exchanges that found the queue full since the last batch."""
    exchanges: list[Exchange] = []
    open_requests: list[OpenRequest] = []
    samples: list[Sample] = []
    flush: Flush | None = None
    size: int = 0

    @property
    def is_empty(self) -> bool:
        return not (self.size or self.dropped or self.open_requests or self.flush)


class Queue:
    """It takes no lock, so a finalizer or a signal handler may interrupt any method, or call one.

    Each total only grows, and is added to by one side: the application's threads, or the worker.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._items: deque[tuple[Exchange | Sample | OpenRequest | Flush, int]] = deque()
        self._wakeups: SimpleQueue[None] = SimpleQueue()
        self._bytes_put = self._drops = self._urgent_put = 0
        self._bytes_released = self._drops_taken = self._urgent_taken = self._retained = 0
        self._was_batch_full = False

    @property
    def is_empty(self) -> bool:
        return not self._items and self._drops == self._drops_taken

    @property
    def is_backed_up(self) -> bool:
        return self._bytes > self._limit // 4

    @property
    def room_for_bodies(self) -> int:
        return int(self._limit_now * _SHARE_FOR_BODIES) - self._bytes

    def put(self, exchange: Exchange) -> None:
        if exchange.request and exchange.size > self.room_for_bodies:
            exchange = exchange.without_request("memory_pressure")
        digest = exchange.digest
        digest_size = digest.result().size if digest and digest.done() and not digest.cancelled() else 0
        if not self._put(exchange, exchange.size + digest_size):
            self._drops += 1

    def put_sample(self, sample: Sample) -> None:
        self._put(sample, _SAMPLE_BYTES)

    def put_urgent(self, item: Flush | OpenRequest) -> None:
        """It is never dropped, and ends the wait for a batch to fill. The proxy bounds its open requests itself."""
        self._urgent_put += 1
        if isinstance(item, OpenRequest):
            self._items.appendleft((item, 0))  # Other clients wait for the memory that its body takes.
        else:
            self._items.append((item, 0))
        self._wakeups.put(None)

    def take(self, seconds: float) -> Taken:
        """Wait that long for a batch to fill. What is taken counts against the limit until `release`."""
        with suppress(Empty):
            while not self._is_batch_due:
                self._wakeups.get(timeout=seconds)
        taken = Taken(self._drops - self._drops_taken)
        self._drops_taken += taken.dropped
        work = 0  # In bytes of bodies, since a digest is small only until it is unpacked.
        while self._items and not taken.flush and len(taken.exchanges) < MAX_BATCH and work < _MAX_BATCH_BYTES:
            item, size = self._items.popleft()
            taken.size += size
            if isinstance(item, Exchange):
                taken.exchanges.append(item)
                work += size + item.digested_bytes
            elif isinstance(item, OpenRequest):
                taken.open_requests.append(item)
                work += item.exchange.size
                self._urgent_taken += 1
            elif isinstance(item, Sample):
                taken.samples.append(item)
            else:
                taken.flush = item
                self._urgent_taken += 1
        self._was_batch_full = work >= _MAX_BATCH_BYTES
        return taken

    def release(self, taken: Taken, retained: int) -> None:
        """`retained` is all that the worker still holds: deferred requests, and rows that the store hasn't taken."""
        for request in taken.open_requests:
            request.digest.cancel()  # Only if a fault of ours left it undone.
        taken.open_requests.clear()
        taken.exchanges.clear()
        self._bytes_released += taken.size
        self._retained = retained

    @property
    def _bytes(self) -> int:
        return self._bytes_put - self._bytes_released

    @property
    def _limit_now(self) -> int:
        """Open responses and what the worker retains share the limit, but can't squeeze the queue out."""
        return max(self._limit - self._retained - open_responses.bytes, self._limit // 3)

    @property
    def _is_batch_due(self) -> bool:
        return (
            self._urgent_put > self._urgent_taken
            or self._was_batch_full
            or len(self._items) >= MAX_BATCH
            or self._bytes > min(_MAX_BATCH_BYTES, self._limit // 2)
        )

    def _put(self, item: Exchange | Sample, size: int) -> bool:
        if self._bytes + size > self._limit_now:
            return False
        self._bytes_put += size
        self._items.append((item, size))
        if self._is_batch_due and self._wakeups.empty():
            self._wakeups.put(None)
        return True
