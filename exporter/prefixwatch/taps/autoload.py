"""Instruments a program with no change to its code, for `prefixwatch run` and `opentelemetry-instrument`."""

from typing import Any

from wrapt import register_post_import_hook

import prefixwatch
from prefixwatch.taps.table import TAPS

_is_pending = False


def instrument_when_needed() -> None:
    """Waits for a library to be imported, so that other Python processes pay nothing and import order is untouched."""
    global _is_pending
    _is_pending = True
    for tap in TAPS:
        register_post_import_hook(_instrument, tap.module)


def cancel() -> None:
    """The program has called `instrument()` or `uninstrument()` itself, and a later import must not undo that."""
    global _is_pending
    _is_pending = False


def _instrument(_module: object) -> None:
    if _is_pending:
        cancel()
        from prefixwatch.taps import in_process

        if in_process.session is None:
            prefixwatch.instrument()


class Instrumentor:
    """The `opentelemetry_instrumentor` entry point."""

    def instrument(self, **_: Any) -> None:
        instrument_when_needed()

    def uninstrument(self, **_: Any) -> None:
        prefixwatch.uninstrument()
