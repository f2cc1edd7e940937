"""Owns the worker for the life of a process: across forks, and however the process ends."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from prefixwatch.errors import StoreError
from prefixwatch.logs import guarded, report_bug, warn_once
from prefixwatch.model.exchange import Exchange
from prefixwatch.process import Lock, is_green, is_our_thread, is_uwsgi_master
from prefixwatch.runtime import exits, sigterm
from prefixwatch.runtime.inbox import room_for_bodies
from prefixwatch.runtime.open_responses import open_responses
from prefixwatch.runtime.outputs import Outputs, open_endpoint
from prefixwatch.runtime.worker import Worker, import_pipeline
from prefixwatch.settings import Settings
from prefixwatch.store.location import Location

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider
    from prometheus_client import CollectorRegistry

    from prefixwatch.telemetry.samples import Sample

EXIT_SECONDS = 5.0
# How long a fork waits for a batch in progress. SQLite's locks don't survive a fork, so it waits longer for those.
_FORK_WAIT_SECONDS = 0.3
_SQLITE_FORK_WAIT_SECONDS = 3.0

_observers: list[Observer] = []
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
        # Opened now if anything could scrape it, so that a pre-fork server's master owns the port.
        is_scraped = settings.metrics_port is not None or "prometheus_client" in sys.modules
        endpoint = open_endpoint(settings, registry) if is_scraped else None
        self._outputs = Outputs(settings, _location(settings), endpoint, tracer_provider, meter_provider)
        self._worker: Worker | None = None
        self._sigterm: sigterm.SigtermGuard | None = None
        self._pid = os.getpid()
        self._starting = Lock()
        self._is_paused = self._is_closed = self._has_exited = False
        _observers.append(self)
        atexit.register(self._at_exit)

    @property
    def queue_room(self) -> int:
        """The bytes of request bodies that the queue would take now."""
        return self._worker.room_for_bodies if self._worker else room_for_bodies(self.settings.queue_bytes)

    def start(self) -> Worker | None:
        """Called before each request. The worker starts with the first, so a process that makes none has no thread."""
        if self._pid != os.getpid():  # A server written in C, such as uWSGI, forks without running Python's hooks.
            self._after_fork_in_child()
        if self._worker is None:
            if is_uwsgi_master():
                warn_once("uwsgi", "calls that uWSGI's master makes before it forks aren't observed")
                return None
            if is_green():
                import_pipeline()  # Import locks are green too, and can't be shared with a real thread.
            with self._starting:
                if self._worker is None and not self._is_closed:
                    self._start_worker()
        self._arm_sigterm()
        return self._worker

    def submit(self, exchange: Exchange) -> None:
        """Never raises, and never blocks while the program is running."""
        try:
            if worker := self._own_worker() or self.start():
                worker.submit(exchange)
                self._arm_sigterm()
                if self._has_exited and not is_our_thread():  # A later exit hook is calling the API.
                    worker.flush_last(EXIT_SECONDS)
        except Exception as error:
            report_bug(error)

    def count(self, sample: Sample) -> None:
        """Add to a counter with the next batch."""
        with guarded():
            if worker := self.start():
                worker.count(sample)

    def flush(self, timeout: float) -> bool:
        worker = self._own_worker()
        return worker.flush(timeout) if worker else True

    def close(self, timeout: float = EXIT_SECONDS) -> None:
        open_responses.finish_all()
        self._is_closed = True
        if worker := self._own_worker():
            worker.flush_last(timeout, stop=True)
            if self._sigterm:
                self._sigterm.close()
        self._worker = self._sigterm = None
        if self._outputs.endpoint:
            self._outputs.endpoint.close()
        atexit.unregister(self._at_exit)
        _observers.remove(self)
        if not _observers:
            exits.unwrap_exits()

    def _own_worker(self) -> Worker | None:
        return self._worker if self._pid == os.getpid() else None

    def _start_worker(self) -> None:
        # Exit hooks run last first. Registering again puts ours before the shutdown of the application's provider.
        atexit.unregister(self._at_exit)
        atexit.register(self._at_exit)
        exits.wrap_exits(_for_each(Observer._before_exit))
        if self.settings.flush_on_sigterm and sigterm.can_be_fatal():
            with guarded():
                self._sigterm = sigterm.SigtermGuard(self._has_work, self._before_exit)
        self._worker = Worker(self._outputs, self._update_sigterm)  # Last, since its imports compete for the GIL.

    def _has_work(self) -> bool:
        return bool(open_responses) or bool(self._worker and self._worker.has_work)

    def _arm_sigterm(self) -> None:
        if guard := self._sigterm:
            guard.arm()

    def _update_sigterm(self) -> None:
        if guard := self._sigterm:
            guard.update()

    def _at_exit(self) -> None:
        self._before_exit()
        self._has_exited = True

    def _before_exit(self) -> None:
        if worker := self._own_worker():
            open_responses.finish_all()
            worker.flush_last(EXIT_SECONDS)
            if guard := self._sigterm:
                guard.end_if_signalled()

    def _before_fork(self) -> None:
        self._starting.acquire()
        if worker := self._own_worker():
            self._is_paused = worker.pause(_SQLITE_FORK_WAIT_SECONDS if self._outputs.is_sqlite else _FORK_WAIT_SECONDS)
            if self._sigterm:
                self._sigterm.suspend()
        else:
            import_pipeline()  # Once here, and not in each child: RQ forks one for every job.

    def _after_fork_in_parent(self) -> None:
        if worker := self._own_worker():
            if self._sigterm:
                self._sigterm.resume()
            if self._is_paused:
                self._is_paused = False
                worker.resume()
        self._starting.release()

    def _after_fork_in_child(self) -> None:
        outputs = self._outputs
        if self._worker:
            _inherited.append(self._worker)
            if outputs.is_sqlite and not self._is_paused:
                error = StoreError(f"This process was forked while its parent was using {outputs.location}.")
                self._outputs = replace(outputs, location=error)
        if self._sigterm:
            self._sigterm.close_in_child()
        if outputs.endpoint:
            outputs.endpoint.release()
        self._worker, self._sigterm, self._is_paused = None, None, False
        self._pid, self._starting = os.getpid(), Lock()


def _location(settings: Settings) -> Location | StoreError:
    try:
        return Location(settings.store)
    except StoreError as error:
        return error


def _for_each(action: Callable[[Observer], None]) -> Callable[[], None]:
    def run() -> None:
        for observer in list(_observers):
            with guarded():
                action(observer)

    return run


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_for_each(Observer._before_fork),
        after_in_parent=_for_each(Observer._after_fork_in_parent),
        after_in_child=_for_each(Observer._after_fork_in_child),
    )
