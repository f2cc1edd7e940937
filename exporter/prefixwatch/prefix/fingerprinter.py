"""Turns a request into digests. Bytes that were seen before are hashed but not parsed again."""

from collections.abc import Iterator, Sequence
from sys import intern
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.json import Decoder
from xxhash import xxh3_64_intdigest

from prefixwatch.prefix import canonical, keys
from prefixwatch.prefix.cache import Cache
from prefixwatch.prefix.cache_settings import SettingsReader
from prefixwatch.prefix.digests import PRIME, SLICE_BYTES, KeyedHash, cache_key
from prefixwatch.prefix.fingerprints import (
    BlockFingerprint,
    LineDigests,
    MessageFingerprint,
    SystemFingerprint,
    ToolFingerprint,
    ToolsFingerprint,
    size_in_memory,
)
from prefixwatch.prefix.history import History, Step, step_of
from prefixwatch.prefix.line_digests import LineDigester
from prefixwatch.prefix.recent import RecentHistories
from prefixwatch.text import label
from prefixwatch.wire.jsonio import ANY, Json, value_at, whole_number
from prefixwatch.wire.request import ABSENT, Request

MAX_MESSAGES = 100_000

_ATTRIBUTION = "x-anthropic-billing-header:"
_OBJECT = Decoder(Json, float_hook=whole_number)
_RAW_ITEMS = Decoder(list[Raw] | None)


class Prefix(Struct, frozen=True, gc=False):
    system: SystemFingerprint
    tools: ToolsFingerprint
    history: History
    raw_system: Raw = ABSENT
    raw_tools: Raw = ABSENT
    attribution: int = 0
    """The digest of Claude Code's attribution block. The Claude API strips it, so it isn't among `system`'s blocks."""

    @property
    def released_keys(self) -> tuple[int, int, int]:
        """Of `system` with its attribution block, `tools` and the messages, as every release makes them."""
        digests = [block.digest for block in self.system.blocks]
        system = keys.system([self.attribution, *digests]) if self.attribution else self.system.key
        return system, keys.tools([tool.digest for tool in self.tools.tools]), self.history.released_layout


class Fingerprinter:
    def __init__(self, key: bytes, *, keep_text: bool = False) -> None:
        self.digest = KeyedHash(key)
        self._keep_text = keep_text
        self._texts: dict[int, str] = {}
        self._line_digester = LineDigester(self.digest)
        self._steps: Cache[Step] = Cache(12, 4_000, lambda step: 250 + size_in_memory(step.message.blocks))
        self._systems: Cache[tuple[SystemFingerprint, int]] = Cache(1, 125, lambda each: size_in_memory(each[0].blocks))
        self._toolsets: Cache[ToolsFingerprint] = Cache(1, 60, lambda toolset: size_in_memory(toolset.tools))
        self._tools: Cache[ToolFingerprint] = Cache(1, 600, lambda tool: 230)
        self.recent = RecentHistories()
        self.settings = SettingsReader(self.digest)
        self._caches: tuple[Cache[Any], ...] = (
            self._steps,
            self._systems,
            self._toolsets,
            self._tools,
            self._line_digester.rows,
            self.settings.known,
        )

    def age(self) -> None:
        for cache in self._caches:
            cache.age()
        self.recent.trim()

    def forget(self) -> None:
        for cache in self._caches:
            cache.clear()

    def take_texts(self) -> dict[int, str]:
        """With `keep_text`, the text of each block that was new since the last call, by its digest."""
        texts, self._texts = self._texts, {}
        return texts

    def of_request(self, request: Request) -> Prefix:
        known = self._steps
        # Where no message is long, `cache_key` is this function, less a Python call for each.
        key_of = cache_key if max(map(len, request.messages), default=0) > SLICE_BYTES else xxh3_64_intdigest
        steps = tuple([known[key_of(raw)] or self._new_step(raw) for raw in request.messages])
        system, attribution = self._systems[cache_key(request.system)] or self._new_system(request.system)
        tools = self._toolsets[cache_key(request.tools)] or self._new_toolset(request.tools)
        return Prefix(system, tools, self.recent.chained(steps), request.system, request.tools, attribution)

    def of_visible_text(self, thinking: Json) -> int:
        text = thinking.get("thinking")
        return self.digest(str(text).encode()) & 0xFFFFFFFF if text else 0

    def of_reply(self, blocks: Sequence[Json]) -> Step:
        return step_of(MessageFingerprint("assistant", self._blocks(blocks), 0, self._key_order(blocks)))

    def system_line_digests(self, prefix: Prefix, wanted: set[int]) -> Iterator[tuple[int, LineDigests]]:
        """Outlines of the system blocks whose digests are wanted."""
        originals = canonical.as_blocks(ANY.decode(prefix.raw_system))
        for block in prefix.system.blocks:
            if block.digest in wanted and block.type == "text" and block.index < len(originals):
                yield block.digest, self._line_digester.of_text(str(originals[block.index]["text"]).strip())

    def tool_line_digests(self, prefix: Prefix, wanted: set[int]) -> Iterator[tuple[int, LineDigests]]:
        for raw in _RAW_ITEMS.decode(prefix.raw_tools) or ():
            if (digest := self._tool(raw).digest) in wanted:
                yield digest, self._line_digester.of_tool(canonical.released(canonical.tool(_OBJECT.decode(raw))))

    def _new_step(self, raw: Raw) -> Step:
        message = _OBJECT.decode(raw)
        settings = len(message) > 2 and canonical.message_settings(message)
        originals = canonical.as_blocks(message.get("content"))
        blocks = self._blocks(originals)
        settings_digest = self.digest(canonical.encoded(settings)) if settings else 0
        step = self._steps[cache_key(raw)] = step_of(
            MessageFingerprint(intern(label(message.get("role"))), blocks, settings_digest, self._key_order(originals))
        )
        return step

    def _key_order(self, blocks: Sequence[Any]) -> int:
        inputs = [block["input"] for block in blocks if type(block) is dict and "input" in block]
        return self.settings.key_order(inputs) if inputs else 0

    def _new_system(self, raw: Raw) -> tuple[SystemFingerprint, int]:
        originals = canonical.as_blocks(ANY.decode(raw))
        blocks, attribution = self._blocks(originals), 0
        for block in blocks:
            if block.type == "text" and type(text := originals[block.index]["text"]) is str:
                block.blank_lines = text.count("\n", 0, len(text) - len(text.lstrip()))
                if block.index == 0 and text.startswith(_ATTRIBUTION):
                    attribution = block.digest
        blocks = blocks[1:] if attribution else blocks
        system = SystemFingerprint(keys.system([block.digest for block in blocks]), blocks)
        self._systems[cache_key(raw)] = system, attribution
        return system, attribution

    def _new_toolset(self, raw: Raw) -> ToolsFingerprint:
        tools = sorted(map(self._tool, _RAW_ITEMS.decode(raw) or ()), key=lambda tool: (tool.name, tool.digest))
        digests = [tool.digest for tool in tools] + [tool.revised for tool in tools if tool.revised]
        toolset = ToolsFingerprint(keys.tools(digests), tuple(tools))
        self._toolsets[cache_key(raw)] = toolset
        return toolset

    def _tool(self, raw: Raw) -> ToolFingerprint:
        if known := self._tools[cache_key(raw)]:
            return known
        definition = canonical.tool(_OBJECT.decode(raw))
        data, revised = canonical.both_forms(definition)
        tool = ToolFingerprint(_tool_name(definition), self.digest(data), len(data), canonical.is_deferred(definition))
        tool.revised = 0 if revised == data else self.digest(revised)
        if definition.get("type") == "mcp_toolset" and "tools" in definition:
            tool.unpinned = self.digest(canonical.encoded(definition | {"tools": None}))
        self._tools[cache_key(raw)] = tool
        if self._keep_text:
            self._texts[tool.content] = msgspec.json.format(revised, indent=0).decode()
        return tool

    def _blocks(self, originals: Sequence[Any]) -> tuple[BlockFingerprint, ...]:
        fingerprints: list[BlockFingerprint] = []
        for index, original in enumerate(originals):
            kind = original.get("type") if type(original) is dict else None
            if kind == "thinking" or kind == "redacted_thinking":
                if signature := original.get("signature") or original.get("data"):
                    fingerprints.append(BlockFingerprint(intern(kind), index, self.digest(str(signature).encode())))
            elif kind == "fallback":
                # Clients must leave out some of the blocks before it, and we can't know which.
                fingerprints = [block for block in fingerprints if block.type == "compaction"] + [
                    BlockFingerprint(kind, index, 0)
                ]
            elif (kind != "compaction" or original.get("content")) and (block := self._content(original, index)):
                fingerprints.append(block)
        return tuple(fingerprints)

    def _plain_text(self, text: str, index: int) -> BlockFingerprint:
        """Hashes the text itself, which is faster. Adding 1 keeps it apart from a block whose JSON is this text."""
        data = text.encode()
        digest = (self.digest(data) + 1) % PRIME
        if self._keep_text:
            self._texts[digest] = text
        return BlockFingerprint("text", index, digest, len(data), revised=0)

    def _content(self, original: Any, index: int) -> BlockFingerprint | None:
        nested: list[Json] = []
        block = canonical.block(original, nested)
        if block is None:
            return None
        if len(block) == 2 and block.get("type") == "text" and type(text := block["text"]) is str:
            return self._plain_text(text, index)
        data, revised = canonical.block_forms(block)
        kind = block.get("type")
        result = BlockFingerprint(intern(label(kind)), index, self.digest(data), len(data))
        result.revised = 0 if revised == data else self.digest(revised)
        if kind == "text":
            result.size = len(str(block["text"]).encode())
        elif kind == "compaction":
            result.signed = "signature" in block
            result.identity = self.digest(str(block.get("signature") or result.digest).encode())
        elif call_id := block.get("id") or block.get("tool_use_id"):
            result.identity = self.digest(str(call_id).encode()) & 0xFFFFFFFF
            result.tool = intern(label(block.get("name") or ""))
        if kind in canonical.MEDIA_TYPES:
            result.media = result.digest
        for inner in (*nested, block) if kind != "text" else ():
            inner_kind = inner.get("type")
            if inner_kind == "tool_reference":
                result.tools_named += (label(inner.get("name") or inner.get("tool_name")),)
            elif inner_kind in ("mcp_tool_reference", "mcp_toolset_reference", "mcp_tool_use"):
                result.servers_named += (label(inner.get("server_name")),)
            elif inner_kind in ("toolAddition", "toolRemoval"):  # Converse's.
                if server := value_at(inner, "value", "tool", "serverName"):
                    result.servers_named += (label(server),)
                else:
                    result.tools_named += (label(value_at(inner, "value", "tool", "name")),)
            elif inner_kind == "url":
                result.by_url = True
            elif inner_kind in canonical.MEDIA_TYPES and kind not in canonical.MEDIA_TYPES:
                result.media = keys.media(result.media, self.digest(canonical.encoded(inner)))
        if self._keep_text and not result.media:
            self._texts[result.content] = canonical.readable(block)
        return result


def _tool_name(definition: Json) -> str:
    """Toolsets have no name of their own."""
    parts = (definition.get("type"), definition.get("mcp_server_name"))
    return label(definition.get("name") or ":".join(str(part) for part in parts if part))
