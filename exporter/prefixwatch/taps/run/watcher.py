"""Tells the user when plain `run` observes nothing, and why.

`run` becomes the command, so this is done by a separate process. It ends at the first observed request.
"""

import os
import secrets
import select
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from prefixwatch.taps.run.python_flags import skipping_flag_within
from prefixwatch.text import printable

_POLL_SECONDS = 0.025
# A service may never end, so its log is told after this long.
_QUIET_SECONDS = 600
_USE_THE_PROXY = "use `prefixwatch run --proxy`"


class Notes:
    """Reads what `taps.run.notes` writes."""

    def __init__(self, words: Sequence[str]) -> None:
        self._words = words
        # A server's workers may run as another user. Anyone may append who knows the name, which can't be listed.
        folder = Path(tempfile.mkdtemp(prefix="prefixwatch-run-"))
        folder.chmod(0o711)
        self.path = folder / secrets.token_hex(16)
        self.path.touch()
        self.path.chmod(0o622)
        self._offset = 0
        self._kinds: set[str] = set()
        self._not_installed_for = ""

    @property
    def saw_request(self) -> bool:
        return "request" in self._kinds

    def read(self) -> set[tuple[str, str]]:
        """Returns the process id and kind of each new note."""
        with self.path.open("rb") as file:
            file.seek(self._offset)
            lines = os.fsdecode(file.read()).splitlines()
            self._offset = file.tell()
        new = set()
        for line in lines:
            pid, _, rest = line.partition(" ")
            kind, _, detail = rest.partition(" ")
            new.add((pid, kind))
            self._kinds.add(kind)
            if kind == "not_installed":
                self._not_installed_for = self._not_installed_for or detail
        return new

    def why_nothing(self) -> str:
        if "agent_sdk" in self._kinds:
            return f"The Claude Agent SDK calls the API from a program that isn't Python: {_USE_THE_PROXY}."
        if self._not_installed_for:
            return f"Install prefixwatch for {self._not_installed_for}, or {_USE_THE_PROXY}."
        if flag := skipping_flag_within(self._words):
            return f"Python's {flag} skips the start-up hook: leave it out, or {_USE_THE_PROXY}."
        if "attached" in self._kinds:
            return (
                "No Claude request was made through a client that is covered; `prefixwatch doctor` lists them. "
                f"For any other, {_USE_THE_PROXY}."
            )
        return f"No Python process loaded the start-up hook. For other languages, {_USE_THE_PROXY}."

    def report(self) -> None:
        self.read()
        if not self.saw_request:
            _say(f"nothing was observed. {self.why_nothing()}")

    def remove(self) -> None:
        shutil.rmtree(self.path.parent, ignore_errors=True)


def watch_this_process(notes: Notes) -> None:
    """Starts the watcher as an orphan in a session of its own, so the command has no child that it didn't start."""
    pid = os.getpid()
    if middle := os.fork():
        with suppress(ChildProcessError):  # There is nothing to wait for if SIGCHLD is ignored.
            os.waitpid(middle, 0)
        return
    try:
        os.setsid()
        # A service manager signals all of a service's processes, and the watcher must outlast the command.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        # Only stderr stays open, or a pipe that the command closes would give its reader no end of file.
        for descriptor in {int(path.name) for path in Path("/dev/fd").iterdir()} - {2}:
            with suppress(OSError):  # One was the listing's own.
                os.close(descriptor)
        if os.fork():
            os._exit(0)
        with suppress(ProcessLookupError, FileNotFoundError):  # The command has ended, and was waited for.
            _watch(notes, pid)
        notes.report()
    finally:
        notes.remove()
        os._exit(0)


def _watch(notes: Notes, pid: int) -> None:
    """Returns when the process has ended, or a request was observed."""
    # On a terminal, a line in mid-run could land in the command's own display.
    speak_at = None if os.isatty(2) else time.monotonic() + _QUIET_SECONDS
    while not _ends_soon(pid):
        if (str(pid), "not_installed") in notes.read():
            _say(f"NOT observing this command. {notes.why_nothing()}")
        if notes.saw_request:
            return
        if speak_at and time.monotonic() > speak_at:
            speak_at = None
            _say(f"nothing has been observed in {_QUIET_SECONDS // 60} minutes. {notes.why_nothing()}")


def _ends_soon(pid: int) -> bool:
    """A process that has ended still takes signals until its parent waits for it, so `os.kill(pid, 0)` can't tell."""
    if sys.platform == "linux":
        time.sleep(_POLL_SECONDS)  # Many builds of Python lack `os.pidfd_open`.
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] == b"Z"
    with closing(select.kqueue()) as queue:
        exit_event = select.kevent(pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT)
        return bool(queue.control([exit_event], 1, _POLL_SECONDS))


def _say(message: str) -> None:
    print(f"prefixwatch: {printable(message)}", file=sys.stderr, flush=True)
