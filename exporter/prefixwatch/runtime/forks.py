"""Makes a fork wait for the batch in progress, since SQLite's locks and the metrics' don't survive one."""

from threading import get_ident

from prefixwatch.process import Lock


class ForkGate:
    def __init__(self) -> None:
        self.lock = Lock()
        """The worker holds it while it uses the store or the metrics."""
        self._is_fork_waiting = False
        self._closed_by: int | None = None

    @property
    def is_closed(self) -> bool:
        """Whether this thread is keeping the worker out."""
        return self._closed_by == get_ident()

    def is_fork_waiting(self) -> bool:
        return self._is_fork_waiting

    def close(self, timeout: float) -> None:
        self._is_fork_waiting = True
        try:
            if self.lock.acquire(timeout=timeout):
                self._closed_by = get_ident()
        finally:
            self._is_fork_waiting = False

    def open(self) -> None:
        if self.is_closed:
            self._closed_by = None
            self.lock.release()
