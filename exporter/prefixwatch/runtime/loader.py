"""Runs the analysis in the foreground, for `check`, `import` and the pytest fixture."""

import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from prefixwatch.analysis.analyzer import Analyzer
from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.analysis.parsing import SKIP_REASONS
from prefixwatch.model.exchange import Exchange, Position
from prefixwatch.model.observation import Observation
from prefixwatch.prefix import keys
from prefixwatch.settings import Settings
from prefixwatch.store.database import Database
from prefixwatch.store.location import Location
from prefixwatch.store.rows import rows_of
from prefixwatch.store.writer import Writer

_OUT_OF_ORDER = "produced thinking that an earlier request replayed. Put the exchanges in the order that they happened"
_MAX_BATCH = 500
_MAX_BATCH_BYTES = 8 * 2**20


class Loader:
    """Unlike the background worker, it raises when the store fails."""

    def __init__(self, database: Database, key: bytes, settings: Settings, *, skip_repeats: bool) -> None:
        self.database = database
        self.read = self.added = 0
        self.unusable: list[tuple[Position, str]] = []
        """Each request that a break could have hidden in, and why."""
        self.on_batch: Callable[[list[Exchange], list[Observation]], None] | None = None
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
    def into(cls, settings: Settings, *, skip_repeats: bool = True) -> "Loader":
        location = Location(settings.store)
        return cls(Database.at(location), location.key(settings.key), settings, skip_repeats=skip_repeats)

    def load(self, exchanges: Iterable[Exchange]) -> None:
        try:
            for batch in _batches(exchanges):
                self.add(batch)
        finally:
            self._writer.close()

    def add(self, exchanges: list[Exchange]) -> list[Observation]:
        analyzer = self._analyzer
        requests = analyzer.parse(exchanges)
        if self._skip_repeats:
            requests = [replace(parsed, receipt=parsed.receipt or self._receipt(parsed)) for parsed in requests]
        batch = analyzer.analyse(requests)
        self._writer.write(rows_of(batch, int(time.time())))
        self.read += sum([not parsed.is_submission for parsed in requests])
        self.added += len(batch.observations)
        faults = [(parsed.exchange.position, _fault(parsed)) for parsed in requests]
        faults += [(each.position, _OUT_OF_ORDER) for each in batch.observations if each.was_replayed_earlier]
        self.unusable += [(position, words) for position, words in faults if position and words]
        if self.on_batch:
            self.on_batch(exchanges, batch.observations)
        return batch.observations

    def _receipt(self, parsed: ParsedExchange) -> int:
        """Made from what the exchange says, so that the same capture, renamed or saved another way, has the same."""
        prefix, response, position = parsed.prefix, parsed.response, parsed.exchange.position
        listed = None if response.entries is None else list(response.entries)
        request = prefix.released_keys if prefix else listed
        # A bare body's reply is unknown until its log grows, so it is used only where nothing else is unique.
        is_unique = response.id or (prefix and (prefix.history.thinking or prefix.history.compacted_thinking))
        reply = 0 if is_unique else self._analyzer.fingerprinter.of_reply(response.blocks).layout
        identity = keys.imported(
            request, (response.status, response.id, response.request_id, reply), parsed.exchange.started
        )
        # A retry is word for word the same as the attempt before it, and is still another request.
        if position and position.file != self._file:
            self._file, self._seen_in_file = position.file, Counter()
        self._seen_in_file[identity] += 1
        return keys.receipt(identity, self._seen_in_file[identity])


def _fault(parsed: ParsedExchange) -> str:
    exchange = parsed.exchange
    if parsed.skipped:
        return f"wasn't analysed: {SKIP_REASONS[parsed.skipped]}"
    is_unread = exchange.status == 200 and exchange.response and not (parsed.has_answer or parsed.is_submission)
    if is_unread and not any(sign in bytes(exchange.response) for sign in (b'"error"', b":exception-type")):
        return "has a response that is neither a message nor its stream of events"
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
