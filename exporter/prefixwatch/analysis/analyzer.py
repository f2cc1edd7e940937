"""The pipeline: exchanges in, observations out. Every tap and command runs this same code."""

from collections.abc import Callable, Collection, Iterable
from typing import Protocol

from prefixwatch.analysis.batch import Batch
from prefixwatch.analysis.judge import Judge
from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.analysis.parsing import Reader
from prefixwatch.model.exchange import Exchange, Labels
from prefixwatch.model.tally import Tallies
from prefixwatch.prefix.fingerprinter import Fingerprinter
from prefixwatch.prefix.ledger import Ledger, Shared

_NO_LABELS = Labels()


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
        self._backend, self._on_error, self._between_steps = backend, on_error, between_steps

    def parse(self, exchanges: Iterable[Exchange], defaults: Labels = _NO_LABELS) -> list[ParsedExchange]:
        """`defaults` are used for the labels that an exchange lacks."""
        self.reader.defaults = defaults
        cases: list[ParsedExchange] = []
        for exchange in exchanges:
            try:
                cases += self.reader.cases(exchange)
            except Exception as error:
                self._on_error(error)
            self._between_steps()
        return cases

    def analyse(self, cases: list[ParsedExchange], may_wait: Callable[[ParsedExchange], bool] | None = None) -> Batch:
        """One that lacks a record is deferred if it `may_wait`."""
        judge, ledger = self._judge, self.ledger
        cases, deferred = self._not_seen_before(cases), []
        judge.prepare(cases)
        heard = []
        for case in cases:
            if may_wait and judge.lacks_records(case) and may_wait(case):
                case.receipt = 0
                deferred.append(case)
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
        batch = Batch(
            observations, Tallies(observations), ledger.unsaved, fingerprinter.texts, reader.skipped, deferred
        )
        ledger.unsaved, fingerprinter.texts, reader.skipped = {}, {}, []
        fingerprinter.age()
        for cache in ledger.caches:
            cache.age()
        return batch

    def save_again(self) -> None:
        """For a store that has lost its contents: the next batch holds every ledger entry that is in memory."""
        self.ledger.save_again()

    def set_store_readable(self, is_readable: bool) -> None:
        """While the store can't be read, an evicted entry is lost, so the caches keep as much as they may."""
        if not is_readable:
            self.ledger.stand_alone()

    def forget(self) -> None:
        """Empty the caches. What is still in use is read from the store again, which renews it there."""
        self.fingerprinter.forget()
        for cache in self.ledger.caches:
            cache.clear()

    def _not_seen_before(self, cases: list[ParsedExchange]) -> list[ParsedExchange]:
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
