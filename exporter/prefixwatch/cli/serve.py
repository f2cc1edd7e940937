"""`demo`, `dashboard`, `proxy` and `mock`."""

import logging
import signal
from pathlib import Path
from typing import Annotated

from typer import Option

from prefixwatch.cli import options
from prefixwatch.cli.console import require_extra
from prefixwatch.errors import PrefixwatchError
from prefixwatch.wire.hosts import CLAUDE_API

LOOPBACK = "127.0.0.1"

Browser = Annotated[bool, Option(help="Open a browser, where there is a screen.")]
BehindProxy = Annotated[
    bool, Option("--behind-authenticating-proxy", help="State that a proxy in front of the app logs people in.")
]
AppPort = Annotated[
    int | None, Option(min=1, max=65_535, help="The port to listen on. By default 8501, or the next free.")
]


def demo(
    host: options.Host = LOOPBACK,
    port: AppPort = None,
    metrics_port: Annotated[int, Option(help="Serve /metrics on this port.")] = 9464,
    store: Annotated[Path | None, Option(help="Keep the simulated traffic in this new file.")] = None,
    browser: Browser = True,
    behind_proxy: BehindProxy = False,
    app: Annotated[bool, Option(help="With --no-app, fill the store and exit.")] = True,
) -> None:
    """Play a week of simulated traffic through the real SDK into a store of its own, and open the app."""
    if app:
        require_extra("demo", "streamlit")
    elif store is None:
        raise PrefixwatchError("--no-app needs --store, or the traffic would be thrown away.")
    require_extra("demo", "anthropic")
    from prefixwatch.demo.run import run_demo

    listening = None
    if app:
        from prefixwatch_dashboard.launch import Listening

        listening = Listening.checked(host, port, behind_proxy, browser)
    run_demo(store, listening, metrics_port)


def dashboard(
    store: options.Store = None,
    host: options.Host = LOOPBACK,
    port: AppPort = None,
    browser: Browser = True,
    behind_proxy: BehindProxy = False,
) -> None:
    """Open the app on the store."""
    require_extra("dashboard", "streamlit")
    from prefixwatch.settings import Settings
    from prefixwatch_dashboard.launch import Listening, running_app

    listening = Listening.checked(host, port, behind_proxy, browser)
    with running_app(Settings.load({"store": store}).store, listening) as running:
        running.announce()
        running.wait()


def proxy(
    upstream: Annotated[str, Option(metavar="URL", help="The one place that requests are forwarded to.")] = CLAUDE_API,
    host: options.Host = LOOPBACK,
    port: options.Port = 8787,
    store: options.Store = None,
    integration: options.IntegrationLabel = None,
    account: options.AccountLabel = None,
    release: options.ReleaseLabel = None,
    beta_header: Annotated[
        bool | None, Option(help="Set beta_header to on or off. The default, auto, sends none to a gateway.")
    ] = None,
    record: options.Record = None,
    drain_seconds: Annotated[float, Option(min=0, help="How long open requests may go on after SIGTERM.")] = 600,
) -> None:
    """Forward and observe traffic from any language. Serves /metrics and /healthz."""
    require_extra("proxy", "aiohttp")
    from prefixwatch.cli.recorded import prepare_recording
    from prefixwatch.settings import Settings
    from prefixwatch.taps.proxy.server import run_proxy
    from prefixwatch.taps.proxy.upstream import Upstream

    given = {
        "store": store,
        "integration": integration,
        "account": account,
        "release": release,
        "beta_header": beta_header,
        "record": record,
    }
    settings, checked = Settings.load(given), Upstream.checked(upstream)
    if settings.record:
        prepare_recording(Path(settings.record))
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    run_proxy(settings, checked, host, port, drain_seconds)


def mock(
    host: options.Host = LOOPBACK,
    port: options.Port = 8788,
    script: Annotated[Path | None, Option(help="A JSON array of the first replies.")] = None,
    enforce: Annotated[bool, Option("--enforce", help="Answer a mismatch with a 400 on every checking model.")] = False,
) -> None:
    """Serve a stand-in for the Messages API that applies the prefix check and prints each break."""
    import threading

    from prefixwatch.testing.mock import Mock
    from prefixwatch.testing.server import serve

    server = Mock(enforce=enforce)
    stop = threading.Event()
    try:
        if script:
            server.add_script(script.read_bytes(), str(script))
        with serve(server.handle, host, port) as url:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: stop.set())
            print(f"Set ANTHROPIC_BASE_URL={url} and any API key, and PREFIXWATCH_BETA_HEADER=on.", flush=True)
            stop.wait()
    except OSError as error:
        raise PrefixwatchError(f"{error.filename or f'{host}:{port}'}: {error.strerror}.") from None
