"""Places a request in its conversation, by the blocks and turns that it replays."""

from secrets import randbits

from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.model.dimensions import Origin
from prefixwatch.prefix.check import summary_key
from prefixwatch.prefix.digests import derive
from prefixwatch.prefix.fingerprints import SystemFingerprint, ToolsFingerprint
from prefixwatch.prefix.history import History, step_of
from prefixwatch.prefix.ledger import Conversation, Ledger, Record, Snapshot, Turn, conversation_key
from prefixwatch.prefix.recent import RecentHistories


def thread_key(response_id: str) -> int:
    return derive("thread", response_id)


def replayed_keys(case: ParsedExchange) -> list[int]:
    """The ledger entries that the request refers to."""
    if case.prefix is None:
        return []
    history = case.prefix.history
    keys = [thought.key for thought in case.thoughts]
    keys += [key for _, key in history.bare_turns]
    if history.compaction:
        keys.append(summary_key(history.compaction))
    if case.continues:
        keys.append(thread_key(case.continues))
    return keys


def latest_link(case: ParsedExchange, ledger: Ledger) -> tuple[int, int]:
    """The conversation and turn of the newest thing that the request replays, or zeros."""
    if case.prefix is None:
        return 0, 0
    history = case.prefix.history
    if case.continues and (thread := ledger.peek(thread_key(case.continues), Snapshot)):
        return thread.conversation, thread.turn
    conversation, turn, position = 0, 0, -1
    for thought in reversed(history.thoughts):
        if record := ledger.peek(thought.key, Record):
            conversation, turn, position = record.conversation, record.turn, thought.message
            break
    for index, key in reversed(history.bare_turns):
        if index < position:
            break
        # A signature is unique and words are not, so words never overrule one.
        if (replayed := ledger.peek(key, Turn)) and conversation in (0, replayed.conversation):
            return replayed.conversation, replayed.turn
    if not conversation and history.compaction and (summary := ledger.peek(summary_key(history.compaction), Snapshot)):
        return summary.conversation, summary.turn
    return conversation, turn


def known_conversation(case: ParsedExchange, linked: int) -> int:
    """The conversation's key, where every process would arrive at the same one; otherwise 0."""
    if name := case.observation.conversation_name:
        return conversation_key(name)
    if linked or case.prefix is None or not case.prefix.history.thoughts:
        return linked
    return derive("begins with", case.prefix.history.thoughts[0].key)


def link(case: ParsedExchange, ledger: Ledger) -> None:
    observation = case.observation
    linked, turn = latest_link(case, ledger)
    if not linked and case.prefix:
        turn = sum(step.message.role == "assistant" for step in case.prefix.history.steps)
    observation.turn = turn + 1
    observation.conversation = known_conversation(case, linked)
    if not case.has_answer:
        return
    if not observation.conversation:
        if case.prefix is None:
            return
        observation.conversation = randbits(60)
    known = ledger.peek(observation.conversation, Conversation)
    if known is None:
        case.starts_conversation = True
        known = Conversation(int(observation.time), observation.series)
        ledger.put(observation.conversation, known)
    observation.origin = Origin(known.started, known.series)


def restore_thread(case: ParsedExchange, ledger: Ledger, recent: RecentHistories) -> None:
    """Put the history that the server holds in front of a continuation's new turn, which repeats none of it."""
    key = thread_key(case.continues)
    thread = ledger.peek(key, Snapshot)
    if not (case.prefix and thread and thread.history):
        return
    held = recent.take(key) or History(map(step_of, ledger.messages(thread.history) or ()))
    if held.steps:
        case.thread, case.held_messages = thread, len(held.steps)
        held.extend(case.prefix.history.steps)
        case.prefix.history = held
        if not case.prefix.system.blocks:
            case.prefix.system = ledger.get(thread.system, SystemFingerprint) or case.prefix.system
        if not case.prefix.tools.tools:
            case.prefix.tools = ledger.get(thread.tools, ToolsFingerprint) or case.prefix.tools
        ledger.load(thought.key for thought in case.thoughts)
