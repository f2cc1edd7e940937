"""What the judge concludes about one exchange. Spans, metrics, logs and the store are all made from this."""

from typing import Literal, get_args

from msgspec import Struct
from opentelemetry.trace import SpanContext

from prefixwatch.model.dimensions import Origin, Series
from prefixwatch.model.edit import Edit
from prefixwatch.model.transformations import Transformation

Verdict = Literal["no_thinking", "clean", "mismatch", "predicted_clean", "predicted_mismatch", "unknown", "error"]
Outcome = Literal["rejected", "dropped", "allowed", "predicted"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
JUDGED: tuple[Verdict, ...] = ("clean", "mismatch", "predicted_clean", "predicted_mismatch")
LOSING: tuple[Outcome, ...] = ("rejected", "dropped")


def public_id(key: int) -> str:
    """Ids are shown as hex, since JavaScript and spreadsheets round large integers."""
    return f"{key:016x}"


class Caller(Struct, gc=False):
    model: str
    release: str
    process: str
    call_site: str


class Break(Struct, kw_only=True, gc=False):
    """A request on which some block fails the prefix check for the first time."""

    id: str
    request: int | None = None
    """Its place among the exchanges of its file, from 1."""
    file: str = ""
    line: int = 0
    time: float
    block: str
    outcome: Outcome
    model: str
    account: str
    integration: str
    release: str
    edits: list[Edit]
    more_edits: int = 0
    conversation: str
    conversation_name: str = ""
    turn: int
    finding: str
    blocks: int
    """Thinking blocks that failed for the first time."""
    thinking_tokens: int
    """An estimate: each response's thinking tokens, shared evenly among its blocks."""
    cache_write_tokens: int
    produced_by: Caller | None = None
    broken_by: Caller
    callers_differ_in: list[str] = []
    hint: str = ""
    suspects: list[str] = []
    recovery: str = ""
    """How the retry got past a 400: `drop_block` or `stripped`."""
    operation: str = "messages"
    request_id: str = ""
    response_id: str = ""
    trace_id: str = ""

    @property
    def first_edit(self) -> Edit:
        return self.edits[0]

    @property
    def across_releases(self) -> bool:
        return "release" in self.callers_differ_in


class Shape(Struct, array_like=True, gc=False):
    """Enough of a request to draw it. Its size doesn't grow with the conversation."""

    system: int = 0
    """A short digest, which differs when the system prompt does."""
    tools: int = 0
    messages: int = 0
    thinking_blocks: int = 0
    stale_blocks: int = 0
    first_stale_message: int = 0
    last_stale_message: int = 0
    stripped_blocks: int = 0


class Observation(Struct, kw_only=True, gc=False):
    time: float
    ended: float
    series: Series
    provider: str
    operation: str
    requested_model: str
    served_model: str
    status: int
    request_id: str
    response_id: str
    entries: list[Transformation] | None
    parent_span: SpanContext | None
    trace_id: str
    conversation_name: str
    skipped: str = ""
    """Why the request wasn't analysed, if it wasn't."""
    verdict: Verdict = "error"
    conversation: int = 0
    origin: Origin | None = None
    turn: int = 0
    shape: Shape | None = None
    new_break: Break | None = None
    first_of_its_finding: bool = False
    """The conversation hasn't had a break of this finding before."""
    recovered: tuple[int, str] | None = None
    """The break that this request retried, and how."""
    counts: dict[str, int] = {}
    """Additions to `Tally`, for this request's hour and series."""
    origin_counts: dict[str, int] = {}
    """Additions to `Tally`, for the hour and series in which the conversation began."""

    @property
    def began_in_this_release(self) -> bool:
        return self.origin is not None and self.origin.series.release == self.series.release
