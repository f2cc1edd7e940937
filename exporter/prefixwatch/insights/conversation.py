"""Reads a conversation's story from its requests: versions of the prompt, retries, branches and breaks."""

from string import ascii_uppercase
from typing import NamedTuple

from prefixwatch.model.occurrence import Occurrence
from prefixwatch.store.conversations import Conversation, StoredRequest
from prefixwatch.store.queries import Filter, Queries

_MISMATCHES = ("mismatch", "predicted_mismatch")
_BREAKS_READ = (100, 2_000, 40_000)


class Step(NamedTuple):
    """One request, in its place in the conversation."""

    number: int
    request: StoredRequest
    system: str
    """A letter for each version, in order of appearance. Empty where the body wasn't captured."""
    tools: str
    retry_of: int | None
    """The number of the request that it sends again."""
    branches_from: int | None
    """The number of the request that took the same turn another way."""
    occurrences: list[Occurrence]
    carried_break: Occurrence | None
    """The earlier break that left its thinking stale."""

    @property
    def new_break(self) -> Occurrence | None:
        return next((each for each in self.occurrences if each.kind == "edit"), None)


def steps_of(conversation: Conversation) -> list[Step]:
    systems: dict[int, str] = {}
    tools: dict[int, str] = {}
    latest_at_turn: dict[int, Step] = {}
    previous_turn, latest_break = 0, None
    steps = []
    for number, request in enumerate(conversation.requests, conversation.earlier + 1):
        detail, shape = request.detail, request.detail.shape
        is_turn = detail.operation != "count_tokens"
        sibling = latest_at_turn.get(detail.turn) if is_turn else None
        # After a branch, the turns that follow it take numbers that the other branch has used.
        sibling = None if previous_turn == detail.turn - 1 else sibling
        is_retry = sibling is not None and _is_retry(request, sibling.request)
        carried = None
        if detail.verdict in _MISMATCHES and not detail.break_id:
            # A block that failed together with an earlier one has no break under its own id.
            carried = conversation.occurrences.get(shape.first_stale_break if shape else 0, latest_break)
        step = Step(
            number,
            request,
            system=_version(systems, shape.system) if shape else "",
            tools=_version(tools, shape.tools) if shape else "",
            retry_of=sibling.number if sibling and is_retry else None,
            branches_from=sibling.number if sibling and not is_retry else None,
            occurrences=[found for key in request.occurrence_ids if (found := conversation.occurrences.get(key))],
            carried_break=carried,
        )
        steps.append(step)
        latest_break = step.new_break or latest_break
        if is_turn:
            latest_at_turn[detail.turn], previous_turn = step, detail.turn
    return steps


def recently_broken(queries: Queries, where: Filter, limit: int) -> list[Occurrence]:
    """The latest break of each conversation, latest first. One conversation may hold most of the breaks."""
    for wanted in _BREAKS_READ:
        breaks = queries.breaks(where, wanted)
        latest = {found.conversation or found.id: found for found in breaks}
        if len(latest) >= limit or len(breaks) < wanted:
            break
    return sorted(latest.values(), key=lambda found: -found.time)[:limit]


def _is_retry(request: StoredRequest, earlier: StoredRequest) -> bool:
    shape, earlier_shape = request.detail.shape, earlier.detail.shape
    has_same_messages = shape and earlier_shape and shape.request and shape.request == earlier_shape.request
    has_failed = earlier.detail.verdict == "error" or earlier.detail.status >= 400
    return bool(has_same_messages or has_failed)


def _version(letters: dict[int, str], digest: int) -> str:
    """A to Z, and then AA, AB and so on."""
    if digest not in letters:
        name, rest = "", len(letters) + 1
        while rest:
            rest, letter = divmod(rest - 1, len(ascii_uppercase))
            name = ascii_uppercase[letter] + name
        letters[digest] = name
    return letters[digest]
