"""Outlines each request body, and each reply that it replays, so that `bare` can match them."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct

from prefixwatch.captures.signatures import ids_in
from prefixwatch.captures.spool import Entry, Spool
from prefixwatch.model.exchange import Exchange
from prefixwatch.prefix.fingerprinter import Fingerprinter
from prefixwatch.prefix.fingerprints import THINKING_TYPES, MessageFingerprint
from prefixwatch.wire.jsonio import UNREADABLE
from prefixwatch.wire.request import parse_request
from prefixwatch.wire.routes import route_of

_SIGNATURES_KEPT = 4


class Outline(Struct, frozen=True, gc=False):
    """Hashes of a whole request, or of all that stands before a reply. Those of messages leave out the thinking."""

    conversation: str
    setup: int
    """The system prompt and the tools."""
    messages: int
    replies: int
    """The assistant's messages alone, or 0 if there are none."""
    last_message: int
    last_signature: int
    """That of its last reply, or 0 if that has none."""
    signatures: tuple[int, ...]
    """The first few and the last few."""


class Body(Struct, eq=False, gc=False):
    entry: Entry
    outline: Outline
    asks_for_summary: bool


class Replay(Struct, eq=False, gc=False):
    """An assistant message, as a later request (its `holder`) sends it back."""

    holder: Entry
    index: int
    replies_after: int
    outline: Outline
    signature: int
    content: int
    ids: tuple[int, ...]
    is_summary: bool


def outlined(entries: Iterable[Entry], spool: Spool) -> tuple[list[Body], list[Replay]]:
    """Each reply is taken from the request that has the fewest replies after it."""
    fingerprinter = Fingerprinter(b"")  # These digests are never stored.
    bodies: list[Body] = []
    replays: dict[tuple[str, int], Replay] = {}
    for entry in entries:
        with suppress(*UNREADABLE):  # The analysis names what can't be read.
            bodies.append(_body(entry, spool.get(entry), fingerprinter, replays))
        fingerprinter.age()
    return bodies, list(replays.values())


def _body(
    entry: Entry, exchange: Exchange, fingerprinter: Fingerprinter, replays: dict[tuple[str, int], Replay]
) -> Body:
    """Adds the replies that the request sends back to `replays`."""
    request, conversation = parse_request(exchange.request, route_of(exchange.url)), exchange.labels.conversation
    prefix = fingerprinter.of_request(request)
    messages = [step.message for step in prefix.history.steps]
    contents = list(map(_content, messages))
    indexes = [index for index, message in enumerate(messages) if _is_reply(message)]
    answers = [contents[index] for index in indexes]
    signatures = [_signature(messages[index]) for index in indexes]

    def outline(length: int, replies: int) -> Outline:
        signed = [each for each in signatures[:replies] if each]
        return Outline(
            conversation,
            hash((prefix.system.key, prefix.tools.key)),
            hash(tuple(contents[:length])),
            hash(tuple(answers[:replies])) if replies else 0,
            contents[length - 1] if length else 0,
            signatures[replies - 1] if replies else 0,
            tuple(dict.fromkeys(signed[:_SIGNATURES_KEPT] + signed[-_SIGNATURES_KEPT:])),
        )

    def replay(index: int, before: int, after: int) -> Replay:
        message, ids = messages[index], ids_in(request.messages[index])
        is_summary = index == 0 and _has_summary(message)
        return Replay(
            entry, index, after, outline(index, before), _signature(message), contents[index], ids, is_summary
        )

    for before, index in enumerate(indexes):
        after = len(indexes) - before - 1
        # Without a signature only the newest reply is looked for: an edit makes each older one look new.
        key = signatures[before] or (0 if after else hash(tuple(contents[: index + 1])))
        known = replays.get((conversation, key))
        if key and (known is None or after < known.replies_after):
            replays[conversation, key] = replay(index, before, after)
    if messages and _has_summary(messages[0]):
        replays.setdefault((conversation, contents[0]), replay(0, 0, 0))
    return Body(entry, outline(len(messages), len(indexes)), request.compaction is not None)


def _content(message: MessageFingerprint) -> int:
    return hash((message.role, *[block.digest for block in message.blocks if block.type not in THINKING_TYPES]))


def _signature(message: MessageFingerprint) -> int:
    return next((block.digest for block in message.blocks if block.type == "thinking"), 0)


def _has_summary(message: MessageFingerprint) -> bool:
    return any(block.type == "compaction" for block in message.blocks)


def _is_reply(message: MessageFingerprint) -> bool:
    return message.role == "assistant" and not (len(message.blocks) == 1 and _has_summary(message))
