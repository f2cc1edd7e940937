"""The background thread. It takes batches from the queue through the pipeline, and ends when none comes."""

import time

from prefixwatch import process
from prefixwatch.logs import guarded
from prefixwatch.model.exchange import Exchange
from prefixwatch.runtime import hub
from prefixwatch.runtime.forks import ForkGate
from prefixwatch.runtime.outputs import Outputs
from prefixwatch.runtime.pipeline import LOOK_AGAIN_SECONDS, Pipeline
from prefixwatch.runtime.queue import Flush, OpenRequest, Queue, Taken
from prefixwatch.telemetry.samples import Sample

# Where requests are few, a batch's fixed cost is most of the cost.
BATCH_SECONDS = 1.0
IDLE_SECONDS = 3.0
# A batch that takes longer is taken to be waiting for something else, such as the store.
STALLED_SECONDS = 1.0
# A long batch shares the GIL with the application, until that has put it this far behind.
_SHORT_BATCH, _SHORT_BATCH_BYTES = 5, 2**19
_BEHIND_SECONDS = 1.5
# How long a fork waits for a batch. A child that was forked during one can't use a SQLite store, so that waits longer.
_FORK_WAIT_SECONDS = 0.3
_SQLITE_FORK_WAIT_SECONDS = 3.0


class Worker:
    def __init__(self, outputs: Outputs) -> None:
        self.queue = Queue(outputs.settings.queue_bytes)
        self.gate = ForkGate()
        self.has_started = False
        self._outputs = outputs
        self._thread = process.OnDemandThread("prefixwatch", lambda: not self.queue.is_empty, self._work)
        self._pipeline: Pipeline | None = None
        self._flushes: list[Flush] = []
        self._stalled_at = 0.0

    @property
    def is_catching_up(self) -> bool:
        return self.queue.is_backed_up and time.monotonic() < self._stalled_at

    def submit(self, exchange: Exchange) -> None:
        self.queue.put(exchange)
        self._start(or_work_here=False)
        if self.queue.is_backed_up:
            process.sleep(0)  # Gives up the GIL, which a thread that never waits would keep from the worker.

    def digest(self, request: OpenRequest) -> None:
        self.queue.put_urgent(request)
        self._start(or_work_here=False)

    def count(self, sample: Sample) -> None:
        self.queue.put_sample(sample)
        self._start(or_work_here=False)

    def flush(self, timeout: float, *, is_last: bool) -> Flush:
        flush = Flush(is_last)
        self.queue.put_urgent(flush)
        self._start(or_work_here=True)
        hub.wait(flush.done, timeout)
        return flush

    def close(self) -> None:
        if self._pipeline:
            self._pipeline.exports.close()

    def before_fork(self) -> None:
        self.gate.close(_SQLITE_FORK_WAIT_SECONDS if self._outputs.is_sqlite else _FORK_WAIT_SECONDS)
        if self.gate.is_closed and self._pipeline:
            self._pipeline.store.disconnect()

    def _start(self, *, or_work_here: bool) -> None:
        self._thread.start(or_work_here=or_work_here)
        hub.serve_while(lambda: self._thread.is_running or not self.queue.is_empty)

    def _work(self, may_wait: bool) -> None:
        ends_at = 0.0
        while not self.queue.is_empty or self._has_deferred or (may_wait and time.monotonic() < ends_at):
            taken = self.queue.take(LOOK_AGAIN_SECONDS if self._has_deferred else BATCH_SECONDS)
            self._stalled_at = time.monotonic() + STALLED_SECONDS
            if taken.size or taken.open_requests:
                ends_at = time.monotonic() + IDLE_SECONDS
            if taken.flush:
                self._flushes.append(taken.flush)
            with guarded():
                self._process(taken)
            self._stalled_at = 0.0
            self.queue.release(taken, self._pipeline.retained_bytes if self._pipeline else 0)
            if self._flushes and not self._has_deferred:
                flushes, self._flushes = self._flushes, []
                if any(flush.is_last for flush in flushes):
                    ends_at = 0.0
                with guarded():
                    self._finish(flushes)
        with guarded(), self.gate.lock:
            if self._pipeline:
                self._pipeline.store.disconnect()

    @property
    def _has_deferred(self) -> bool:
        return self._pipeline is not None and self._pipeline.has_deferred

    def _process(self, taken: Taken) -> None:
        if self._pipeline is None:
            with self.gate.lock:
                self._pipeline = Pipeline(self._outputs, self.gate)
        is_urgent = self._flushes or taken.open_requests or self.queue.is_backed_up
        is_long = len(taken.exchanges) > _SHORT_BATCH or taken.size > _SHORT_BATCH_BYTES
        can_share = taken.exchanges and is_long and not is_urgent
        process.share_gil_until(taken.exchanges[0].ended + _BEHIND_SECONDS if can_share else 0.0)
        self._pipeline.process(taken, self._flushes[0].asked if self._flushes else None)

    def _finish(self, flushes: list[Flush]) -> None:
        pipeline = self._pipeline
        for flush in flushes:
            flush.is_analysed, flush.is_stored = True, pipeline is not None and pipeline.store.is_up
            if pipeline is None:
                flush.done.set()
                continue
            if flush.is_last:
                pipeline.give_up()
            pipeline.exports.flush(flush.done)
