"""Owns the worker for the life of a process: across forks, and until it exits."""

import atexit
import os
from collections.abc import Callable
from concurrent.futures import Future

from msgspec.structs import replace
from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider
from prometheus_client import CollectorRegistry

from prefixwatch.analysis.digesting import Digest
from prefixwatch.errors import StoreError
from prefixwatch.logs import guarded, log, report_bug, warn_once
from prefixwatch.model.exchange import Exchange
from prefixwatch.process import is_our_thread, is_uwsgi_master
from prefixwatch.runtime import exits
from prefixwatch.runtime.open_responses import open_responses
from prefixwatch.runtime.outputs import Outputs
from prefixwatch.runtime.queue import OpenRequest
from prefixwatch.runtime.worker import Worker
from prefixwatch.settings import Settings
from prefixwatch.telemetry.samples import Sample

EXIT_SECONDS = 5.0

_observers: list["Observer"] = []
# A parent's workers, kept in its child so that no finalizer closes a connection that the parent still uses.
_inherited: list[Worker] = []


class Observer:
    def __init__(
        self,
        settings: Settings,
        registry: CollectorRegistry | None = None,
        tracer_provider: TracerProvider | None = None,
        meter_provider: MeterProvider | None = None,
    ) -> None:
        self.settings = settings
        self.labels = settings.labels
        self._outputs = Outputs.prepare(settings, registry, tracer_provider, meter_provider)
        self._worker = Worker(self._outputs)
        self._pid = os.getpid()
        self._is_closed = self._has_exited = False
        _observers.append(self)
        atexit.register(self._at_exit)
        if settings.flush_on_sigterm:
            exits.handle_sigterm(_for_each(Observer._flush_last))

    @property
    def queue_room(self) -> int:
        """The bytes of request bodies that the queue would take now."""
        return self._worker.queue.room_for_bodies

    @property
    def is_catching_up(self) -> bool:
        """Whether the worker is behind, and a pause in traffic would let it gain."""
        return self._worker.is_catching_up

    def start(self) -> Worker | None:
        """Called before each request. Returns this process's worker, if it may have one."""
        if self._pid != os.getpid():  # A server written in C, such as uWSGI, forks without running Python's hooks.
            self._after_fork_in_child()
        if self._is_closed:
            return None
        if not self._worker.has_started:
            if is_uwsgi_master():
                warn_once("uwsgi", "calls that uWSGI's master makes before it forks aren't observed")
                return None
            # Exit hooks run last first. Registering again puts ours before the shutdown of the application's provider.
            atexit.unregister(self._at_exit)
            atexit.register(self._at_exit)
            exits.wrap_exits(_for_each(Observer._flush_last))
            self._worker.has_started = True
        return self._worker

    def submit(self, exchange: Exchange) -> None:
        """Never raises, and never blocks while the program is running."""
        try:
            if worker := self.start():
                worker.submit(exchange)
                if self._has_exited and not is_our_thread():  # A later exit hook is calling the API.
                    worker.flush(EXIT_SECONDS, is_last=True)
        except Exception as error:
            report_bug(error)

    def digest(self, exchange: Exchange) -> Future[Digest]:
        """Have the worker digest a request now. That is done before any exchange that is submitted later."""
        request = OpenRequest(exchange)
        if worker := self.start():
            worker.digest(request)
        return request.digest

    def count(self, sample: Sample) -> None:
        """Add to a counter with the next batch."""
        with guarded():
            if worker := self.start():
                worker.count(sample)

    def flush(self, timeout: float) -> bool:
        if not self._has_observed:
            return True
        flush = self._worker.flush(timeout, is_last=False)
        return flush.done.is_set() and flush.is_stored

    def close(self, timeout: float = EXIT_SECONDS) -> None:
        self._flush_last(timeout)
        if self._has_observed:
            self._worker.close()
        self._is_closed = True
        if self._outputs.endpoint:
            self._outputs.endpoint.close()
        atexit.unregister(self._at_exit)
        _observers.remove(self)
        if not _observers:
            exits.restore()

    @property
    def _has_observed(self) -> bool:
        return self._worker.has_started and self._pid == os.getpid() and not self._is_closed

    def _at_exit(self) -> None:
        self._flush_last()
        self._has_exited = True

    def _flush_last(self, timeout: float = EXIT_SECONDS) -> None:
        """What the store doesn't take now is counted as lost."""
        if self._has_observed:
            open_responses.finish_all()
            flush = self._worker.flush(timeout, is_last=True)
            if not flush.is_analysed:
                log.warning("gave up after %g seconds: some observations weren't stored", timeout)
            elif not flush.done.is_set():
                log.warning("gave up after %g seconds: some spans or metrics may not have been exported", timeout)

    def _after_fork_in_child(self) -> None:
        outputs, parents = self._outputs, self._worker
        _inherited.append(parents)
        if outputs.is_sqlite and parents.has_started and not parents.gate.is_closed:
            error = StoreError(f"This process was forked while its parent was using {outputs.location}.")
            self._outputs = replace(outputs, location=error)
        if outputs.endpoint:
            outputs.endpoint.release()
        self._worker, self._pid = Worker(self._outputs), os.getpid()


def _for_each(action: Callable[[Observer], None]) -> Callable[[], None]:
    def run() -> None:
        for observer in list(_observers):
            with guarded():
                action(observer)

    return run


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_for_each(lambda observer: observer._worker.before_fork()),
        after_in_parent=_for_each(lambda observer: observer._worker.gate.open()),
        after_in_child=_for_each(Observer._after_fork_in_child),
    )
