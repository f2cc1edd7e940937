import asyncio
import socket
import subprocess
import threading
from contextlib import contextmanager
from tempfile import TemporaryFile

import anthropic
from prometheus_client import CollectorRegistry

from prefixwatch.runtime.observer import Observer
from prefixwatch.settings import Settings
from prefixwatch.taps.proxy.server import run_loop, serving
from prefixwatch.taps.proxy.upstream import Upstream
from support.programs import BIN, running
from support.watch import report_of


@contextmanager
def proxy_to(upstream, store, *options, launcher=(), env=None):
    """Yields the running `prefixwatch proxy`, with its `url` and `port`. It has flushed once the block ends."""
    command = [*launcher, BIN / "prefixwatch", "proxy", "--upstream", upstream, "--port=0", "--store", store, *options]
    with TemporaryFile("w+") as log, running(command, env, stdout=subprocess.PIPE, stderr=log) as process:
        process.url = process.stdout.readline().split()[1]
        process.port = int(process.url.rpartition(":")[2])
        yield process
        process.terminate()
        process.wait(30)
        log.seek(0)
        process.log = log.read()
        assert process.returncode == 0
        assert "internal error" not in process.log
        assert "Traceback" not in process.log


class ProxyInThread:
    """The proxy in this process, which spares a test the start of another."""

    def __init__(self, upstream, store, **settings):
        self._upstream, self._store, self._registry = Upstream.checked(upstream), store, CollectorRegistry()
        self._observer = Observer(Settings(store=str(store), **{"beta_header": "on"} | settings), self._registry)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._stop = threading.Event()
        self._thread = threading.Thread(target=lambda: run_loop(self._serve()))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        self._observer.close()

    def client(self, **options):
        return anthropic.Anthropic(**{"api_key": "dummy", "base_url": self.url, "max_retries": 0} | options)

    def metric(self, name, **labels):
        """A client can have its response before the proxy has submitted it, so wait for the value that you expect."""
        self._observer.flush(30)
        samples = [sample for family in self._registry.collect() for sample in family.samples]
        return sum(s.value for s in samples if s.name == f"prefixwatch_{name}" and labels.items() <= s.labels.items())

    def report(self):
        """Call it after the block."""
        return report_of(self._store)

    async def _serve(self):
        async with serving(self._upstream, self._observer, self._listener):
            await asyncio.to_thread(self._stop.wait)
