"""Runs the command as a child that has our terminal, gets our signals, and decides how we exit. Not for Windows."""

import os
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import NoReturn

from prefixwatch.taps.run.command import Command

_FROM_KEYBOARD = {signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGWINCH}
_PASSED_ON = _FROM_KEYBOARD | {
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGCONT,
}
_AWAITED = _PASSED_ON | {signal.SIGCHLD}


class Child:
    """Make it before any thread starts: threads inherit the blocked signals, which only `wait` may take."""

    def __init__(self, command: Command) -> None:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        # While SIGCHLD is ignored, the child's exit status is thrown away.
        on_child_exit = signal.signal(signal.SIGCHLD, lambda *_: None)
        watcher = self._watcher = _killer_if_we_die()

        def prepare() -> None:
            if watcher and watcher.stdin:  # From the child, so that the command never runs unwatched.
                os.write(watcher.stdin.fileno(), b"%d\n" % os.getpid())
            signal.signal(signal.SIGCHLD, on_child_exit)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

        with command.starting():
            self._process = subprocess.Popen(
                command.words, executable=command.program, env=command.environment, close_fds=False, preexec_fn=prepare
            )
        # Or the other end of a pipe wouldn't notice when the command closes it.
        with Path(os.devnull).open("r+b") as nothing:
            for stream in filter(None, (sys.stdin, sys.stdout)):
                os.dup2(nothing.fileno(), stream.fileno())

    def wait(self) -> int:
        """Returns the exit code, or minus the number of the signal that ended it."""
        while self._process.returncode is None:
            number, is_from_terminal = _next_signal()
            if number == signal.SIGCHLD:
                self._reap()
            elif not (is_from_terminal and number in _FROM_KEYBOARD):  # The terminal signals the child as well.
                os.kill(self._process.pid, number)
        if self._watcher:
            self._watcher.communicate(b"ended\n")
        return self._process.returncode

    def _reap(self) -> None:
        """Any child, since a container's first process adopts all orphans."""
        with suppress(ChildProcessError):
            while (changed := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                pid, status = changed
                if pid != self._process.pid:
                    continue
                if not os.WIFSTOPPED(status):
                    self._process.returncode = os.waitstatus_to_exitcode(status)
                elif _is_in_foreground():
                    # The shell watches only us, and takes the terminal back when we stop. `fg` continues both.
                    os.kill(os.getpid(), signal.SIGSTOP)


def take_signals_back() -> None:
    """Once the command has ended, so that what we do after it can be interrupted."""
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT, signal.SIGTERM})


def exit_like(code: int) -> NoReturn:
    """A shell script goes on after a command that exits with 130, and stops after one that SIGINT killed."""
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Our core would replace the command's.
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-code})
        os.kill(os.getpid(), -code)
    sys.exit(128 - code if code < 0 else code)


def _killer_if_we_die() -> subprocess.Popen[bytes] | None:
    """SIGKILL can't be passed on. But it closes our end of a pipe, from which a shell has read the command's id."""
    words = ["/bin/sh", "-c", 'read -r pid && { read -r line || kill -KILL "$pid"; }']
    with suppress(OSError):  # An image with no shell.
        return subprocess.Popen(words, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)
    return None


def _next_signal() -> tuple[int, bool]:
    """Its number, and whether the terminal sent it. macOS doesn't name the sender, so there we guess."""
    if sys.platform == "darwin":
        return signal.sigwait(_AWAITED), _is_in_foreground()
    info = signal.sigwaitinfo(_AWAITED)
    return info.si_signo, info.si_code > 0  # The code is positive only for a signal from the kernel.


def _is_in_foreground() -> bool:
    with suppress(OSError), Path(os.ctermid()).open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
