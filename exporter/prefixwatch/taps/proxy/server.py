"""Runs the proxy: its own two endpoints, and a shutdown that lets open requests finish."""

import asyncio
import logging
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import aiohttp
from aiohttp import hdrs, web
from msgspec.structs import replace
from prometheus_client import REGISTRY
from prometheus_client.exposition import choose_encoder
from yarl import URL

from prefixwatch.errors import SettingsError
from prefixwatch.runtime.observer import Observer
from prefixwatch.settings import Settings
from prefixwatch.taps.proxy.forwarding import Forwarder

_MAX_HEADER_BYTES = 65_536
# No limit on a whole call or on a silence: the client decides how long to wait, and its leaving ends the call.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=30)
_SILENT = logging.Logger("prefixwatch.proxy.protocol", logging.CRITICAL)


def run_proxy(settings: Settings, upstream: str, host: str, port: int, drain_seconds: float) -> None:
    base = _checked(upstream)
    observer = Observer(replace(settings, metrics_port=None) if settings.metrics_port == port else settings)
    if sys.platform == "win32":
        run = asyncio.run
    else:
        from uvloop import run
    try:
        run(_serve(base, observer, host, port, drain_seconds))
    finally:
        observer.close()


def _checked(upstream: str) -> str:
    with suppress(ValueError):
        url = URL(upstream)
        if url.user or url.password or url.query_string:
            raise SettingsError(
                "--upstream takes no credentials and no query. The proxy holds none: clients send theirs."
            )
        if url.scheme in ("http", "https") and url.host:
            return str(url).rstrip("/")
    raise SettingsError(f"--upstream takes a URL such as https://api.anthropic.com, and not {upstream!r}.")


class _Handler:
    def __init__(self, forwarder: Forwarder) -> None:
        self._forwarder = forwarder
        self.busy_connections: set[web.RequestHandler] = set()

    def drain(self, server: web.Server) -> None:
        """Idle connections close now, and the others after the request that they carry."""
        self._forwarder.is_draining = True
        for connection in set(server.connections) - self.busy_connections:
            connection.force_close()

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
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
    server: web.Server
    handler: _Handler

    @property
    def port(self) -> int:
        return int(self.listener.sockets[0].getsockname()[1])


async def _serve(upstream: str, observer: Observer, host: str, port: int, drain_seconds: float) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        with suppress(NotImplementedError):
            loop.add_signal_handler(number, stop.set)
    async with serving(upstream, observer, host, port) as proxy:
        print(f"Forwarding http://{host}:{proxy.port} to {upstream}", flush=True)
        await stop.wait()
        stop.clear()
        proxy.listener.close()
        proxy.handler.drain(proxy.server)
        deadline = loop.time() + drain_seconds
        # A second signal ends the wait.
        while proxy.handler.busy_connections and loop.time() < deadline and not stop.is_set():
            await asyncio.sleep(0.05)


@asynccontextmanager
async def serving(upstream: str, observer: Observer, host: str, port: int) -> AsyncIterator[Serving]:
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=_TIMEOUT,
        auto_decompress=False,
        # A jar would hand one client's cookies to the next.
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=(hdrs.ACCEPT, hdrs.ACCEPT_ENCODING, hdrs.USER_AGENT, hdrs.CONTENT_TYPE),
        max_line_size=_MAX_HEADER_BYTES,
        max_field_size=_MAX_HEADER_BYTES,
    ) as session:
        handler = _Handler(Forwarder(upstream, session, observer))
        server = web.Server(
            handler,
            handler_cancellation=True,
            auto_decompress=False,
            access_log=None,
            # aiohttp's log of a malformed request quotes its headers.
            logger=_SILENT,
            max_line_size=_MAX_HEADER_BYTES,
            max_field_size=_MAX_HEADER_BYTES,
            read_bufsize=2**20,
        )
        try:
            listener = await asyncio.get_running_loop().create_server(server, host, port, backlog=1024)
        except OSError as error:
            raise SettingsError(f"Can't listen on {host}:{port}: {error.strerror}.") from None
        try:
            yield Serving(listener, server, handler)
        finally:
            listener.close()
            server.pre_shutdown()
            await server.shutdown(0.5)
