"""Runs the command as a child, for a `run` that has work to do beside it or after it."""

import sys
from collections.abc import Callable

from prefixwatch.taps.run.command import Command

__all__ = ["exit_like", "start", "take_signals_back"]

if sys.platform == "win32":
    exit_like = sys.exit

    def start(command: Command) -> Callable[[], int]:
        return command.start_on_console().wait

    def take_signals_back() -> None:
        pass

else:
    from prefixwatch.taps.run.supervisor import Child, exit_like, take_signals_back

    def start(command: Command) -> Callable[[], int]:
        """Returns a function that waits for the exit code, which is negative for a signal."""
        return Child(command).wait
