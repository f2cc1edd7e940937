"""Reads a response's `usage`: what the prompt cache did, and what the price depends on."""

from typing import Any

from msgspec import Struct

from prefixwatch.wire.message import Message, tokens


class CacheUse(Struct, frozen=True, gc=False):
    """Input tokens."""

    read: int = 0
    written: int = 0
    uncached: int = 0
    written_5m: int = 0
    written_1h: int = 0

    @property
    def cached(self) -> int:
        return self.read + self.written


class Usage(Struct, frozen=True, gc=False):
    """With server tools the model runs several times for one request. Otherwise the three uses are the same."""

    total: CacheUse = CacheUse()
    first: CacheUse = CacheUse()
    """What the request found in the cache."""
    last: CacheUse = CacheUse()
    """What it left there."""
    is_fast: bool = False
    is_batch: bool = False
    has_server_edits: bool = False
    """The server compacted the prompt, or cleared part of it."""


NO_USAGE = Usage()


def usage_of(message: Message) -> Usage:
    usage = message.usage
    if type(usage) is not dict:
        return NO_USAGE
    total = first = last = _cache_use(usage)
    has_server_edits = message.has_context_edits
    if type(iterations := usage.get("iterations")) is list:
        compactions, own, fallbacks = (
            [each for each in iterations if type(each) is dict and each.get("type") == kind]
            for kind in ("compaction", "message", "fallback_message")
        )
        has_server_edits |= bool(compactions)
        if served := fallbacks or own:
            first, last = _cache_use(served[0]), _cache_use(served[-1])
    is_fast, is_batch = usage.get("speed") == "fast", usage.get("service_tier") == "batch"
    return Usage(total, first, last, is_fast, is_batch, has_server_edits)


def _cache_use(usage: dict[str, Any]) -> CacheUse:
    # Some logs and gateways say nothing of the cache, which isn't a hit rate of zero.
    if usage.get("cache_read_input_tokens") is None and usage.get("cache_creation_input_tokens") is None:
        return NO_USAGE.total
    read, written = tokens(usage, "cache_read_input_tokens"), tokens(usage, "cache_creation_input_tokens")
    by_ttl = [tokens(usage, "cache_creation", f"ephemeral_{ttl}_input_tokens") for ttl in ("5m", "1h") if written]
    return CacheUse(read, written, tokens(usage, "input_tokens"), *by_ttl)
