"""Who we are running in."""

import os
import socket
import sys
from functools import cache
from pathlib import Path


@cache
def program_name() -> str:
    spec = getattr(sys.modules.get("__main__"), "__spec__", None)
    if spec and spec.name != "__main__":
        return str(spec.name).removesuffix(".__main__")
    script = sys.argv[0] if getattr(sys, "argv", None) else ""
    return "python" if script in ("", "-c", "-m", "-") else Path(script).stem


@cache
def process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=process_name.cache_clear)
