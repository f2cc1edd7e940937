"""Reduces request bodies to hashes of where each one ends, and of the replies that it replays."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from msgspec import Raw, Struct, field
from msgspec.json import Decoder
from xxhash import xxh3_64_intdigest

from prefixwatch.captures.saved import ABSENT
from prefixwatch.captures.signatures import ids_in, signatures_in
from prefixwatch.captures.spool import Entry, Spool
from prefixwatch.prefix import canonical
from prefixwatch.wire.jsonio import UNREADABLE, decode

_MAX_CACHED_MESSAGES = 100_000
_SIGNATURES_KEPT = 4


class Prefix(Struct, frozen=True, gc=False):
    """All of a request, or all that stands before a reply. Thinking is in none of the hashes of content."""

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


class Request(Struct, eq=False, gc=False):
    entry: Entry
    prefix: Prefix
    asks_for_summary: bool


class Reply(Struct, eq=False, gc=False):
    """An assistant message, in the request that has the fewest replies after it."""

    holder: Entry
    index: int
    replies_after: int
    prefix: Prefix
    signature: int
    content: int
    ids: tuple[int, ...]
    is_summary: bool


class Body(Struct, gc=False):
    messages: list[Raw]
    system: Raw = ABSENT
    tools: Raw = ABSENT
    tool_config: Raw = field(default=ABSENT, name="toolConfig")
    compaction: dict[str, Raw] | None = None


class _Turn(Struct, gc=False):
    role: str = ""
    content: Any = None


class _Message(Struct, gc=False):
    content: int
    is_reply: bool
    is_summary: bool
    signature: int
    ids: tuple[int, ...]


BODY, _TURN = Decoder(Body), Decoder(_Turn)


def outline(entries: Iterable[Entry], spool: Spool) -> tuple[list[Request], list[Reply]]:
    outliner = _Outliner()
    for entry in entries:
        exchange = spool.get(entry)
        with suppress(*UNREADABLE):  # The analysis names what can't be read.
            outliner.add(entry, decode(BODY, exchange.request), exchange.labels.conversation)
    return outliner.requests, list(outliner.replies.values())


class _Outliner:
    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.replies: dict[tuple[str, int], Reply] = {}
        self._messages: dict[int, _Message] = {}

    def add(self, entry: Entry, body: Body, conversation: str) -> None:
        if len(self._messages) > _MAX_CACHED_MESSAGES:
            self._messages.clear()
        messages = [self._messages.get(xxh3_64_intdigest(raw)) or self._parse(raw) for raw in body.messages]
        setup = hash(tuple(map(xxh3_64_intdigest, (body.system, body.tools, body.tool_config))))
        contents = [message.content for message in messages]
        indexes = [index for index, message in enumerate(messages) if message.is_reply]
        answers = [contents[index] for index in indexes]
        signatures = [messages[index].signature for index in indexes]

        def prefix(length: int, replies: int) -> Prefix:
            signed = [each for each in signatures[:replies] if each]
            return Prefix(
                conversation,
                setup,
                hash(tuple(contents[:length])),
                hash(tuple(answers[:replies])) if replies else 0,
                contents[length - 1] if length else 0,
                signatures[replies - 1] if replies else 0,
                tuple(dict.fromkeys(signed[:_SIGNATURES_KEPT] + signed[-_SIGNATURES_KEPT:])),
            )

        whole = prefix(len(messages), len(indexes))
        self.requests.append(Request(entry, whole, body.compaction is not None))
        for number, index in enumerate(indexes):
            message, after = messages[index], len(indexes) - number - 1
            # Without a signature only the newest reply is looked for: an edit makes each older one look new.
            key = message.signature or (0 if after else hash(tuple(contents[: index + 1])))
            known = self.replies.get((conversation, key))
            if key and (known is None or after < known.replies_after):
                self.replies[conversation, key] = _reply(entry, index, after, prefix(index, number), message)
        if messages and messages[0].is_summary:
            summary = _reply(entry, 0, 0, prefix(0, 0), messages[0])
            self.replies.setdefault((conversation, summary.content), summary)

    def _parse(self, raw: Raw) -> _Message:
        turn = decode(_TURN, raw)
        blocks = [block for block in canonical.as_blocks(turn.content) if not _is_thinking_or_marker(block)]
        content = hash((turn.role, canonical.encoded([each for b in blocks if (each := canonical.block(b, []))])))
        is_summary = any(type(block) is dict and block.get("type") == "compaction" for block in blocks)
        signatures = signatures_in(raw) if turn.role == "assistant" else []
        message = self._messages[xxh3_64_intdigest(raw)] = _Message(
            content,
            is_reply=turn.role == "assistant" and not (is_summary and len(blocks) == 1),
            is_summary=is_summary,
            signature=hash(signatures[0]) if signatures else 0,
            ids=tuple(map(hash, ids_in(raw))) if turn.role == "assistant" else (),
        )
        return message


def _reply(holder: Entry, index: int, after: int, prefix: Prefix, message: _Message) -> Reply:
    is_summary = message.is_summary and index == 0
    return Reply(holder, index, after, prefix, message.signature, message.content, message.ids, is_summary)


def _is_thinking_or_marker(block: Any) -> bool:
    return type(block) is dict and (
        block.get("type") in ("thinking", "redacted_thinking") or "reasoningContent" in block or "cachePoint" in block
    )
