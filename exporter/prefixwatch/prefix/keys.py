"""Every key that a store holds, apart from the digests of content, which `fingerprinter` and `history` make.

Released stores hold these values, so none may ever change. tests/prefix/test_golden.py pins each one.
"""

from functools import lru_cache

from msgspec.msgpack import Encoder
from xxhash import xxh3_64_intdigest

from prefixwatch.model.exchange import Position
from prefixwatch.model.occurrence import Caller
from prefixwatch.model.transformations import Transformation
from prefixwatch.prefix.digests import PRIME
from prefixwatch.prefix.fingerprints import MessageFingerprint, SentTool

_TURN_OFFSET = 0x1D8E4E27C47D124F
_packed = Encoder().encode


class _Verbatim(str):
    def __repr__(self) -> str:
        return str(self)


_Part = int | float | str | list[int] | tuple["_Part", ...] | None


def _key(*parts: _Part) -> int:
    """Takes built-in values only, so that no class of ours decides a key. It has no secret: give it no content."""
    return xxh3_64_intdigest(repr(parts).encode()) % PRIME


# Parts of a prefix.


def system(digests: list[int]) -> int:
    return _key("system", digests)


def tools(digests: list[int]) -> int:
    return _key("tools", digests)


def media(earlier: int, digest: int) -> int:
    return _key(earlier, digest)


def line_digests(digest: int) -> int:
    return _key("outline", digest)


def line_base(digest: int) -> int:
    return _key("line base", digest)


def layout(message: MessageFingerprint) -> int:
    """Identifies a message exactly, wire indexes and thinking included. Later fields of a fingerprint stay out."""
    blocks = [
        (b.type, b.index, b.digest, b.size, b.identity, b.media, b.by_url, b.tools_named, b.blank_lines, b.signed)
        for b in message.blocks
    ]
    return xxh3_64_intdigest(_packed((message.role, blocks, message.settings)))


# Ledger entries. A thinking block's record is under the digest of its signature.


def accepted(block: int) -> int:
    return _key("accepted", block)


def summary(compaction: int) -> int:
    return _key("summary", compaction)


def thread(response_id: str) -> int:
    return _key("thread", response_id)


def submission(message_batch: str, custom_id: str) -> int:
    return _key("batch", message_batch, custom_id)


def turn_in_context(chain: int) -> int:
    return (chain + _TURN_OFFSET) % PRIME


def turn_by_last_block(digest: int) -> int:
    return (digest + 2 * _TURN_OFFSET) % PRIME


def turn_under(turn: int, system: int, tools: int) -> int:
    return _key("turn", turn, system, tools)


def turn_after(layout: int) -> int:
    return (layout + 3 * _TURN_OFFSET) % PRIME


def turn_after_next(layout: int) -> int:
    return (layout + 4 * _TURN_OFFSET) % PRIME


def retry(digests: list[int]) -> int:
    return _key("retry", digests)


def incident(conversation: int, turn: int) -> int:
    return _key("incident at", conversation, turn)


def break_of(block: int) -> int:
    return _key("break of", block)


@lru_cache(maxsize=1024)
def caller(who: Caller) -> int:
    fields = (who.model, who.release, who.process, who.call_site, who.account, who.framework, who.outer_frames)
    return _key("producer", *fields)


def cache_settings(parameters: dict[str, str], tools: tuple[SentTool, ...]) -> int:
    return _key("cache settings", *parameters.items(), *[(tool.name, tool.schema, tool.key_order) for tool in tools])


def kept_alive(system: int, tools: int, layout: int, minute: int) -> int:
    return _key("kept alive", system, tools, layout, minute)


def named_conversation(integration: str, name: str) -> int:
    return _key("conversation", integration, name)


def named_conversation_0001(name: str) -> int:
    """Schema 0001 didn't tell integrations apart. The conversations that it began stay under this key."""
    return _key("conversation", name)


def joined_conversation(first_block: int) -> int:
    """For one that began unobserved."""
    return _key("begins with", first_block)


def checking_route(provider: str, host: str) -> int:
    return _key("runs the check", provider, host)


def overruled(conversation: int) -> int:
    return _key("overruled", conversation)


# Claims. A block's own key claims its first failure, and a conversation's own key its start.


def lost_block(block: int) -> int:
    """The first time that it is rejected, dropped, stripped or corrupted."""
    return block | 1 << 61


def judged_conversation(conversation: int) -> int:
    return conversation ^ 1


def broken_conversation(conversation: int) -> int:
    return conversation ^ 2


def exposed_conversation(conversation: int) -> int:
    return conversation ^ 3


def conversation_with_finding(conversation: int, finding: int, is_break: bool) -> int:
    return conversation ^ finding if is_break else _key("has", conversation, finding)


def unseen_block(conversation: int, path: str) -> int:
    """Stands for a block that the API names and we can't see."""
    return _key("unseen", conversation, path)


def unseen_block_of_response(response_id: str, time: float, at: Position | None, path: str) -> int:
    position = _Verbatim(f"Position(file={at.file!r}, request={at.request}, line={at.line})") if at else None
    return _key("unseen", (response_id, time, position), path)


# Ids of rows.


def occurrence(kind: str, *identity: int | float | str) -> int:
    return _key("break" if kind == "edit" else kind, *identity)


def finding(integration: str, cause: str, place: str, across_releases: bool) -> int:
    return _key(integration, cause, place, across_releases)


def imported(
    request: tuple[int, int, int] | list[Transformation] | None, response: tuple[int, str, str, int], time: float
) -> int:
    """Identifies an imported exchange by its request's keys or, where it has no request, by its transformations."""
    if request is None or isinstance(request, tuple):
        return _key(request, *response, time)
    listed = ", ".join(f"Entry(type={each.type!r}, reason={each.reason!r}, path={each.path!r})" for each in request)
    return _key(_Verbatim(f"[{listed}]"), *response, time)


def receipt(exchange: int, repeat: int) -> int:
    return _key(exchange, repeat)
