"""Takes a batch of live exchanges through the analyzer and into the store, and returns what is left to export."""

import time
from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from prefixwatch.analysis.analyzer import Analyzer
from prefixwatch.analysis.batch import Batch
from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.logs import log, report_bug, warn_once
from prefixwatch.model.exchange import Exchange
from prefixwatch.model.observation import Observation
from prefixwatch.model.pacing import Pace
from prefixwatch.runtime.exports import Exports
from prefixwatch.runtime.inbox import Taken
from prefixwatch.runtime.outputs import Outputs
from prefixwatch.store.buffered import BufferedStore
from prefixwatch.store.rows import rows_of
from prefixwatch.telemetry import definitions as metric
from prefixwatch.telemetry.samples import Sample, samples_of
from prefixwatch.telemetry.spans import StartedSpan

# How long a request is deferred for a record that another process may be about to store.
LATE_RECORD_SECONDS = 3.0
_LOOK_AGAIN_SECONDS = 0.2
_MAX_DEFERRED_BYTES = 16 * 2**20


class Delivered(Struct, frozen=True):
    observations: list[Observation]
    spans: list[StartedSpan]
    samples: list[Sample]


class Delivery:
    def __init__(self, outputs: Outputs, exports: Exports, pace: Pace, must_stop: Callable[[], bool]) -> None:
        """`must_stop` ends a wait for the store's lock."""
        self._exports, self._pace = exports, pace
        self._store = BufferedStore(outputs.settings, outputs.location, must_stop)
        self._analyzer = Analyzer(
            self._store.key,
            self._store,
            keep_text=outputs.settings.capture_content,
            on_error=self._lose,
            pace=pace,
        )
        self._deferred: list[ParsedExchange] = []
        self._deferred_bytes = 0
        self._look_again_at = 0.0
        self._renewed = time.monotonic()
        self._dropped: Counter[str] = Counter()

    @property
    def has_deferred(self) -> bool:
        return bool(self._deferred)

    @property
    def is_store_up(self) -> bool:
        return self._store.is_up

    @property
    def retained_bytes(self) -> int:
        return self._deferred_bytes + self._store.backlog_bytes

    @property
    def seconds_until_due(self) -> float:
        """Until there is work even if nothing new is queued."""
        return _LOOK_AGAIN_SECONDS if self._deferred else self._store.seconds_until_due

    def deliver(self, taken: Taken, flush_asked: float | None) -> Delivered:
        """`flush_asked` is the time of the earliest flush that is waiting, if one is."""
        exchanges = taken.exchanges
        if taken.dropped:
            warn_once("queue", "the queue is full, so observations are being dropped; see PREFIXWATCH_QUEUE_MEGABYTES")
            self._dropped["queue_full"] += taken.dropped
        self._prepare_store(retry_now=taken.flush is not None)
        batch, spans = self._analyse_and_store(exchanges, flush_asked) if exchanges or self._deferred else (None, [])
        self._deferred_bytes = sum([each.exchange.size for each in self._deferred])
        self._store.sweep()
        observations = batch.observations if batch else []
        samples = [*(samples_of(batch) if batch else ()), *taken.samples, *self._health(len(observations))]
        if exchanges:
            samples.append(Sample(metric.DELAY, (), max(0.0, time.time() - exchanges[0].ended)))
        return Delivered(observations, spans, samples)

    def give_up(self) -> list[Sample]:
        """The process is ending, so what the store hasn't taken is lost. Returns the samples that count it."""
        if lost := self._store.drop_backlog():
            log.warning("%d observations weren't stored", lost)
        self._store.disconnect()
        return self._health(0)

    def disconnect(self) -> None:
        self._store.disconnect()

    def _prepare_store(self, *, retry_now: bool) -> None:
        store, analyzer = self._store, self._analyzer
        was_replaced = store.reopen_if_replaced()
        store.recover(now=retry_now)
        analyzer.set_store_readable(store.is_up)
        if was_replaced:
            analyzer.save_again()
        elif store.is_up and time.monotonic() - self._renewed > store.renew_every:
            self._renewed = time.monotonic()
            analyzer.forget()

    def _analyse_and_store(
        self, exchanges: list[Exchange], flush_asked: float | None
    ) -> tuple[Batch | None, list[StartedSpan]]:
        parsed, now = self._analyzer.parse(exchanges, self._exports.default_labels()), time.time()
        at_stake = len(parsed) + len(self._deferred)
        can_defer = self._store.is_readable and self._deferred_bytes <= _MAX_DEFERRED_BYTES
        if not (can_defer and parsed) or flush_asked is not None or now >= self._look_again_at:
            parsed, self._deferred, self._look_again_at = self._deferred + parsed, [], now + _LOOK_AGAIN_SECONDS

        def may_defer(each: ParsedExchange) -> bool:
            ended = each.exchange.ended
            # A flush waits for a late record only where that would explain a failure that the API reported.
            flush_can_wait = flush_asked is None or (each.reports_failure and ended <= flush_asked)
            return can_defer and flush_can_wait and 0 <= now - ended + _LOOK_AGAIN_SECONDS < LATE_RECORD_SECONDS

        try:
            batch = self._analyzer.analyse(parsed, may_defer)
            self._deferred += batch.deferred
            del parsed  # Before the spans are made, so that fewer objects outlive a collection.
            spans, trace_ids = self._exports.start_spans(batch.observations, self._pace)
            batch = batch.with_trace_ids(trace_ids)
            self._store.write(rows_of(batch, int(self._store.now()), self._pace))
        except Exception as error:
            self._store.disconnect()
            self._lose(error, at_stake - len(self._deferred))
            return None, []
        return batch, spans

    def _health(self, observed: int) -> list[Sample]:
        counts, dropped, self._dropped = self._store.take_counts(), self._dropped, Counter()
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
