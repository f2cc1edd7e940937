"""What the worker does with a batch, in order: record, parse, analyse, store and export."""

import time
from collections import Counter

from prefixwatch.analysis.analyzer import Analyzer
from prefixwatch.analysis.batch import Batch
from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.logs import guarded, log, report_bug, warn_once
from prefixwatch.runtime.capture_file import CaptureFile
from prefixwatch.runtime.exports import Exports
from prefixwatch.runtime.forks import ForkGate
from prefixwatch.runtime.outputs import Outputs
from prefixwatch.runtime.queue import Taken
from prefixwatch.store.buffered import BufferedStore
from prefixwatch.store.rows import rows_of
from prefixwatch.telemetry import definitions as metric
from prefixwatch.telemetry.samples import Sample, samples_of
from prefixwatch.telemetry.spans import StartedSpan

# How long a request is deferred for a record that another process may be about to store.
LATE_RECORD_SECONDS = 3.0
LOOK_AGAIN_SECONDS = 0.2
_MAX_DEFERRED_BYTES = 16 * 2**20


class Pipeline:
    def __init__(self, outputs: Outputs, gate: ForkGate) -> None:
        self.exports = Exports(outputs)
        self.store = BufferedStore(outputs.settings, outputs.location, gate.is_fork_waiting)
        self._gate = gate
        self._capture = CaptureFile(outputs.capture_path) if outputs.capture_path else None
        keep_text = outputs.settings.capture_content
        self._analyzer = Analyzer(self.store.key, self.store, keep_text=keep_text, on_error=self._lose)
        self._deferred: list[ParsedExchange] = []
        self._deferred_bytes = 0
        self._look_again_at = 0.0
        self._renewed = time.monotonic()
        self._dropped: Counter[str] = Counter()

    @property
    def has_deferred(self) -> bool:
        return bool(self._deferred)

    @property
    def retained_bytes(self) -> int:
        return self._deferred_bytes + self.store.backlog_bytes

    def process(self, taken: Taken, flush_asked: float | None) -> None:
        """`flush_asked` is the time of the earliest flush that is waiting, if one is."""
        if taken.is_empty and not self.retained_bytes:
            return
        if taken.dropped:
            warn_once("queue", "the queue is full, so observations are being dropped; see PREFIXWATCH_QUEUE_MEGABYTES")
            self._dropped["queue_full"] += taken.dropped
        if self._capture:
            with guarded():
                self._capture.add(taken.open_requests, taken.exchanges, self.exports.default_labels())
        with self._gate.lock:
            self._prepare_store(retry_now=taken.flush is not None)
            for request in taken.open_requests:
                with guarded():
                    request.digest.set_result(self._analyzer.digest(request.exchange))
                request.exchange.request = b""  # The proxy has just given its room to the next.
            batch, spans = self._analyse_and_store(taken, flush_asked)
            self._deferred_bytes = sum([each.exchange.size for each in self._deferred])
            self.store.sweep()
            observations = batch.observations if batch else []
            samples = [*(samples_of(batch) if batch else ()), *taken.samples, *self._health(len(observations))]
            if taken.exchanges:
                samples.append(Sample(metric.DELAY, (), max(0.0, time.time() - taken.exchanges[0].ended)))
            self.exports.publish(samples)
        self.exports.announce(spans, observations)

    def give_up(self) -> None:
        """The process is ending, so what the store hasn't taken is lost."""
        with self._gate.lock:
            if lost := self.store.drop_backlog():
                log.warning("%d observations weren't stored", lost)
            self.store.disconnect()
            self.exports.publish(self._health(0))

    def _prepare_store(self, *, retry_now: bool) -> None:
        store, analyzer = self.store, self._analyzer
        was_replaced = store.reopen_if_replaced()
        store.recover(now=retry_now)
        analyzer.set_store_readable(store.is_up)
        if was_replaced:
            analyzer.save_again()
        elif store.is_up and time.monotonic() - self._renewed > store.renew_every:
            self._renewed = time.monotonic()
            analyzer.forget()

    def _analyse_and_store(self, taken: Taken, flush_asked: float | None) -> tuple[Batch | None, list[StartedSpan]]:
        # Digesting alone makes a batch too, which saves the texts and prompts and trims the caches.
        if not (taken.exchanges or taken.open_requests or self._deferred):
            return None, []
        parsed, now = self._analyzer.parse(taken.exchanges, self.exports.default_labels()), time.time()
        at_stake = len(parsed) + len(self._deferred)
        can_defer = self.store.is_readable and self._deferred_bytes <= _MAX_DEFERRED_BYTES
        if not (can_defer and parsed) or flush_asked is not None or now >= self._look_again_at:
            parsed, self._deferred, self._look_again_at = self._deferred + parsed, [], now + LOOK_AGAIN_SECONDS

        def may_defer(each: ParsedExchange) -> bool:
            ended = each.exchange.ended
            # A flush waits for a late record only where that would explain a failure that the API reported.
            flush_can_wait = flush_asked is None or (each.reports_failure and ended <= flush_asked)
            return can_defer and flush_can_wait and 0 <= now - ended + LOOK_AGAIN_SECONDS < LATE_RECORD_SECONDS

        try:
            batch = self._analyzer.analyse(parsed, may_defer)
            self._deferred += batch.deferred
            spans, trace_ids = self.exports.start_spans(batch.observations)
            batch = batch.with_trace_ids(trace_ids)
            self.store.write(rows_of(batch, int(self.store.now())))
        except Exception as error:
            self.store.disconnect()
            self._lose(error, at_stake - len(self._deferred))
            return None, []
        return batch, spans

    def _health(self, observed: int) -> list[Sample]:
        counts, dropped, self._dropped = self.store.take_counts(), self._dropped, Counter()
        samples = [
            Sample(metric.OBSERVATIONS, (), observed + dropped.total()),
            Sample(metric.STORED, (), counts.stored),
            Sample(metric.STORE_ERRORS, (), counts.errors),
            Sample(metric.OBSERVATIONS_DROPPED, ("store",), counts.dropped),
            *(Sample(metric.OBSERVATIONS_DROPPED, (reason,), number) for reason, number in dropped.items()),
        ]
        return [sample for sample in samples if sample.value]

    def _lose(self, error: Exception, number: int = 1) -> None:
        self._dropped["internal_error"] += number
        report_bug(error)
