"""Runs the pipeline in the foreground, for `check`, `import` and the pytest fixture."""

import secrets
import time
from collections import Counter
from collections.abc import Iterable, Iterator

from prefixwatch.analysis.analyzer import Analyzer
from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.analysis.parsing import SKIP_REASONS
from prefixwatch.model.exchange import Exchange, Position
from prefixwatch.model.observation import Observation
from prefixwatch.prefix.digests import derive
from prefixwatch.settings import Settings
from prefixwatch.store.database import Database
from prefixwatch.store.location import Location
from prefixwatch.store.rows import rows_of
from prefixwatch.store.writer import Writer

_MAX_BATCH = 500
_MAX_BATCH_BYTES = 8 * 2**20


class Loader:
    """Unlike the background worker, it raises when the store fails."""

    def __init__(self, database: Database, key: bytes, settings: Settings, *, skip_repeats: bool) -> None:
        self.database = database
        self.read = self.added = 0
        self.unusable: list[tuple[Position, str]] = []
        """Each request that a break could have hidden in, and why."""
        self._writer = Writer(database, key, settings)
        self._analyzer = Analyzer(key, self._writer, keep_text=settings.capture_content)
        self._skip_repeats = skip_repeats
        self._seen_in_file: Counter[int] = Counter()
        self._file = ""

    @classmethod
    def temporary(cls, *, keep_text: bool = True) -> "Loader":
        """A store of its own. It may keep the text, since whoever asks already has it."""
        return cls(
            Database.temporary(), secrets.token_bytes(32), Settings(capture_content=keep_text), skip_repeats=False
        )

    @classmethod
    def into(cls, settings: Settings) -> "Loader":
        location = Location(settings.store)
        return cls(Database.at(location), location.key(settings.key), settings, skip_repeats=True)

    def load(self, exchanges: Iterable[Exchange]) -> None:
        try:
            for batch in _batches(exchanges):
                self.add(batch)
        finally:
            self._writer.close()

    def add(self, exchanges: list[Exchange]) -> list[Observation]:
        cases = self._analyzer.parse(exchanges)
        if self._skip_repeats:
            for case in cases:
                case.receipt = case.receipt or self._receipt(case)
        batch = self._analyzer.analyse(cases)
        self._writer.write(rows_of(batch, int(time.time())))
        self.read += len(cases)
        self.added += len(batch.observations)
        self.unusable += [(at, words) for case in cases if (words := _fault(case)) and (at := case.exchange.position)]
        return batch.observations

    def _receipt(self, case: ParsedExchange) -> int:
        """Made from what the exchange says, so that the same capture, renamed or saved another way, has the same."""
        prefix, reply, position = case.prefix, case.reply, case.exchange.position
        said = (prefix.system.key, prefix.tools.key, prefix.history.layouts[-1]) if prefix else reply.entries
        # A bare body's reply is unknown until its log grows, so it is used only where nothing else is unique.
        is_unique = reply.id or (prefix and prefix.history.thoughts)
        blocks = 0 if is_unique else self._analyzer.fingerprinter.of_reply(reply.blocks).layout
        identity = derive(said, reply.status, reply.id, reply.request_id, blocks, case.exchange.started)
        # A retry is word for word the same as the attempt before it, and is still another request.
        if position and position.file != self._file:
            self._file, self._seen_in_file = position.file, Counter()
        self._seen_in_file[identity] += 1
        return derive(identity, self._seen_in_file[identity])


def _fault(case: ParsedExchange) -> str:
    exchange = case.exchange
    if case.observation.skipped:
        return f"wasn't analysed: {SKIP_REASONS[case.observation.skipped]}"
    if (
        exchange.status == 200
        and exchange.response
        and not case.has_answer
        and b'"error"' not in bytes(exchange.response)
    ):
        return "has a response that is neither a message nor its stream of events"
    if case.was_replayed_earlier:
        return "produced thinking that an earlier request replayed. Put the exchanges in the order that they happened"
    return ""


def _batches(exchanges: Iterable[Exchange]) -> Iterator[list[Exchange]]:
    batch, size = [], 0
    for exchange in exchanges:
        batch.append(exchange)
        size += exchange.size
        if len(batch) >= _MAX_BATCH or size >= _MAX_BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
