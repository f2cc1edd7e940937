"""Recognises the replies that come back with no thinking, by what they say or else by their place."""

from collections import Counter

from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.prefix import keys
from prefixwatch.prefix.entries import Flag, LedgerEntry, Record, Turn
from prefixwatch.prefix.fingerprinter import Prefix
from prefixwatch.prefix.fingerprints import THINKING_TYPES, MessageFingerprint
from prefixwatch.prefix.history import TurnKeys
from prefixwatch.prefix.ledger import Ledger
from prefixwatch.prefix.message_edits import SHORTEST_REMINDER

Replayed = tuple[TurnKeys, Turn]


def remember(turn: Turn, known_by: TurnKeys, prefix: Prefix, ledger: Ledger) -> None:
    """Keep a reply under the keys that it may be recognised by. `prefix` ends with it."""
    steps, place = prefix.history.steps, known_by.message
    is_stock_reply = ledger.entries[known_by.main] is not None
    ledger.put(known_by.in_context if is_stock_reply else known_by.main, turn)
    may_recur = not (turn.thinking or known_by.is_call) and (turn.turn == 1 or not steps[-1].is_distinctive)
    if is_stock_reply or may_recur:
        ledger.put(_key_under_prompt(known_by, prefix), turn)
    if not (turn.thinking and place):
        return
    # A client that sends thinking back needs no more keys, except that it may keep a tool loop's answer another way.
    if not turn.replayed or (not known_by.is_call and _holds_results(steps[place - 1].message)):
        ledger.put(_key_of_place(prefix, place), turn)
    if not turn.replayed and place > 1:
        # Messages that lead to several questions are a prompt's examples, and are no one conversation's.
        lead_in = _key_of_lead_in(prefix, place)
        if type(known := ledger.entries[lead_in]) is not Flag:
            ledger.put(lead_in, Flag() if known else turn)


def further_keys(prefix: Prefix, ledger: Ledger) -> list[int]:
    """Other keys for the replies that their main keys didn't settle."""
    replayed, entries = prefix.history.turns_without_thinking, ledger.entries
    unsettled = [each for each in replayed if not _is_certain(each, entries[each.main])]
    wanted = [key for each in unsettled for key in (each.in_context, _key_of_place(prefix, each.message))]
    if unsettled and unsettled[-1] is replayed[-1]:
        wanted.append(_key_of_lead_in(prefix, replayed[-1].message))
    last = ledger.peek(replayed[-1].main, Turn)
    if not (last and _has_prompt(last, prefix)):
        wanted.append(_key_under_prompt(replayed[-1], prefix))
    return wanted


def recognised(parsed: ParsedExchange, ledger: Ledger) -> list[Replayed]:
    """Of the replies with no thinking, those that were seen produced."""
    prefix, entries = parsed.prefix, ledger.entries
    if not (prefix and (replayed := prefix.history.turns_without_thinking)):
        return []
    found: list[Replayed] = []
    doubtful: list[Replayed] = []
    for each in replayed:
        turn = entries[each.main]
        if not (is_certain := _is_certain(each, turn)) and (other := _by_surroundings(each, prefix, ledger)):
            turn, is_certain = other, True
        if type(turn) is Turn:
            (found if is_certain else doubtful).append((each, turn))
    if found and found[-1][0] is replayed[-1] and not _has_prompt(found[-1][1], prefix):
        found[-1] = replayed[-1], ledger.peek(_key_under_prompt(replayed[-1], prefix), Turn) or found[-1][1]
    if not doubtful:
        return found

    # Conversations can share a stock reply, and cassettes a call's id. So a last block needs something else to agree.
    votes = Counter([turn.conversation for _, turn in found + doubtful])
    votes.update([record.conversation for block in parsed.thinking if (record := ledger.peek(block.key, Record))])
    found += [
        (each, turn) for each, turn in doubtful if votes[turn.conversation] > 1 or _fits(each, turn, prefix, ledger)
    ]
    return sorted(found, key=lambda each: each[0].message)


def _is_certain(replayed: TurnKeys, entry: LedgerEntry | None) -> bool:
    return type(entry) is Turn and entry.context in (0, replayed.in_context)


def _by_surroundings(replayed: TurnKeys, prefix: Prefix, ledger: Ledger) -> Turn | None:
    place, steps = replayed.message, prefix.history.steps
    if turn := ledger.peek(replayed.in_context, Turn) or ledger.peek(_key_of_place(prefix, place), Turn):
        return turn
    if replayed is not prefix.history.turns_without_thinking[-1]:
        return None
    turn = ledger.peek(_key_of_lead_in(prefix, place), Turn)
    if not (turn and (recorded := _question_and_reply(turn, prefix, ledger))):
        return None
    asked, question = recorded[0], steps[place - 1].message
    # Where the same question comes last again, an example was put in front of it.
    is_asked_again = _content(asked) == _content(steps[-1].message)
    return turn if _lost_a_reminder(asked, question) and not is_asked_again else None


def _fits(replayed: TurnKeys, turn: Turn, prefix: Prefix, ledger: Ledger) -> bool:
    """Whether more than its last block ties a reply to this turn."""
    if not (replayed.message and (recorded := _question_and_reply(turn, prefix, ledger))):
        return False
    asked, answered = recorded
    question, reply = (step.message for step in prefix.history.steps[replayed.message - 1 : replayed.message + 1])
    if set(_content(asked)).intersection(_content(question)):
        return True
    is_whole = _has_prompt(turn, prefix) and _content(answered) == _content(reply)
    return is_whole and (replayed.is_call or _lost_a_reminder(asked, question))


def _question_and_reply(turn: Turn, prefix: Prefix, ledger: Ledger) -> list[MessageFingerprint] | None:
    recorded = ledger.messages(turn.history, prefix.history) if turn.history else None
    return recorded[-2:] if recorded and len(recorded) >= 2 else None


def _lost_a_reminder(before: MessageFingerprint, after: MessageFingerprint) -> bool:
    was, now = (sum([block.size for block in message.blocks]) for message in (before, after))
    return was - now >= SHORTEST_REMINDER


def _content(message: MessageFingerprint) -> list[int]:
    return [block.digest for block in message.blocks if block.type not in THINKING_TYPES]


def _holds_results(message: MessageFingerprint) -> bool:
    return bool(message.blocks) and message.blocks[0].type == "tool_result"


def _has_prompt(turn: Turn, prefix: Prefix) -> bool:
    return turn.system == prefix.system.key and turn.tools == prefix.tools.key


def _key_under_prompt(turn: TurnKeys, prefix: Prefix) -> int:
    """Tells apart conversations that say the same under different prompts."""
    return keys.turn_under(turn.in_context, prefix.system.key, prefix.tools.key)


def _key_of_place(prefix: Prefix, place: int) -> int:
    """Made from the messages before a reply. Many applications are asked the same first question."""
    key = keys.turn_after(prefix.history.layouts[place])
    return key if place > 1 else keys.turn_under(key, prefix.system.key, prefix.tools.key)


def _key_of_lead_in(prefix: Prefix, place: int) -> int:
    """Made from the messages before a reply's question, which may be sent with a reminder and kept without it."""
    return keys.turn_after_next(prefix.history.layouts[max(0, place - 1)])
