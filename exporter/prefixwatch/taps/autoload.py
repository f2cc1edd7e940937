"""Instruments a program with no change to its code, for `prefixwatch run` and `opentelemetry-instrument`."""

import sys
from typing import Any

from wrapt import register_post_import_hook

import prefixwatch


def instrument_when_needed() -> None:
    """Waits for an SDK to be imported, so that other Python processes pay nothing and import order is untouched."""
    for module in ("anthropic", "botocore.client"):
        register_post_import_hook(_instrument, module)


def _instrument(_module: object = None) -> None:
    taps = sys.modules.get("prefixwatch.taps.in_process")
    if not getattr(taps, "session", None):
        prefixwatch.instrument()


class Instrumentor:
    """The `opentelemetry_instrumentor` entry point."""

    def instrument(self, **_: Any) -> None:
        instrument_when_needed()

    def uninstrument(self, **_: Any) -> None:
        prefixwatch.uninstrument()
