"""Instruments a program with no change to its code, for `prefixwatch run` and `opentelemetry-instrument`."""

from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook

import prefixwatch
from prefixwatch.taps.hand_offs import follow_threads
from prefixwatch.taps.table import TAPS, Tap

_is_pending = _has_instrumented = False


def instrument_when_needed() -> None:
    """Waits for a library to be imported, so that other Python processes pay nothing and import order is untouched."""
    global _is_pending
    _is_pending = True
    for tap in TAPS:
        register_post_import_hook(partial(_instrument, tap), tap.module)
    follow_threads()


def cancel() -> None:
    """The program has called `instrument()` or `uninstrument()` itself, and a later import must not undo that."""
    global _is_pending
    _is_pending = False


def _instrument(tap: Tap, module: ModuleType) -> None:
    global _has_instrumented
    if _is_pending:
        prefixwatch.instrument()
        _has_instrumented = True
    elif _has_instrumented:
        with suppress(ImportError):  # instrument() has logged it.
            from prefixwatch.taps.attach import install

            install(tap, module)  # instrument() may have run while this library was half imported.


class Instrumentor:
    """The `opentelemetry_instrumentor` entry point."""

    def instrument(self, **_: Any) -> None:
        instrument_when_needed()

    def uninstrument(self, **_: Any) -> None:
        prefixwatch.uninstrument()
