"""What `--record` does before the traffic, and after a run."""

import errno
import sys
from contextlib import redirect_stdout
from pathlib import Path

import typer

from prefixwatch.cli.console import complain
from prefixwatch.errors import PrefixwatchError, SettingsError
from prefixwatch.runtime.capture_file import open_private
from prefixwatch.wire.capture_line import LINE_START


def prepare_recording(path: Path) -> None:
    """Refuses a file that can't be used. An earlier recording is added to, so that a restart loses nothing."""
    if str(path) == "-":
        raise SettingsError("--record takes a file, since the standard output is the command's.")
    try:
        first, last = _ends_of(path)
        if not LINE_START.startswith(first):
            raise SettingsError(f"--record: {path} holds something other than a recording. Name a new file.")
        with open_private(path) as file:
            if last not in b"\n":  # A full disk cut its last line.
                file.write(b"\n")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise SettingsError(f"--record: {path}: {error.strerror}.") from None
        complain(f"{path} can't be written, and calls go on: {error.strerror}.")
        return
    if first:
        complain(f"adding to the traffic that {path} already holds. To see only new traffic, name a new file.")


def print_diagnosis(path: Path, *, is_proxied: bool) -> None:
    """What `check` prints. It goes to stderr, since the standard output is the command's."""
    from prefixwatch.cli.analyse import check
    from prefixwatch.store.queries import Filter

    if not (path.is_file() and path.stat().st_size):
        hint = " Without --proxy, only a Python that has prefixwatch is observed." if path.is_file() else ""
        complain(f"nothing was recorded in {path}.{'' if is_proxied else hint}")
        return
    try:
        with redirect_stdout(sys.stderr):
            print()
            check([path], where=Filter())
    except typer.Exit:
        pass
    except PrefixwatchError as error:
        complain(error)
    complain(f"recorded in {path}. It holds the conversations' text.")


def _ends_of(path: Path) -> tuple[bytes, bytes]:
    if not (path.is_file() and (size := path.stat().st_size)):
        return b"", b""
    with path.open("rb") as file:
        first = file.read(len(LINE_START))
        file.seek(size - 1)
        return first, file.read(1)
