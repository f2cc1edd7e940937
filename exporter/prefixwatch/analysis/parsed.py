"""One request and its response, parsed and fingerprinted."""

from collections.abc import Sequence

from msgspec import Struct

from prefixwatch.model.dimensions import Series
from prefixwatch.model.exchange import Exchange
from prefixwatch.model.observation import SkipReason
from prefixwatch.model.occurrence import Caller
from prefixwatch.prefix.fingerprinter import Prefix
from prefixwatch.prefix.fingerprints import CacheSettings
from prefixwatch.prefix.history import ThinkingBlock
from prefixwatch.recipes.frameworks import framework_of
from prefixwatch.text import label
from prefixwatch.wire.response import ParsedResponse
from prefixwatch.wire.routes import Route


class SentThinking(Struct, frozen=True, array_like=True, gc=False):
    """A thinking block as it was sent, for comparison with its record."""

    message: int
    index: int
    signature_size: int
    text: int
    """The digest of its visible text, or 0 if it has none."""
    has_text_field: bool


class ParsedExchange(Struct, kw_only=True, frozen=True, gc=False):
    exchange: Exchange
    route: Route
    response: ParsedResponse
    series: Series
    time: float
    requested_model: str
    prefix: Prefix | None = None
    """None where the request wasn't captured or analysed."""
    skipped: SkipReason | None = None
    sent_thinking: Sequence[SentThinking] = ()
    """Only where the API says that a block is corrupted."""
    caches_for_an_hour: bool = False
    """Only for a request that was digested early. Others still have their body to search."""
    settings: CacheSettings | None = None
    is_keep_alive: bool = False
    """It asks for no reply to speak of, and only renews the prompt cache."""
    mismatch_behavior: str = ""
    summarises: bool = False
    """It asks for on-demand compaction."""
    has_mcp_servers: bool = False
    in_thread: bool = False
    continues: str = ""
    """The id of the response whose thread it continues."""
    held_messages: int = 0
    """How many of the first messages of `prefix` the server holds for that thread. 0 if they aren't known."""
    submission: int = 0
    """The ledger key that joins a request in a Message Batch to its result."""
    receipt: int = 0
    """Identifies something that may be shown to us again, such as a file's line, and must count once."""

    @property
    def thinking(self) -> tuple[ThinkingBlock, ...]:
        return self.prefix.history.thinking if self.prefix else ()

    @property
    def is_submission(self) -> bool:
        return self.route.operation == "batch_create"

    @property
    def has_answer(self) -> bool:
        """The prefix check ran on it, if its model and route run one."""
        return self.response.answered or self.response.rejection is not None

    @property
    def reports_failure(self) -> bool:
        return bool(self.response.rejection or self.response.entries or self.response.corruption)

    @property
    def conversation_name(self) -> str:
        name = self.exchange.labels.conversation or self.exchange.session
        return name and label(name)

    @property
    def trace_id(self) -> str:
        parent = self.exchange.parent_span
        return f"{parent.trace_id:032x}" if parent and parent.is_valid else label(self.exchange.trace_id)

    @property
    def caller(self) -> Caller:
        exchange, series, site = self.exchange, self.series, self.exchange.call_site
        framework = site.framework or framework_of(exchange.user_agent)
        return Caller(
            series.model,
            series.release,
            exchange.process,
            site.innermost,
            series.account,
            framework,
            site.frames[1:],
            self.route.platform,
        )

    def wire_path(self, block: ThinkingBlock) -> str:
        """A continuation's paths index what it sent. The thread's own blocks go by their place in the thread."""
        message = block.message - self.held_messages if block.message >= self.held_messages else block.message
        return f"messages.{message}.content.{block.index}"
