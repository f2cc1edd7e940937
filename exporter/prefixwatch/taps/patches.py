"""Replaces a library's methods, and puts them back."""

from collections.abc import Callable
from functools import wraps
from typing import Any

_installed: dict[tuple[type, str], tuple[Any, Any]] = {}


def patch(owner: type, name: str, wrap: Callable[[Any], Any]) -> None:
    """Does nothing the second time."""
    if (owner, name) not in _installed:
        original = getattr(owner, name)
        wrapper = wraps(original)(wrap(original))
        setattr(owner, name, wrapper)
        _installed[owner, name] = original, wrapper


def unpatch(owner: type, name: str) -> None:
    """If another library has wrapped ours since, ours stays. It does nothing without a session."""
    if (entry := _installed.get((owner, name))) and vars(owner).get(name) is entry[1]:
        setattr(owner, name, entry[0])
        del _installed[owner, name]
