"""Puts the in-process taps in place, and takes them away."""

import sys
import threading
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType

from wrapt import register_post_import_hook

from prefixwatch.logs import guarded
from prefixwatch.runtime.observer import Observer
from prefixwatch.taps import in_process
from prefixwatch.taps.callsite.sources import sources
from prefixwatch.taps.hand_offs import follow_threads
from prefixwatch.taps.table import TAPS, Tap

_lock = threading.RLock()


def attach(make_observer: Callable[[], Observer]) -> None:
    """Each tap is installed once the application has imported its library, so none is imported here."""
    with _lock:
        detach()
        sources.clear()  # The recipes may be new.
        in_process.session = in_process.Session(make_observer())
        for tap in TAPS:
            register_post_import_hook(partial(install, tap), tap.module)
        follow_threads()


def detach() -> None:
    with _lock:
        session, in_process.session = in_process.session, None
        if session:
            for tap in TAPS:
                if module := sys.modules.get(tap.module):
                    tap.uninstall(module)
            session.observer.close()


def install(tap: Tap, module: ModuleType) -> None:
    """Takes no lock, since it runs inside an import, which `attach` on another thread may be waiting for."""
    if in_process.session:
        with guarded():
            tap.install(import_module(module.__name__))  # Waits, if another thread is still importing it.
