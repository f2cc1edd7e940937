"""Puts exchanges in order of time, as logs that are newest first, or one for each replica, need."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from prefixwatch.model.exchange import Exchange

WINDOW_BYTES = 64 * 2**20


def by_time(exchanges: Iterable[Exchange]) -> Iterator[Exchange]:
    """Sorts a window at a time, so memory is bounded. An exchange with no time keeps its place."""
    window: list[Exchange] = []
    size = 0
    for exchange in exchanges:
        if exchange.started:
            window.append(exchange)
            size += exchange.size
        if not exchange.started or size > WINDOW_BYTES:
            yield from sorted(window, key=attrgetter("started"))
            window, size = [], 0
        if not exchange.started:
            yield exchange
    yield from sorted(window, key=attrgetter("started"))
