"""What the analysis concludes about one exchange. Spans, metrics, logs and the store are all made from this."""

from typing import Literal, get_args

from msgspec import Struct
from opentelemetry.trace import SpanContext

from prefixwatch.model.causes import Cause, Kind
from prefixwatch.model.dimensions import Origin, Series
from prefixwatch.model.exchange import OmitReason, Position
from prefixwatch.model.occurrence import Occurrence, Recovery
from prefixwatch.model.tally import ConversationCount, FindingTally, Tally
from prefixwatch.model.transformations import Transformation

Verdict = Literal["no_thinking", "clean", "mismatch", "predicted_clean", "predicted_mismatch", "unknown", "error"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
JUDGED: tuple[Verdict, ...] = ("clean", "mismatch", "predicted_clean", "predicted_mismatch")
SkipReason = Literal[OmitReason, "too_many_messages", "unreadable"]


class Shape(Struct, array_like=True, gc=False):
    """Enough of a request to draw it. Its size doesn't grow with the conversation. Add fields at the end only."""

    system: int = 0
    """A short digest, which differs when the system prompt does."""
    tools: int = 0
    messages: int = 0
    thinking_blocks: int = 0
    stale_blocks: int = 0
    first_stale_message: int = 0
    last_stale_message: int = 0
    stripped_blocks: int = 0
    first_stale_break: int = 0
    """The id of the break that began with this request's first stale block, if one did."""
    request: int = 0
    """A short digest of its messages, thinking aside. A retry has the same one, and a branch another."""
    replayed: int = 0
    """A short digest of the latest reply that it replays, which branches share. 0 if it replays none."""
    routed_blocks: int = 0
    """Dropped for the model, account or user, whether or not for the first time."""


class FindingShare(Struct, frozen=True, gc=False):
    """What one request adds to one finding."""

    finding: str
    kind: Kind
    cause: Cause
    place: str
    tally: FindingTally
    locations: tuple[str, ...] = ()
    """The tools, system lines or kinds of message that it touched."""


class Observation(Struct, kw_only=True, frozen=True, gc=False):
    time: float
    time_is_known: bool
    ended: float
    position: Position | None
    series: Series
    provider: str
    operation: str
    requested_model: str
    served_model: str
    status: int
    request_id: str
    response_id: str
    entries: tuple[Transformation, ...] | None
    cache_miss_reason: str
    parent_span: SpanContext | None
    trace_id: str
    """The caller's, sampled or not, or else that of our own span. An occurrence has only one that was exported."""
    logged_ids: tuple[str, ...] = ()
    conversation_name: str
    skipped: SkipReason | None
    was_replayed_earlier: bool
    """Its thinking was judged before it was seen produced, so exchanges came out of order."""
    verdict: Verdict
    conversation: int
    origin: Origin | None
    turn: int
    shape: Shape | None
    occurrences: tuple[Occurrence, ...]
    """A break comes first."""
    shares: tuple[FindingShare, ...]
    """The retry of a 400 has shares and no occurrence."""
    recovered: tuple[int, Recovery] | None
    """The break that this request retried, and how it got past it, if it did."""
    tally: Tally
    """For this request's time and series."""
    origin_counts: tuple[ConversationCount, ...]
    """Each adds one to the tally of the time and series in which the conversation began."""

    @property
    def new_break(self) -> Occurrence | None:
        return self.occurrences[0] if self.occurrences and self.occurrences[0].kind == "edit" else None

    @property
    def notable(self) -> list[Occurrence]:
        """Those that are logged and stored. Other kinds recur on every turn, so one for each conversation is enough."""
        new = {share.finding for share in self.shares if share.tally.conversations or not self.conversation}
        return [each for each in self.occurrences if each.kind == "edit" or not new.isdisjoint(each.findings)]

    @property
    def began_in_this_release(self) -> bool:
        return self.origin is not None and self.origin.series.release == self.series.release
