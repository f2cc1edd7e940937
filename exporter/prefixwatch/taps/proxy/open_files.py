"""Raises the limit on open files, and stops short of it. At the limit, the event loop drops clients with no word."""

import errno
import os
import socket
import sys
from contextlib import suppress

from aiohttp import AddrInfoType

# For the store, for /metrics and /healthz, and for clients that are to be told why they are turned away.
_RESERVED = 96
# macOS reports no hard limit, and then refuses a soft one that is above the kernel's own.
_LIMITS_TO_TRY = (2**20, 2**16, 10_240)


def raise_limit() -> int:
    """Returns the limit that holds from now on."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return sys.maxsize
    for wanted in _LIMITS_TO_TRY:
        limit = max(soft, wanted if hard == resource.RLIM_INFINITY else min(wanted, hard))
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
            return limit
    return soft


def max_clients(limit: int) -> int:
    """Or a burst of clients would take every file, and leave none with which to reach the upstream."""
    return limit // 2


def upstream_socket(limit: int, address: AddrInfoType) -> socket.socket:
    made = socket.socket(*address[:3])
    if made.fileno() >= limit - _RESERVED:  # The system gives out the lowest number that is free.
        made.close()
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
    return made


def is_exhausted(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE)
