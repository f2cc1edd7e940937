"""Starts the app in a process of its own, with safe options whatever Streamlit's own configuration says."""

import os
import signal
import socket
import subprocess
import sys
import time
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from prefixwatch.errors import PrefixwatchError, SettingsError
from prefixwatch_dashboard.access import BEHIND_PROXY_VARIABLE, REFUSAL, Access, access_on

_DEFAULT_PORTS = range(8501, 8521)
_START_SECONDS = 60
_OPTIONS = {
    "browser.gatherUsageStats": "false",
    "server.headless": "true",
    "server.fileWatcherType": "none",
    # The welcome message looks up this machine's public address.
    "logger.hideWelcomeMessage": "true",
    "logger.level": "warning",
    "client.toolbarMode": "viewer",
    "client.showErrorDetails": "type",
    "client.showErrorLinks": "false",
    # Streamlit's own CSV export would let a name from traffic become a formula.
    "client.disableDataExport": "true",
    "runner.magicEnabled": "false",
    "theme.light.primaryColor": "#5b4bd5",
    "theme.dark.primaryColor": "#a79cf7",
    "theme.baseFontSize": "15",
    "theme.codeFontSize": "0.8rem",
}


class Listening(NamedTuple):
    host: str
    port: int
    access: Access
    opens_browser: bool

    @classmethod
    def checked(cls, host: str, port: int | None, behind_proxy: bool, opens_browser: bool) -> "Listening":
        access = access_on(host, behind_proxy)
        if access == "refused":
            raise SettingsError(REFUSAL)
        for candidate in [port] if port else _DEFAULT_PORTS:
            try:
                socket.create_server(
                    (host, candidate), family=socket.AF_INET6 if ":" in host else socket.AF_INET
                ).close()
            except OSError as error:
                problem = f"Can't listen on {host}:{candidate}: {error.strerror}. Choose another --port or --host."
            else:
                return cls(host, candidate, access, opens_browser)
        raise SettingsError(problem)

    @property
    def reachable_host(self) -> str:
        return {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(
            self.host, f"[{self.host}]" if ":" in self.host else self.host
        )


class RunningApp:
    def __init__(self, process: "subprocess.Popen[bytes]", listening: Listening) -> None:
        self._process, self._listening = process, listening

    def announce(self) -> None:
        """Waits until the app answers."""
        host, port = self._listening.reachable_host, self._listening.port
        deadline = time.monotonic() + _START_SECONDS
        while self.wait(0.1) and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((host.strip("[]"), port), 1):
                break
        print(f"App:     http://{host}:{port}  (Ctrl-C stops it)", flush=True)
        has_screen = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        if self._listening.opens_browser and has_screen and sys.stdout.isatty():
            webbrowser.open(f"http://{host}:{port}")

    def wait(self, seconds: float | None = None) -> bool:
        """Returns whether the app is still running."""
        try:
            if code := self._process.wait(seconds):
                raise PrefixwatchError(f"The app stopped with exit code {code}.")
        except subprocess.TimeoutExpired:
            return True
        return False


@contextmanager
def running_app(store: str, listening: Listening) -> Iterator[RunningApp]:
    options = [f"--{name}={value}" for name, value in _OPTIONS.items()]
    options += [f"--server.address={listening.host}", f"--server.port={listening.port}"]
    if listening.access == "local":
        # Or a web page could reach the app through a name of its own that resolves to loopback.
        options += [f"--server.allowedHosts={name}" for name in ("localhost", "127.0.0.1", "::1", listening.host)]
    environment = os.environ | {
        "PREFIXWATCH_STORE": store,
        BEHIND_PROXY_VARIABLE: "1" if listening.access == "proxy" else "",
    }
    command = [sys.executable, "-m", "streamlit", "run", str(Path(__file__).with_name("app.py")), *options]
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            with suppress(KeyboardInterrupt):
                yield RunningApp(process, listening)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            process.kill()
            signal.signal(signal.SIGTERM, previous)
