"""Reads a conversation's story from its requests: versions of the prompt, retries, branches, and what each lost."""

from collections import Counter
from collections.abc import Iterator
from string import ascii_uppercase
from typing import Literal, NamedTuple

from prefixwatch.model.causes import Kind
from prefixwatch.model.occurrence import Occurrence, public_id
from prefixwatch.model.transformations import ALLOWED, DROPPED, PREFIX_MISMATCH
from prefixwatch.store.conversations import Conversation, StoredRequest
from prefixwatch.store.occurrences import breaks_in
from prefixwatch.store.queries import Filter, Queries
from prefixwatch.store.request_detail import RequestDetail

_BREAKS_READ = (100, 2_000, 40_000)

Result = Literal["rejected", "dropped", "stripped", "allowed", "predicted", ""]


class Effect(NamedTuple):
    """What one kind of finding did to one request, whether or not for the first time."""

    kind: Kind
    result: Result
    """Empty where no thinking was at stake."""
    blocks: int
    """0 if that isn't known."""
    finding: str
    """Empty if the request that began it isn't in the store."""
    origin: Occurrence | None
    """The request's own occurrence, or the earlier one that it repeats."""


class Step(NamedTuple):
    """One request, in its place in the conversation."""

    number: int
    request: StoredRequest
    system: str
    """A letter for each version, in order of appearance. Empty where the body wasn't captured."""
    tools: str
    retry_of: int | None
    """The number of the failed request whose messages it sends again."""
    branches_from: int | None
    """The number of another request that continued the same reply."""
    occurrences: list[Occurrence]
    effects: list[Effect]

    @property
    def new_break(self) -> Occurrence | None:
        return next((each for each in self.occurrences if each.kind == "edit"), None)

    @property
    def findings(self) -> list[str]:
        added = [public_id(key) for _, key in self.request.detail.findings]
        return list(dict.fromkeys([*added, *[each.finding for each in self.effects if each.finding]]))

    @property
    def was_rejected(self) -> bool:
        return any(each.result == "rejected" for each in self.effects)

    @property
    def lost_thinking(self) -> bool:
        results = [(each.kind, each.result) for each in self.effects]
        return ("routing", "predicted") in results or any(result in ("dropped", "stripped") for _, result in results)


def steps_of(conversation: Conversation) -> list[Step]:
    systems: dict[int, str] = {}
    tools: dict[int, str] = {}
    latest_at_turn: dict[int, Step] = {}
    latest_after_reply: dict[tuple[int, int], int] = {}
    start = conversation.requests[0].time if conversation.earlier and conversation.requests else 0
    latest = _by_kind_and_finding([found for found in conversation.earliest if found.time < start])
    steps = []
    for number, request in enumerate(conversation.requests, conversation.earlier + 1):
        detail, shape = request.detail, request.detail.shape
        is_turn = detail.operation != "count_tokens"
        tried = latest_at_turn.get(detail.turn) if is_turn else None
        retry_of = tried.number if tried and _is_retry(detail, tried.request.detail) else None
        reply = (detail.turn, shape.replayed) if is_turn and shape and shape.replayed else None
        own = [found for key in request.occurrence_ids if (found := conversation.occurrences.get(key))]
        latest |= _by_kind_and_finding(own)
        # A block that failed together with an earlier one has no break under its own id.
        stale_since = conversation.occurrences.get(shape.first_stale_break) if shape and not detail.break_id else None
        step = Step(
            number,
            request,
            system=_version(systems, shape.system) if shape else "",
            tools=_version(tools, shape.tools) if shape else "",
            retry_of=retry_of,
            branches_from=latest_after_reply.get(reply) if reply and not retry_of else None,
            occurrences=own,
            effects=list(_effects(detail, latest | {"edit": stale_since} if stale_since else latest)),
        )
        steps.append(step)
        if is_turn:
            latest_at_turn[detail.turn] = step
        if reply:
            latest_after_reply[reply] = number
    return steps


def recently_broken(queries: Queries, where: Filter, limit: int) -> list[Occurrence]:
    """The latest break of each conversation, latest first. One conversation may hold most of the breaks."""
    for wanted in _BREAKS_READ:
        breaks = breaks_in(queries, where, wanted)
        latest = {found.conversation or found.id: found for found in breaks}
        if len(latest) >= limit or len(breaks) < wanted:
            break
    return sorted(latest.values(), key=lambda found: -found.time)[:limit]


def _by_kind_and_finding(occurrences: list[Occurrence]) -> dict[str, Occurrence]:
    return {key: found for found in occurrences for key in (found.kind, *found.findings)}


def _effects(detail: RequestDetail, origins: dict[str, Occurrence]) -> Iterator[Effect]:
    findings = {kind: public_id(key) for kind, key in reversed(detail.findings)}
    results = {kind: (result, blocks) for kind, result, blocks in _results(detail)}
    # A retry that strips stale thinking adds to the edit's finding, though it has no stale thinking left.
    for kind in dict.fromkeys([*results, *[kind for kind in findings if kind != "edit"]]):
        origin = origins.get(kind) or (origins.get("edit") if kind == "stripped" else None)
        finding = findings.get(kind) or (origin.finding if origin else "")
        origin = origin if origin and finding in origin.findings else origins.get(finding)
        yield Effect(kind, *results.get(kind, ("", 0)), finding, origin)


def _results(detail: RequestDetail) -> Iterator[tuple[Kind, Result, int]]:
    """What became of its thinking. Rows from before `Shape.routed_blocks` have only the API's entries to go by."""
    shape, is_rejected = detail.shape, detail.status == 400
    listed = Counter((entry.type, entry.reason == PREFIX_MISMATCH) for entry in detail.entries or ())
    stale, routed = (shape.stale_blocks, shape.routed_blocks) if shape else (0, 0)
    if detail.verdict == "predicted_mismatch":
        yield "edit", "predicted", stale
    elif detail.verdict == "mismatch" and is_rejected:
        yield "edit", "rejected", stale
    elif detail.verdict == "mismatch":
        dropped = listed[DROPPED, True]
        yield "edit", "dropped" if dropped else "allowed", dropped or listed[ALLOWED, True]
    if any(kind == "corrupted" for kind, _ in detail.findings):
        yield "corrupted", "rejected", 0
    # A checking model lists an older model's block as a prefix mismatch, and the verdict then excuses it.
    excused = 0 if detail.verdict == "mismatch" else listed[DROPPED, True]
    if routed := routed or listed[DROPPED, False] + excused:
        yield "routing", "rejected" if is_rejected else "dropped" if listed else "predicted", routed
    if shape and shape.stripped_blocks:
        yield "stripped", "stripped", shape.stripped_blocks


def _is_retry(detail: RequestDetail, earlier: RequestDetail) -> bool:
    """A retry of a break may rewrite the replies, and the analysis has then told it by the user's messages."""
    shape, earlier_shape = detail.shape, earlier.shape
    has_same_messages = shape and earlier_shape and shape.request and shape.request == earlier_shape.request
    has_failed = earlier.verdict == "error" or earlier.status >= 400
    return has_failed and bool(has_same_messages or detail.recovery)


def _version(letters: dict[int, str], digest: int) -> str:
    """A to Z, and then AA, AB and so on."""
    if digest not in letters:
        name, rest = "", len(letters) + 1
        while rest:
            rest, letter = divmod(rest - 1, len(ascii_uppercase))
            name = ascii_uppercase[letter] + name
        letters[digest] = name
    return letters[digest]
