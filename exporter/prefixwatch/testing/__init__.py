"""A local stand-in for the Messages API, and a pytest fixture that fails a test whose agent edits its history.

pytest loads this package in every run, so nothing is imported until it is asked for.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prefixwatch.testing.guard import PrefixGuard
    from prefixwatch.testing.script import Reply, ToolCall
    from prefixwatch.testing.server import serve
    from prefixwatch.testing.standin import StandIn

__all__ = ["PrefixGuard", "Reply", "StandIn", "ToolCall", "serve"]

_MODULES = {"PrefixGuard": "guard", "Reply": "script", "ToolCall": "script", "serve": "server", "StandIn": "standin"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
