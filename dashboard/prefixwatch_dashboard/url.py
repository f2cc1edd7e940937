"""The URL holds all of a view's state, so that any view can be shared and Back always undoes one step."""

from collections.abc import Sequence
from typing import TypeVar
from urllib.parse import urlencode

import streamlit as st

from prefixwatch.model.dimensions import DIMENSIONS
from prefixwatch.telemetry.cardinality import OVERFLOW

Choice = TypeVar("Choice", bound=str)
Value = str | int | Sequence[str] | None

_CARRIED = ("from", "to", *DIMENSIONS, "by", "sort", "refresh")
# The store has the real names of those that metrics call `__other__`.
_GRAFANA_ALL = ("$__all", "All", ".*", OVERFLOW)


def parameters() -> dict[str, list[str]]:
    """Grafana's `var-model` is read as `model`. Rewriting the URL would add an entry to the browser's history."""
    found = {name: st.query_params.get_all(name) for name in st.query_params}
    for name in DIMENSIONS:
        if chosen := found.pop(f"var-{name}", None):
            found[name] = [each for each in chosen if each not in _GRAFANA_ALL]
    return found


def values(name: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(parameters().get(name, ())))


def value(name: str) -> str:
    return st.query_params.get(name, "")


def choice(name: str, options: Sequence[Choice], default: Choice) -> Choice:
    return next((option for option in options if option == value(name)), default)


def number(name: str) -> int | None:
    text = value(name)
    return int(text) if text.isdecimal() and len(text) < 10 else None


def to(page: str, **more: Value) -> str:
    """The address of another page, under the present filters."""
    carried = {name: chosen for name, chosen in parameters().items() if name in _CARRIED}
    return f"./{page}?{_query(carried, more)}".removesuffix("?")


def changed(**changes: Value) -> str:
    """The address of this page with other parameters. None removes one."""
    return f"?{_query(parameters(), changes)}"


def update(**changes: Value) -> None:
    st.query_params.from_dict(_merged(parameters(), changes))


def _query(present: dict[str, list[str]], changes: dict[str, Value]) -> str:
    return urlencode(_merged(present, changes), doseq=True)


def _merged(present: dict[str, list[str]], changes: dict[str, Value]) -> dict[str, list[str]]:
    # Any change makes another list, in which the old offset would hide the first rows.
    merged = {name: chosen for name, chosen in present.items() if name != "start"}
    for name, new in changes.items():
        merged[name] = [] if new is None or new == "" else [str(new)] if isinstance(new, str | int) else list(new)
    return {name: chosen for name, chosen in merged.items() if chosen}
