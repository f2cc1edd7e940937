"""The stand-in's prompt cache: every request is cached up to its last message."""

import time
from collections.abc import Callable

from prefixwatch.prefix.cache import Cache
from prefixwatch.prefix.fingerprinter import Prefix
from prefixwatch.wire.jsonio import Json

BYTES_PER_TOKEN = 4
_LIFE_SECONDS = 300


class PromptCache:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._last_used: Cache[float] = Cache(16, 50_000)

    def usage(self, prefix: Prefix, model: str) -> Json:
        """Reads the longest prefix that an earlier request left, and writes the rest."""
        now, read = self._clock(), 0
        sizes = [tool.size for tool in prefix.tools.tools] + [block.size for block in prefix.system.blocks]
        tokens = sum(sizes) // BYTES_PER_TOKEN
        key = hash((model, prefix.tools.key, prefix.system.key))
        for step in prefix.history.steps:
            key = hash((key, tuple([block.digest for block in step.message.blocks])))
            tokens += 4 + sum([block.size for block in step.message.blocks]) // BYTES_PER_TOKEN
            if (used := self._last_used[key]) and now - used <= _LIFE_SECONDS:
                read = tokens
        self._last_used[key] = now
        self._last_used.age()
        written = {"ephemeral_5m_input_tokens": tokens - read, "ephemeral_1h_input_tokens": 0}
        return {
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": tokens - read,
            "cache_creation": written,
        }
