"""What one request shows of one kind of finding. An occurrence of the kind `edit` is a break."""

from typing import Literal, get_args

from msgspec import Struct

from prefixwatch.model.causes import Kind
from prefixwatch.model.edit import Edit

Outcome = Literal["rejected", "dropped", "allowed", "predicted"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
LOSING: tuple[Outcome, ...] = ("rejected", "dropped")
Recovery = Literal["", "drop_block", "stripped"]


def public_id(key: int) -> str:
    """Ids are shown as hex, since JavaScript and spreadsheets round large integers."""
    return f"{key:016x}"


class Caller(Struct, frozen=True, gc=False):
    """Who made a request. The ledger stores it as an array: add fields at the end only."""

    model: str
    release: str
    process: str
    call_site: str
    """The application's innermost frame."""
    account: str = ""
    framework: str = ""
    outer_frames: tuple[str, ...] = ()
    platform: str = ""
    """As in `Route.platform`."""


class Occurrence(Struct, kw_only=True, frozen=True, gc=False):
    id: str
    kind: Kind = "edit"
    request: int | None = None
    """Its place among the exchanges of its file, from 1."""
    file: str = ""
    line: int = 0
    time: float
    time_is_known: bool = True
    """False for a capture that gives no times. `time` is then when it was read."""
    block: str
    """The path of the first thinking block concerned. Empty for a latent edit."""
    outcome: Outcome | None
    """What the API did. None for stripped thinking and latent edits, which it doesn't notice."""
    model: str
    account: str
    integration: str
    release: str
    edits: list[Edit]
    """Never empty. For the kinds that are no edit, one item says what was lost and where."""
    more_edits: int = 0
    conversation: str
    conversation_name: str = ""
    turn: int
    finding: str
    """That of the first edit."""
    blocks: int
    """Thinking blocks that failed, or were lost, for the first time."""
    thinking_tokens: int
    """An estimate: each response's thinking tokens, shared evenly among its blocks."""
    cache_write_tokens: int
    wasted_cache_tokens: int = 0
    cache_miss_reason: str = ""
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
    def findings(self) -> list[str]:
        return list(dict.fromkeys([self.finding, *[edit.finding for edit in self.edits if edit.finding]]))

    @property
    def across_releases(self) -> bool:
        return self.kind in ("edit", "latent") and "release" in self.callers_differ_in

    def edit_of(self, finding: str) -> Edit:
        """The first edit that belongs to this finding. In schema 0001, only the first edit belonged to one."""
        return next((edit for edit in self.edits if edit.finding == finding), self.edits[0])
