"""The processes below `prefixwatch run` tell it what they saw, by appending lines to a file.

They can't use their own stderr, since an agent may send that to the model. A line is `PID KIND DETAIL`.
`startup/sitecustomize.py` writes its own lines, since it also runs where prefixwatch isn't installed.
"""

import os
from contextlib import suppress
from functools import cache
from typing import Literal

VARIABLE = "PREFIXWATCH_RUN_NOTES"

Kind = Literal["not_installed", "attached", "agent_sdk", "request"]


@cache
def note(kind: Kind) -> None:
    """Does nothing outside `run`, or once `run` has seen a request and removed the file."""
    with suppress(KeyError, OSError), os.fdopen(os.open(os.environ[VARIABLE], os.O_WRONLY | os.O_APPEND), "wb") as file:
        file.write(f"{os.getpid()} {kind} \n".encode())


def note_request() -> None:
    note("request")
