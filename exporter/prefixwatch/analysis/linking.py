"""Places a request in its conversation, by the blocks and turns that it replays."""

from itertools import chain

from msgspec import Struct

from prefixwatch.analysis import recognising
from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.analysis.recognising import Replayed
from prefixwatch.model.dimensions import Origin
from prefixwatch.prefix import keys
from prefixwatch.prefix.entries import Conversation, Record, Snapshot, Turn
from prefixwatch.prefix.history import History
from prefixwatch.prefix.ledger import Ledger
from prefixwatch.text import label


class Link(Struct, frozen=True, gc=False):
    conversation: int = 0
    """0 for a failed request that nothing places."""
    turn: int = 1
    origin: Origin | None = None
    starts_conversation: bool = False
    turns: tuple[Replayed, ...] = ()
    """The replies that come back with no thinking, and were seen produced in this conversation."""
    is_rewritten_retry: bool = False
    """Only a 400 for the same user messages places it."""


def replayed_keys(parsed: ParsedExchange) -> list[int]:
    """The ledger entries that the request refers to."""
    if parsed.prefix is None:
        return []
    history = parsed.prefix.history
    wanted = [block.key for block in history.thinking] + [turn.main for turn in history.turns_without_thinking]
    if history.compaction:
        wanted.append(keys.summary(history.compaction))
    if parsed.continues:
        wanted.append(keys.thread(parsed.continues))
    return wanted


def further_keys(parsed: ParsedExchange, ledger: Ledger) -> list[int]:
    """Other keys for the replies that `replayed_keys` didn't settle."""
    if not (parsed.prefix and (replayed := parsed.prefix.history.turns_without_thinking)):
        return []
    wanted = recognising.further_keys(parsed.prefix, ledger)
    return wanted if ledger.peek(replayed[-1].main, Turn) else [*wanted, retry_key(parsed.prefix.history)]


def conversation_keys(requests: list[ParsedExchange], replayed: set[int], ledger: Ledger) -> set[int]:
    """Every conversation that `link` might choose for these requests, which refer to the `replayed` entries."""
    entries = ledger.entries
    found = {entry.conversation for key in replayed if isinstance(entry := entries[key], (Record, Turn, Snapshot))}
    for parsed in requests:
        if name := parsed.exchange.labels.conversation:
            found.update(_named(parsed.series.integration, name))
        elif not (parsed.thinking and entries[parsed.thinking[0].key]):
            found.add(_joined(parsed))
    return found - {0}


def retry_key(history: History) -> int:
    """Made from the user's side alone, since a retry may rewrite every reply."""
    return keys.retry([step.value for step in history.steps if step.message.role == "user"])


def link(parsed: ParsedExchange, ledger: Ledger) -> Link:
    """A conversation that this request begins is put in the ledger."""
    turns, prefix = recognising.recognised(parsed, ledger), parsed.prefix
    conversation, turn = _latest(parsed, ledger, turns)
    is_retry = False
    if prefix and not conversation:
        turn = sum([step.message.role == "assistant" for step in prefix.history.steps])
        if prefix.history.turns_without_thinking and (rejected := ledger.peek(retry_key(prefix.history), Turn)):
            conversation, turn, is_retry = rejected.conversation, rejected.turn, True
    if name := parsed.exchange.labels.conversation:
        conversation = _named_conversation(parsed.series.integration, name, ledger)
    conversation = conversation or _joined(parsed)
    own = tuple([each for each in turns if each[1].conversation == conversation]) if turns else ()
    if not parsed.has_answer or not (conversation or prefix):
        return Link(conversation, turn + 1, turns=own)

    known = ledger.get(conversation, Conversation) if conversation else None
    conversation = conversation or ledger.new_key()
    begun = known or Conversation(int(parsed.time), parsed.series)
    if known is None:
        ledger.put(conversation, begun)
    return Link(conversation, turn + 1, Origin(begun.started, begun.series), known is None, own, is_retry)


def _latest(parsed: ParsedExchange, ledger: Ledger, turns: list[Replayed]) -> tuple[int, int]:
    """The conversation and turn of the newest thing that the request replays, or zeros."""
    if parsed.prefix is None:
        return 0, 0
    history = parsed.prefix.history
    if parsed.continues and (thread := ledger.peek(keys.thread(parsed.continues), Snapshot)):
        return thread.conversation, thread.turn
    conversation, number, position = 0, 0, -1
    for block in chain(reversed(history.thinking), reversed(history.compacted_thinking)):
        if record := ledger.peek(block.key, Record):
            conversation, number, position = record.conversation, record.turn, block.message
            break
    for replayed, turn in reversed(turns):
        if replayed.message < position:
            break
        # Match by reply text only if no signature points to another conversation.
        if conversation in (0, turn.conversation):
            return turn.conversation, turn.turn
    if not conversation and history.compaction and (summary := ledger.peek(keys.summary(history.compaction), Snapshot)):
        return summary.conversation, summary.turn
    return conversation, number


def _joined(parsed: ParsedExchange) -> int:
    """Every process arrives at the same key for a conversation that began unobserved."""
    history = parsed.prefix and parsed.prefix.history
    blocks = history and (history.compacted_thinking or history.thinking)
    return keys.joined_conversation(blocks[0].key) if blocks else 0


def _named(integration: str, name: str) -> list[int]:
    return [keys.named_conversation(integration, label(name)), keys.named_conversation_0001(label(name))]


def _named_conversation(integration: str, name: str, ledger: Ledger) -> int:
    key, older_key = _named(integration, name)
    older = ledger.peek(older_key, Conversation)
    return older_key if older and older.series.integration == integration and not ledger.entries[key] else key
