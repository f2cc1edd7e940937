"""The pipeline: exchanges in, observations out. Every tap and command runs this same code."""

import time
from collections.abc import Callable, Collection, Iterable
from typing import Protocol

from prefixwatch.analysis.batch import Batch
from prefixwatch.analysis.case import Case
from prefixwatch.analysis.judge import Judge
from prefixwatch.analysis.parsing import Reader
from prefixwatch.model.exchange import Exchange
from prefixwatch.model.tally import Tallies
from prefixwatch.prefix.fingerprinter import Fingerprinter
from prefixwatch.prefix.ledger import Ledger, Shared

# How long a request waits for a record that another process may be about to store.
LATE_RECORD_SECONDS = 3.0
LOOK_AGAIN_SECONDS = 0.2
_MAX_WAITING_BYTES = 64 * 2**20


class Backend(Shared, Protocol):
    def first_receipts(self, receipts: Collection[int]) -> Collection[int]:
        """Of these receipts, those that have never been stored."""


def _raise(error: Exception) -> None:
    raise error


class Analyzer:
    def __init__(
        self,
        key: bytes,
        backend: Backend | None = None,
        *,
        keep_text: bool = False,
        on_error: Callable[[Exception], None] = _raise,
        between_steps: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_error` is told of each request that is lost to a fault of ours."""
        self.fingerprinter = Fingerprinter(key, keep_text=keep_text)
        self.ledger = Ledger(backend)
        self._judge = Judge(self.fingerprinter, self.ledger)
        self.reader = Reader(self.fingerprinter, self.ledger, self._judge.recorder)
        self.waiting: list[Case] = []
        self._look_again_at = 0.0
        self._backend, self._on_error, self._between_steps = backend, on_error, between_steps

    def read(self, exchanges: Iterable[Exchange]) -> list[Case]:
        cases: list[Case] = []
        for exchange in exchanges:
            try:
                cases += self.reader.cases(exchange)
            except Exception as error:
                self._on_error(error)
            self._between_steps()
        return cases

    def look_again_now(self) -> None:
        self._look_again_at = 0.0

    def judge(self, cases: list[Case], may_wait: Callable[[Case], bool] | None = None) -> Batch:
        """Judge these cases and those left waiting. One that `may_wait` does so while it lacks a record."""
        judge, ledger = self._judge, self.ledger
        cases, now = self._not_seen_before(cases), time.time()
        if sum([case.exchange.size for case in self.waiting]) > _MAX_WAITING_BYTES:
            may_wait = None
        if may_wait is None or not cases or now >= self._look_again_at:
            cases, self.waiting, self._look_again_at = self.waiting + cases, [], now + LOOK_AGAIN_SECONDS
        judge.prepare(cases)
        heard = []
        deadline = now - LATE_RECORD_SECONDS
        for case in cases:
            if may_wait and case.observation.ended > deadline and judge.lacks_records(case) and may_wait(case):
                self.waiting.append(case)
                continue
            try:
                judge.hear(case)
                heard.append(case)
            except Exception as error:
                self._on_error(error)
            self._between_steps()
        granted = judge.claim_blocks(heard)
        settled = []
        for case in heard:
            try:
                judge.settle(case, granted)
                settled.append(case)
            except Exception as error:
                self._on_error(error)
            if case.observation.new_break:
                self._between_steps()
        judge.count_conversations(settled)

        observations = [case.observation for case in settled]
        fingerprinter, reader = self.fingerprinter, self.reader
        batch = Batch(observations, Tallies(observations), ledger.unsaved, fingerprinter.texts, reader.skipped)
        ledger.unsaved, fingerprinter.texts, reader.skipped = {}, {}, []
        fingerprinter.age()
        for cache in ledger.caches:
            cache.age()
        return batch

    def forget(self) -> None:
        """Empty the caches. What is still in use is read from the store again, which renews it there."""
        self.fingerprinter.forget()
        for cache in self.ledger.caches:
            cache.clear()

    def _not_seen_before(self, cases: list[Case]) -> list[Case]:
        receipts = {case.receipt for case in cases if case.receipt}
        if not (receipts and self._backend):
            return cases
        first = set(self._backend.first_receipts(receipts))
        fresh = []
        for case in cases:
            if not case.receipt or case.receipt in first:
                fresh.append(case)
                first.discard(case.receipt)
        return fresh
