"""Follows the prompt cache from one request to the next: what each left there, and what the next one paid for again."""

import re

from msgspec import Raw, Struct

from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.model.tally import HOUR, MINUTE
from prefixwatch.prefix import keys
from prefixwatch.prefix.entries import CacheState, Record, Turn
from prefixwatch.prefix.fingerprinter import Prefix
from prefixwatch.prefix.ledger import Ledger

SHORT_LIFE = 5 * MINUTE
_LONG_TTL = re.compile(rb'"ttl"\s*:\s*"1h"')
_MARKER = re.compile(rb'"cache(?:_control|Point)"\s*:\s*\{')


class Waste(Struct, frozen=True, gc=False):
    tokens: int = 0
    at_1h: int = 0
    """Those of them that went into a one-hour entry."""
    uncached: int = 0
    """Those of them that went into no entry."""


def caches_for_an_hour(body: bytes | Raw) -> bool:
    """Whether the request has cache markers, and all of them ask for an hour."""
    long_markers = len(_LONG_TTL.findall(body))
    return long_markers > 0 and long_markers >= len(_MARKER.findall(body))


def state_after(
    parsed: ParsedExchange, prefix: Prefix, earlier: CacheState | None, recent_misses: int
) -> CacheState | None:
    use, history = parsed.response.usage.last, prefix.history
    if not (use.cached or use.uncached):
        return None
    return CacheState(
        tokens=use.cached,
        long_lived=_long_lived(parsed, earlier) if use.cached else 0,
        time=int(parsed.exchange.started),
        uncached=use.uncached,
        settings=parsed.settings.key if parsed.settings else 0,
        messages=len(history.steps),
        layout=history.layouts[-1],
        key_order=key_order(prefix, len(history.steps)),
        recent_misses=recent_misses,
    )


def key_order(prefix: Prefix, messages: int) -> int:
    return sum([step.message.key_order for step in prefix.history.steps[:messages]])


def record_keep_alive(parsed: ParsedExchange, prefix: Prefix, previous: Record | Turn | None, ledger: Ledger) -> None:
    """It renews the entry of the request that it repeats or continues. A record can't change, so it gets its own."""
    now = int(parsed.exchange.started)
    layouts = [prefix.history.layouts[-1], *([previous.cache.layout] if previous and previous.cache else [])]
    for layout in layouts:
        key = keys.kept_alive(prefix.system.key, prefix.tools.key, layout, now // MINUTE)
        ledger.put(key, Turn(0, 0, cache=CacheState(0, 0, now)))


def age_of(previous: Record | Turn, earlier: CacheState, now: int, ledger: Ledger) -> int | None:
    """The seconds since the entry was last used, if the times are known."""
    if not (now and earlier.time):
        return None
    if now - earlier.time <= SHORT_LIFE:
        return now - earlier.time
    minutes = range(max(earlier.time, now - HOUR) // MINUTE, now // MINUTE + 1)
    wanted = [keys.kept_alive(previous.system, previous.tools, earlier.layout, minute) for minute in minutes]
    ledger.load(wanted)
    renewals = [found.cache.time for key in wanted if (found := ledger.peek(key, Turn)) and found.cache]
    return now - max([earlier.time, *[time for time in renewals if time <= now]])


def still_cached(parsed: ParsedExchange, earlier: CacheState, age: int | None) -> int:
    if age is None:
        return earlier.tokens if parsed.response.usage.first.read else 0  # Only a read shows that it was alive.
    return earlier.tokens if age <= SHORT_LIFE else earlier.long_lived if age <= HOUR else 0


def written_again(parsed: ParsedExchange, earlier: CacheState, cached: int) -> Waste:
    """Of the first `cached` tokens that the earlier request left."""
    use = parsed.response.usage.first
    tokens = max(0, min(cached - use.read, use.written))
    is_all_long = earlier.long_lived == earlier.tokens and not use.written_5m
    return Waste(tokens, tokens if is_all_long else min(tokens, use.written_1h))


def _long_lived(parsed: ParsedExchange, earlier: CacheState | None) -> int:
    use = parsed.response.usage.last
    if use.written_1h:
        return use.read + use.written_1h  # One-hour entries come first in a prompt.
    if use.written_5m:
        return min(use.read, earlier.long_lived) if earlier else 0
    if earlier and earlier.tokens:
        return use.cached if earlier.long_lived == earlier.tokens else min(use.read, earlier.long_lived)
    # `usage` doesn't say, so the request must. This search is slow, and is made once in a conversation.
    return use.cached if parsed.caches_for_an_hour or caches_for_an_hour(parsed.exchange.request) else 0
