"""The user's command, and how to start it in the state that it would have had without us."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from prefixwatch.errors import PrefixwatchError


class Command(NamedTuple):
    program: str
    words: Sequence[str]
    environment: Mapping[str, str]

    @classmethod
    def find(cls, words: Sequence[str]) -> "Command":
        program = shutil.which(words[0])
        if program is None:
            raise PrefixwatchError(f"{words[0]}: no such program. A script needs its interpreter: run -- python app.py")
        return cls(program, words, _inherited_environment())

    def with_variables(self, variables: Mapping[str, str]) -> "Command":
        return self._replace(environment={**self.environment, **variables})

    def replace_this_process(self) -> NoReturn:
        """The process id, signals, terminal and exit code are then the command's own. Not for Windows."""
        # Python ignores these two when it starts, and an ignored signal stays ignored across exec.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        with self.starting():
            os.execve(self.program, list(self.words), self.environment)

    def start_on_console(self) -> subprocess.Popen[bytes]:
        """For Windows, which has no exec. Its console sends Ctrl-C and Ctrl-Break to the command itself."""
        with self.starting():
            process = subprocess.Popen(self.words, executable=self.program, env=self.environment, close_fds=False)
        for name in ("SIGINT", "SIGBREAK"):
            if number := getattr(signal, name, None):
                signal.signal(number, signal.SIG_IGN)
        return process

    @contextmanager
    def starting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise PrefixwatchError(f"{self.words[0]}: {error.strerror}.") from None


def _inherited_environment() -> dict[str, str]:
    """In the C locale Python sets LC_CTYPE for itself (PEP 538). Linux still has the value that we were given."""
    environment = dict(os.environ)
    with suppress(OSError):
        given = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        environment.pop("LC_CTYPE", None)
        for name, _, value in (entry.partition("=") for entry in given):
            if name == "LC_CTYPE":
                environment[name] = value
    return environment
