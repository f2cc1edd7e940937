"""Exchanges in, observations out. Every tap and command runs this same code.

Exchanges are analysed in batches, so that a shared ledger is consulted a few times for each batch and not for each
request. The steps are: parse, load what the batch refers to, assess and record each request, claim its blocks,
explain what it won, claim what counts once in a conversation, and count.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Protocol, TypeVar

from msgspec.structs import replace

from prefixwatch.analysis import counting, linking, restoring, stripping
from prefixwatch.analysis.assessment import Assessment
from prefixwatch.analysis.batch import Batch, Tallies
from prefixwatch.analysis.corruption import find_damage
from prefixwatch.analysis.digesting import Digest, read_request
from prefixwatch.analysis.explaining import Candidates, explain
from prefixwatch.analysis.misses import miss_of
from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.analysis.parsing import parse, request_body
from prefixwatch.analysis.recording import Recorder
from prefixwatch.analysis.verdict import Judgement, judge
from prefixwatch.model.exchange import Exchange, Labels
from prefixwatch.model.observation import Observation
from prefixwatch.prefix import keys
from prefixwatch.prefix.fingerprinter import Fingerprinter
from prefixwatch.prefix.ledger import Ledger, Shared
from prefixwatch.process import sharing_gil
from prefixwatch.wire.hosts import is_cloud_host
from prefixwatch.wire.routes import route_of

T = TypeVar("T")
U = TypeVar("U")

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
    ) -> None:
        """`on_error` is told of each request that is lost to a fault of ours."""
        self.fingerprinter = Fingerprinter(key, keep_text=keep_text)
        self._ledger = Ledger(backend)
        self._recorder = Recorder(self.fingerprinter, self._ledger)
        self._backend, self._on_error = backend, on_error
        self._is_store_readable = True

    def digest(self, exchange: Exchange) -> Digest:
        """Take all that the analysis may need from a request's body, before its response is known."""
        body = request_body(exchange)
        parsed = read_request(body, route_of(exchange.url), self.fingerprinter, exchange.betas, in_detail=True)
        if parsed.prefix:
            self._recorder.keep_prompt(parsed.prefix)  # Its line digests need the text.
        return Digest(parsed, body)

    def parse(self, exchanges: Iterable[Exchange], defaults: Labels = _NO_LABELS) -> list[ParsedExchange]:
        """`defaults` are used for the labels that an exchange lacks."""
        results = self._each(exchanges, lambda exchange: parse(exchange, defaults, self.fingerprinter))
        return [parsed for result in results for parsed in result]

    def analyse(
        self, requests: list[ParsedExchange], may_wait: Callable[[ParsedExchange], bool] | None = None
    ) -> Batch:
        """A request that lacks a record is deferred if it `may_wait`."""
        ledger = self._ledger
        submissions = [parsed for parsed in requests if parsed.is_submission]
        for parsed in submissions:
            if parsed.prefix:
                self._recorder.record_submission(parsed, parsed.prefix)
        requests = self._not_seen_before([parsed for parsed in requests if not parsed.is_submission])
        ledger.load([parsed.submission for parsed in requests if parsed.submission])
        requests = [restoring.with_submission(each, ledger) if each.submission else each for each in requests]

        lacking = self._load(requests)
        assessed = self._each(zip(requests, lacking, strict=True), lambda each: self._assess(*each, may_wait))
        observations = self._observe([each for each in assessed if isinstance(each, Candidates)])
        skipped = [each.skipped for each in submissions] + [each.skipped for each in observations]
        batch = Batch(
            observations=observations,
            tallies=Tallies.of(observations),
            entries=ledger.take_unsaved(),
            texts=self.fingerprinter.take_texts(),
            skipped=[reason for reason in skipped if reason],
            deferred=[each for each in assessed if isinstance(each, ParsedExchange)],
        )
        self.fingerprinter.age()
        if self._backend:
            # While the store can't be read, an entry that is evicted is lost.
            ledger.age(keep_all_that_fits=not self._is_store_readable)
        return batch

    def save_again(self) -> None:
        """For a store that has lost its contents: the next batch holds every ledger entry that is in memory."""
        self._ledger.save_again()

    def set_store_readable(self, is_readable: bool) -> None:
        self._is_store_readable = is_readable

    def forget(self) -> None:
        """Empty the caches. What is still in use is read from the store again, which renews it there."""
        self.fingerprinter.forget()
        self._ledger.forget()

    def _not_seen_before(self, requests: list[ParsedExchange]) -> list[ParsedExchange]:
        if not (self._backend and (receipts := {parsed.receipt for parsed in requests if parsed.receipt})):
            return requests
        won = _first_claims(set(self._backend.first_receipts(receipts)), [(parsed.receipt,) for parsed in requests])
        return [parsed for parsed, is_first in zip(requests, won, strict=True) if is_first or not parsed.receipt]

    def _load(self, requests: list[ParsedExchange]) -> list[tuple[int, ...]]:
        """Load what the requests refer to. Returns, for each, the keys that this process didn't have."""
        ledger = self._ledger
        replayed = [linking.replayed_keys(parsed) for parsed in sharing_gil(requests)]
        lacking = [tuple(ledger.unknown(each)) for each in replayed]
        routes = {parsed.route for parsed in requests}
        clouds = [keys.checking_route(route.provider, route.host) for route in routes if is_cloud_host(route.host)]
        ledger.load(clouds + [key for each in lacking for key in each])
        further = [key for parsed in requests for key in linking.further_keys(parsed, ledger)]
        ledger.load(further)
        conversations = linking.conversation_keys(requests, set(further).union(*replayed), ledger)
        ledger.load(conversations)
        ledger.postpone(map(keys.overruled, conversations))
        ledger.give_up_on([*further, *conversations])
        return lacking

    def _assess(
        self, parsed: ParsedExchange, lacking: tuple[int, ...], may_wait: Callable[[ParsedExchange], bool] | None
    ) -> Candidates | ParsedExchange:
        """Returns the request itself if it is deferred."""
        ledger, error = self._ledger, parsed.response.corruption
        if lacking and (parsed.has_answer or error) and ledger.unknown(lacking):
            if may_wait and may_wait(parsed):
                return replace(parsed, receipt=0, submission=0)  # Both have been dealt with.
            ledger.give_up_on(lacking)
        if parsed.continues:
            parsed = restoring.with_thread(parsed, ledger, self.fingerprinter.recent)
        link = linking.link(parsed, ledger)
        if not parsed.has_answer:
            damage = find_damage(parsed, error, ledger) if error else None
            if damage and damage.record and not parsed.exchange.labels.conversation:
                link = replace(
                    link, conversation=damage.record.conversation, turn=max(link.turn, damage.record.turn + 1)
                )
            return Candidates(Assessment(parsed, link, Judgement((), False, "error")), {}, damage)
        assessment = Assessment(parsed, link, judge(parsed, link.conversation, ledger))
        if miss := miss_of(parsed, assessment.previous, link.turn, ledger):
            assessment = replace(assessment, miss=miss)
        produced = self._recorder.record(assessment)
        is_late = bool(parsed.response.id) and any(ledger.absent[key] for key in produced)
        return Candidates(assessment, stripping.missing_blocks(assessment), was_replayed_earlier=is_late)

    def _observe(self, assessed: list[Candidates]) -> list[Observation]:
        ledger = self._ledger
        won = self._claim([candidates.claims for candidates in sharing_gil(assessed)])
        ledger.load([key for each, own in zip(assessed, won, strict=True) if (key := each.incident_to_load(own))])
        stripped = [each.stripped({*own}) if own else {} for each, own in zip(assessed, won, strict=True)]
        # A block that is stripped after it failed has been counted, perhaps by another process.
        ledger.load_claims(key for blocks in stripped for key in blocks)
        explanations = self._each(
            zip(assessed, won, stripped, strict=True), lambda each: (each[0], explain(*each, ledger, self._recorder))
        )
        won = self._claim([counting.conversation_claims(each.assessment, found) for each, found in explanations])
        return [counting.observation_of(*pair, own) for pair, own in sharing_gil(zip(explanations, won, strict=True))]

    def _claim(self, claims: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
        return _first_claims(self._ledger.claim([key for each in claims for key in each]), claims)

    def _each(self, items: Iterable[T], step: Callable[[T], U]) -> list[U]:
        """A fault on one request costs only that one."""
        results = []
        for item in sharing_gil(items):
            try:
                results.append(step(item))
            except Exception as error:
                self._on_error(error)
        return results


def _first_claims(granted: set[int], claims: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """Gives each key that the batch won to the first request that claimed it."""
    won = []
    for each in claims:
        won.append(each and tuple(granted.intersection(each)))
        granted.difference_update(each)
    return won
