"""Owns the worker for the life of a process: across forks, at exit, and on SIGTERM."""

import atexit
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

from opentelemetry import metrics, trace
from prometheus_client import REGISTRY, CollectorRegistry

from prefixwatch.errors import StoreError
from prefixwatch.logs import report_bug
from prefixwatch.model.exchange import Exchange
from prefixwatch.process import process_name, program_name
from prefixwatch.runtime.delivery import Outputs
from prefixwatch.runtime.worker import Worker
from prefixwatch.settings import Settings
from prefixwatch.store.location import Location
from prefixwatch.telemetry import otlp
from prefixwatch.telemetry.endpoint import MetricsEndpoint
from prefixwatch.telemetry.spans import Spans

EXIT_SECONDS = 5.0
_FORK_WAIT_SECONDS = 3.0

_observers: list["Observer"] = []


class Observer:
    def __init__(
        self,
        settings: Settings,
        registry: CollectorRegistry | None = None,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
    ) -> None:
        self.settings = settings
        self.labels = settings.labels
        self.unfinished: Callable[[], None] = lambda: None
        """Called before the last flush, for taps to hand over streams that are still open."""
        location: Location | StoreError
        try:
            location = Location(settings.store)
        except StoreError as error:
            location = error
        endpoint = MetricsEndpoint(registry or REGISTRY, settings.metrics_host, settings.metrics_port)
        spans = Spans(tracer_provider, otlp.own_resource(settings.integration or program_name(), process_name()))
        self._outputs = Outputs(settings, location, endpoint, spans, meter_provider)
        self._worker: Worker | None = None
        self._starting = threading.RLock()
        self._held: Worker | None = None
        self._is_closed = self._has_exited = False
        _observers.append(self)

    def submit(self, exchange: Exchange) -> None:
        """Never raises, and never blocks while the program is running."""
        try:
            if worker := self.start():
                worker.submit(exchange)
                if self._has_exited:  # A later exit hook is calling the API.
                    worker.flush(EXIT_SECONDS, is_last=True)
        except Exception as error:
            report_bug(error)

    def share_cpu(self) -> None:
        """For a process of our own that is saturated: a millisecond for the worker, so that nothing is dropped."""
        if self._worker and self._worker.needs_cpu:
            time.sleep(0.001)

    def flush(self, timeout: float) -> bool:
        return self._worker.flush(timeout) if self._worker else True

    def close(self, timeout: float = EXIT_SECONDS) -> None:
        self.unfinished()
        self._is_closed = True
        worker, self._worker = self._worker, None
        if worker:
            worker.flush(timeout, stops=True)
        else:
            self._outputs.spans.close()
        self._outputs.endpoint.close()
        atexit.unregister(self._at_exit)
        _observers.remove(self)

    def start(self) -> Worker | None:
        """On first use, so that a pre-fork server's master never opens the store."""
        if worker := self._worker:
            return worker
        with self._starting:
            if self._worker is None and not self._is_closed:
                self._worker = Worker(self._outputs)
                self.flush_at_exit()
            return self._worker

    def flush_at_exit(self) -> None:
        # Exit hooks run last first. Registering again puts this before the shutdown of the application's provider.
        atexit.unregister(self._at_exit)
        atexit.register(self._at_exit)
        if util := sys.modules.get("multiprocessing.util"):
            util.Finalize(None, self._before_child_exit, exitpriority=0)

    def _at_exit(self) -> None:
        self._before_exit()
        self._has_exited = True

    def _before_exit(self) -> None:
        self.unfinished()
        if self._worker:
            self._worker.flush(EXIT_SECONDS, is_last=True)

    def _before_child_exit(self) -> None:
        """multiprocessing's children end with `os._exit`, which skips `atexit`."""
        if sys.modules["multiprocessing"].parent_process() is not None:
            atexit.unregister(self._at_exit)
            self._before_exit()

    def _before_fork(self) -> None:
        """SQLite's locks don't survive a fork, so no connection may be open across one."""
        self._starting.acquire()
        is_file = isinstance(location := self._outputs.location, Location) and location.path
        if self._worker and self._worker.pause(_FORK_WAIT_SECONDS if is_file else _FORK_WAIT_SECONDS / 10):
            self._held = self._worker

    def _after_fork_in_parent(self) -> None:
        if held := self._held:
            self._held = None
            held.resume()
        self._starting.release()

    def _after_fork_in_child(self) -> None:
        location = self._outputs.location
        if self._worker and not self._held and isinstance(location, Location) and location.path:
            self._outputs.location = StoreError(f"This process was forked while its parent was using {location}.")
        # The parent's queue stays the parent's. Its objects are kept, so that no finalizer closes what it still uses.
        _inherited.append(self._worker)
        self._worker = self._held = None
        self._starting = threading.RLock()
        self._outputs.endpoint.release()

    def _on_sigterm(self, *, is_fatal: bool) -> None:
        if is_fatal:
            self._before_exit()
        elif self._worker:
            self._worker.is_urgent = True
            self._worker.hurry()


_inherited: list[Worker | None] = []


class _SigtermHandler:
    """Python skips `atexit` when SIGTERM kills it, and servers such as uvicorn end by raising the signal again."""

    def __init__(self, previous: Callable[[int, FrameType | None], object] | None) -> None:
        self.previous = previous

    def __call__(self, number: int, frame: FrameType | None) -> None:
        for observer in _observers:
            observer._on_sigterm(is_fatal=self.previous is None)
        if self.previous:
            self.previous(number, frame)
        elif signal.getsignal(number) is self:  # Otherwise the application's handler is calling the one it replaced.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)


def watch_sigterm() -> None:
    """The signal then does what it did before: it reaches the application's handler, or ends the process."""
    current = signal.getsignal(signal.SIGTERM)
    if current is signal.SIG_DFL or (callable(current) and not isinstance(current, _SigtermHandler)):
        with suppress(ValueError):  # Only the main thread may set a handler.
            signal.signal(signal.SIGTERM, _SigtermHandler(current if callable(current) else None))


def unwatch_sigterm() -> None:
    if isinstance(current := signal.getsignal(signal.SIGTERM), _SigtermHandler):
        with suppress(ValueError):
            signal.signal(signal.SIGTERM, current.previous or signal.SIG_DFL)


def _for_each(action: Callable[[Observer], None]) -> Callable[[], None]:
    def run() -> None:
        for observer in list(_observers):
            action(observer)

    return run


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_for_each(Observer._before_fork),
        after_in_parent=_for_each(Observer._after_fork_in_parent),
        after_in_child=_for_each(Observer._after_fork_in_child),
    )
