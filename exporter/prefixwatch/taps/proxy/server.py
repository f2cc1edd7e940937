"""Runs the proxy: its own two endpoints, and a shutdown that lets open requests finish."""

import asyncio
import logging
import signal
import socket
import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, TypeVar

from aiohttp import hdrs, web
from msgspec.structs import replace
from prometheus_client import REGISTRY
from prometheus_client.exposition import choose_encoder

from prefixwatch.errors import SettingsError
from prefixwatch.logs import log
from prefixwatch.runtime.observer import Observer
from prefixwatch.settings import Settings
from prefixwatch.taps.proxy import open_files
from prefixwatch.taps.proxy.connections import Clients
from prefixwatch.taps.proxy.forwarding import Forwarder
from prefixwatch.taps.proxy.traffic import Traffic
from prefixwatch.taps.proxy.upstream import MAX_HEADER_BYTES, Upstream

T = TypeVar("T")

_BACKLOG = 1024
_QUIET_SECONDS = 600
_SILENT = logging.Logger("prefixwatch.proxy.protocol", logging.CRITICAL)


def run_proxy(settings: Settings, upstream: Upstream, host: str, port: int, drain_seconds: float) -> None:
    observer = start_observer(replace(settings, metrics_port=None) if settings.metrics_port == port else settings)
    try:
        run_loop(_serve_until_signalled(upstream, observer, host, port, drain_seconds))
    finally:
        observer.close()


def start_observer(settings: Settings) -> Observer:
    """The proxy handles SIGTERM itself."""
    observer = Observer(replace(settings, flush_on_sigterm=False))
    observer.start()  # Now, so that the first requests don't share the CPU with its imports.
    return observer


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)


class _Server(web.Server):
    def __init__(self, forwarder: Forwarder) -> None:
        super().__init__(self._handle, handler_cancellation=True)
        self._forwarder = forwarder
        self.busy_connections: set[web.RequestHandler] = set()

    def new_handler(self, read_size: int) -> web.RequestHandler:
        return web.RequestHandler(
            self,
            loop=asyncio.get_running_loop(),
            auto_decompress=False,
            access_log=None,  # type: ignore[arg-type]
            # aiohttp's log of a malformed request quotes its headers.
            logger=_SILENT,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            read_bufsize=read_size // 2,  # aiohttp stops reading when it holds over twice this.
        )

    def drain(self) -> None:
        """Idle connections close now, and the others after the request that they carry."""
        self._forwarder.drain()
        for connection in set(self.connections) - self.busy_connections:
            connection.force_close()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method in ("GET", "HEAD"):
            if request.path == "/healthz":
                return web.Response(text="ok\n")
            if request.path == "/metrics":
                encode, content_type = choose_encoder(request.headers.get(hdrs.ACCEPT, ""))
                body = await asyncio.to_thread(encode, REGISTRY)
                return web.Response(body=body, headers={hdrs.CONTENT_TYPE: content_type})
        self.busy_connections.add(request.protocol)
        try:
            return await self._forwarder.forward(request)
        finally:
            self.busy_connections.discard(request.protocol)
            if self._forwarder.is_draining:
                request.protocol.close()


class Serving(NamedTuple):
    listener: asyncio.Server
    server: _Server
    traffic: Traffic

    @property
    def port(self) -> int:
        return int(self.listener.sockets[0].getsockname()[1])


async def _serve_until_signalled(
    upstream: Upstream, observer: Observer, host: str, port: int, drain_seconds: float
) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        with suppress(NotImplementedError):
            loop.add_signal_handler(number, stop.set)
    async with serving(upstream, observer, (host, port)) as proxy:
        print(f"Forwarding http://{host}:{proxy.port} to {upstream}", flush=True)
        loop.call_later(_QUIET_SECONDS, _warn_if_nothing_observed, proxy.traffic)
        await stop.wait()
        stop.clear()
        proxy.listener.close()
        proxy.server.drain()
        deadline = loop.time() + drain_seconds
        # A second signal ends the wait.
        while proxy.server.busy_connections and loop.time() < deadline and not stop.is_set():
            await asyncio.sleep(0.05)
    _warn_if_nothing_observed(proxy.traffic)


def _warn_if_nothing_observed(traffic: Traffic) -> None:
    if not traffic.observed:
        log.warning("nothing has been observed. %s", traffic.why_nothing())


@asynccontextmanager
async def serving(
    upstream: Upstream, observer: Observer, address: tuple[str, int] | socket.socket
) -> AsyncIterator[Serving]:
    loop, file_limit = asyncio.get_running_loop(), open_files.raise_limit()
    traffic = Traffic(observer.count, file_limit)
    async with upstream.session(file_limit) as session:
        server = _Server(Forwarder(upstream.url, session, observer, traffic))
        clients = Clients(server.new_handler, open_files.max_clients(file_limit), traffic.note_turned_away)
        if isinstance(address, socket.socket):
            listener = await loop.create_server(clients, sock=address, backlog=_BACKLOG)
        else:
            try:
                listener = await loop.create_server(clients, *address, backlog=_BACKLOG)
            except OSError as error:
                raise SettingsError(f"Can't listen on {address[0]}:{address[1]}: {error.strerror}.") from None
        try:
            yield Serving(listener, server, traffic)
        finally:
            listener.close()
            server.pre_shutdown()
            await server.shutdown(0.5)
