"""Runs the command beside a private proxy on loopback."""

import asyncio
import socket
import urllib.request
from typing import NamedTuple

from prefixwatch.settings import Settings
from prefixwatch.taps.proxy.server import run_loop, serving, start_observer
from prefixwatch.taps.proxy.traffic import Traffic
from prefixwatch.taps.proxy.upstream import Upstream
from prefixwatch.taps.run.command import Command
from prefixwatch.taps.run.waiting import start
from prefixwatch.wire.hosts import CLAUDE_API

BASE_URL_VARIABLE = "ANTHROPIC_BASE_URL"

_LOOPBACK = "127.0.0.1"


class Ended(NamedTuple):
    code: int
    """Negative for a signal."""
    traffic: Traffic


def run_with_proxy(command: Command, settings: Settings) -> Ended:
    """Returns when the command has ended, and what was observed is stored."""
    upstream = Upstream.checked(command.environment.get(BASE_URL_VARIABLE) or CLAUDE_API, BASE_URL_VARIABLE)
    # A request that comes before the proxy is ready waits in the socket's backlog.
    listener = socket.create_server((_LOOPBACK, 0))
    base_url = f"http://{_LOOPBACK}:{listener.getsockname()[1]}"
    wait = start(command.with_variables({BASE_URL_VARIABLE: base_url} | _exempting_loopback()))
    observer = start_observer(settings)

    async def serve() -> Ended:
        async with serving(upstream, observer, listener) as proxy:
            return Ended(await asyncio.to_thread(wait), proxy.traffic)

    try:
        return run_loop(serve())
    finally:
        observer.close()


def _exempting_loopback() -> dict[str, str]:
    """Or the command would ask the network's forward proxy to reach ours."""
    proxies = urllib.request.getproxies_environment()
    exempt = proxies.get("no", "")
    if exempt == "*" or not proxies.keys() & {"http", "https", "all"}:
        return {}
    return dict.fromkeys(("NO_PROXY", "no_proxy"), f"{exempt},{_LOOPBACK}".lstrip(","))
