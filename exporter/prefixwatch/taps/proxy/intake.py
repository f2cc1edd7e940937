"""Takes requests in no faster than they can be analysed, within the memory that they may take."""

import asyncio
from contextlib import suppress

from aiohttp import web

from prefixwatch.model.exchange import Exchange
from prefixwatch.runtime.observer import Observer
from prefixwatch.taps.proxy.bodies import RequestBody
from prefixwatch.taps.proxy.room import Room
from prefixwatch.wire.routes import Route

_MAX_PAUSE_SECONDS = 1.0
_POLL_SECONDS = 0.005


class Intake:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._line = asyncio.Lock()
        # One large body can fill a room for as long as its upload takes, so those have a room of their own.
        limit = observer.queue_room
        self._room, self._room_for_large = Room(limit), Room(limit // 2)
        self._large_from = limit // 16

    async def admit(self, request: web.BaseRequest, exchange: Exchange, route: Route) -> RequestBody:
        """The body is yet to be read."""
        if self._observer.is_catching_up:
            await self._pause()
        content = request.content
        size = content.total_bytes if content.is_eof() else request.content_length
        room = self._room_for_large if size is None or size > self._large_from else self._room
        return RequestBody(content, size, exchange, route, room, self._observer)

    async def _pause(self) -> None:
        """Or the worker's queue would fill, and let bodies go unanalysed."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_MAX_PAUSE_SECONDS), self._line:  # Only the first in line polls.
                while self._observer.is_catching_up:
                    await asyncio.sleep(_POLL_SECONDS)
