"""Follows the prompt cache from one request to the next, to tell what an edit wasted."""

import re

from msgspec import Raw

from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.prefix.entries import CacheState

_SHORT_SECONDS, _LONG_SECONDS = 300, 3600
_LONG_TTL = re.compile(rb'"ttl"\s*:\s*"1h"')
_MARKER = re.compile(rb'"cache(?:_control|Point)"\s*:\s*\{')


def caches_for_an_hour(body: bytes | Raw) -> bool:
    """Whether the request has cache markers, and all of them ask for an hour."""
    long_markers = len(_LONG_TTL.findall(body))
    return long_markers > 0 and long_markers >= len(_MARKER.findall(body))


def state_after(parsed: ParsedExchange, earlier: CacheState | None) -> CacheState | None:
    use = parsed.response.usage.last
    tokens = use.read + use.written
    if not tokens:
        return None
    if use.written_1h:
        long_lived = use.read + use.written_1h  # One-hour entries come first in a prompt.
    elif use.written_5m:
        long_lived = min(use.read, earlier.long_lived) if earlier else 0
    elif earlier:
        long_lived = tokens if earlier.long_lived == earlier.tokens else min(use.read, earlier.long_lived)
    else:
        # `usage` doesn't say, so the request must. This search is slow, and is made once in a conversation.
        long_lived = tokens if parsed.caches_for_an_hour or caches_for_an_hour(parsed.exchange.request) else 0
    return CacheState(tokens, long_lived, int(parsed.exchange.started))


def wasted(parsed: ParsedExchange, earlier: CacheState | None) -> tuple[int, int]:
    """The tokens that were written again though they were cached, and how many of them at the one-hour price."""
    use, now = parsed.response.usage.first, int(parsed.exchange.started)
    if earlier is None or not use.written:
        return 0, 0
    if now and earlier.time:
        age = now - earlier.time
        left = earlier.tokens if age <= _SHORT_SECONDS else earlier.long_lived if age <= _LONG_SECONDS else 0
    else:
        left = earlier.tokens if use.read else 0  # With no times, only a read shows that the cache was alive.
    waste = max(0, min(left - use.read, use.written))
    is_all_long = earlier.long_lived == earlier.tokens and not use.written_5m
    return waste, waste if is_all_long else min(waste, use.written_1h)
