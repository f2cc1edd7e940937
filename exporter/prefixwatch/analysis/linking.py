"""Places a request in its conversation, by the blocks and turns that it replays."""

from collections import Counter
from itertools import chain

from msgspec import Struct

from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.model.dimensions import Origin
from prefixwatch.prefix import keys
from prefixwatch.prefix.entries import Conversation, LedgerEntry, Record, Snapshot, Turn
from prefixwatch.prefix.fingerprinter import Prefix
from prefixwatch.prefix.history import History, TurnKeys
from prefixwatch.prefix.ledger import Ledger
from prefixwatch.text import label

Replayed = tuple[TurnKeys, Turn]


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
    entries = ledger.entries
    wanted = [each.in_context for each in replayed if not _is_certain(each, entries[each.main])]
    last = ledger.peek(replayed[-1].main, Turn)
    if last is None:
        wanted.append(retry_key(parsed.prefix.history))
    if not (last and _has_prompt(last, parsed.prefix)):
        wanted.append(key_under_prompt(replayed[-1], parsed.prefix))
    return wanted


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


def key_under_prompt(turn: TurnKeys, prefix: Prefix) -> int:
    """Tells apart conversations that say the same under different prompts."""
    return keys.turn_under(turn.in_context, prefix.system.key, prefix.tools.key)


def link(parsed: ParsedExchange, ledger: Ledger) -> Link:
    """A conversation that this request begins is put in the ledger."""
    turns, prefix = _recognised(parsed, ledger), parsed.prefix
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


def _recognised(parsed: ParsedExchange, ledger: Ledger) -> list[Replayed]:
    """Of the replies with no thinking, those that were seen produced."""
    prefix, entries = parsed.prefix, ledger.entries
    if not (prefix and (replayed := prefix.history.turns_without_thinking)):
        return []
    found: list[Replayed] = []
    doubtful: list[Replayed] = []
    for each in replayed:
        turn = entries[each.main]
        if not (is_certain := _is_certain(each, turn)) and (in_context := entries[each.in_context]):
            turn, is_certain = in_context, True
        if type(turn) is Turn:
            (found if is_certain else doubtful).append((each, turn))
    if found and found[-1][0] is replayed[-1] and not _has_prompt(found[-1][1], prefix):
        found[-1] = replayed[-1], ledger.peek(key_under_prompt(replayed[-1], prefix), Turn) or found[-1][1]
    if not doubtful:
        return found

    # Two conversations can share a long stock reply, so its text alone counts only where something else agrees.
    votes = Counter([turn.conversation for _, turn in found + doubtful])
    votes.update([record.conversation for block in parsed.thinking if (record := ledger.peek(block.key, Record))])
    found += [
        (each, turn)
        for each, turn in doubtful
        if votes[turn.conversation] > 1 or _shares_a_block(prefix.history, each, turn, ledger)
    ]
    return sorted(found, key=lambda each: each[0].message)


def _is_certain(replayed: TurnKeys, entry: LedgerEntry | None) -> bool:
    return type(entry) is Turn and (replayed.is_call or entry.context in (0, replayed.in_context))


def _shares_a_block(history: History, replayed: TurnKeys, turn: Turn, ledger: Ledger) -> bool:
    """Whether the message before the reply still has a block that it had then."""
    recorded = ledger.messages(turn.history, history) if turn.history and replayed.message else None
    if not recorded or len(recorded) < 2:
        return False
    was = {block.digest for block in recorded[-2].blocks}
    return any(block.digest in was for block in history.steps[replayed.message - 1].message.blocks)


def _has_prompt(turn: Turn, prefix: Prefix) -> bool:
    return turn.system == prefix.system.key and turn.tools == prefix.tools.key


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
