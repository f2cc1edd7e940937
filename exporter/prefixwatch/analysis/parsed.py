"""One request on its way through the judge."""

from msgspec import Struct

from prefixwatch.model.exchange import Exchange
from prefixwatch.model.observation import Observation, Outcome
from prefixwatch.prefix.fingerprinter import Prefix
from prefixwatch.prefix.history import ThinkingBlock
from prefixwatch.prefix.ledger import Record, Snapshot
from prefixwatch.wire.response import ParsedResponse
from prefixwatch.wire.routes import Route


class Failure(Struct, gc=False):
    """A block that fails the prefix check on this request."""

    key: int
    path: str
    outcome: Outcome
    thought: ThinkingBlock | None = None
    """None where the API's path leads to no block that we can see."""
    record: Record | None = None
    stale: bool = False
    """The ledger sees the difference too."""
    kept_predecessor: int = 0


class ParsedExchange(Struct, kw_only=True, gc=False):
    """It lives as long as its batch, so it holds tuples, which the garbage collector soon stops tracking."""

    exchange: Exchange
    route: Route
    reply: ParsedResponse
    observation: Observation
    prefix: Prefix | None = None
    """None where the request wasn't captured or analysed."""
    mismatch_behavior: str = ""
    summarises: bool = False
    """It asks for on-demand compaction."""
    has_mcp_servers: bool = False
    in_thread: bool = False
    continues: str = ""
    """The id of the response whose thread it continues."""
    receipt: int = 0
    """Identifies something that may be shown to us again, such as a file's line, and must count once."""

    # Filled in by the judge.
    awaited: tuple[int, ...] = ()
    """Ledger keys that it refers to and that this process hasn't seen."""
    thread: Snapshot | None = None
    held_messages: int = 0
    """The first messages of the history, which the server holds for a thread."""
    records: tuple[Record | None, ...] = ()
    """One for each live thought."""
    new_failures: tuple[Failure, ...] = ()
    stripped: tuple[int, ...] = ()
    incident: int = 0
    """The key that ties a 400 to its retry."""
    starts_conversation: bool = False
    was_replayed_earlier: bool = False
    """Its thinking was judged before it was seen produced."""

    @property
    def thoughts(self) -> list[ThinkingBlock]:
        """The thinking that the API looks at."""
        return self.prefix.history.thoughts[self.prefix.history.first_live :] if self.prefix else []

    @property
    def reports_failure(self) -> bool:
        return bool(self.reply.rejection or self.reply.entries)

    @property
    def has_answer(self) -> bool:
        return self.reply.answered or self.reply.rejection is not None
