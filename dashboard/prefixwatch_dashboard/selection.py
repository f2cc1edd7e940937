"""The filters in the sidebar."""

import time
from datetime import UTC, datetime

import streamlit as st
from msgspec.structs import replace

from prefixwatch.errors import SettingsError
from prefixwatch.insights.times import filter_of, parse_time
from prefixwatch.model.dimensions import DIMENSIONS
from prefixwatch.settings import DAY
from prefixwatch.store.queries import Filter, Queries
from prefixwatch_dashboard import url

_ALL = "all"
_CUSTOM = "custom"
_RANGES = {
    "15m": "Last 15 minutes",
    "1h": "Last hour",
    "6h": "Last 6 hours",
    "24h": "Last 24 hours",
    "7d": "Last 7 days",
    "30d": "Last 30 days",
    _ALL: "All time",
    _CUSTOM: "Custom range",
}
_REFRESH_SECONDS = {"5s": 5, "15s": 15, "1m": 60, "off": None}
_MAX_OPTIONS = 2_000


def from_url(queries: Queries) -> tuple[Filter, str]:
    """The filter, and a complaint if the URL's range can't be used."""
    labels = filter_of(None, None, {name: url.values(name) for name in DIMENSIONS})
    default = _default_range(queries)
    try:
        since, until = _time(url.value("from") or default), _time(url.value("to"))
        if until is not None and not url.value("from"):
            since = None
        if url.value("from") == "now" or (since is not None and since >= (time.time() if until is None else until)):
            raise SettingsError("It must begin in the past, and before it ends.")
    except SettingsError as error:
        return replace(labels, since=_time(default)), f"The time range was ignored. {error}"
    return replace(labels, since=since, until=until), ""


def refresh_seconds() -> int | None:
    return _REFRESH_SECONDS[_refresh()]


def zoom(since: float, until: float) -> None:
    url.update(**{"from": _written(since), "to": _written(until)})


def draw(queries: Queries, where: Filter) -> None:
    _range(queries, where)
    seen = queries.series(Filter(since=where.since, until=where.until))
    for name in DIMENSIONS:
        chosen = list(getattr(where, name))
        options = sorted({getattr(series, name) for series in seen} - {""})
        follow_url(name, chosen)
        st.multiselect(
            name.capitalize(),
            list(dict.fromkeys([*options[:_MAX_OPTIONS], *chosen])),
            key=name,
            placeholder="All",
            accept_new_options=len(options) > _MAX_OPTIONS,
            on_change=_write,
            args=(name,),
        )
    follow_url("refresh", _refresh())
    st.selectbox(
        "Refresh",
        _REFRESH_SECONDS,
        format_func=lambda key: "Off" if key == "off" else f"Every {key}",
        key="refresh",
        on_change=_write,
        args=("refresh",),
    )


def follow_url(key: str, value: object) -> None:
    """Sets a widget only if it differs, since setting it would undo what the reader is typing."""
    if st.session_state.get(key) != value:
        st.session_state[key] = value


def _range(queries: Queries, where: Filter) -> None:
    since, until = url.value("from").removeprefix("now-"), url.value("to")
    preset = since or _default_range(queries)
    is_custom = preset not in _RANGES or until not in ("", "now")

    def choose() -> None:
        if (chosen := st.session_state["range"]) != _CUSTOM:
            url.update(**{"from": chosen, "to": None})
        else:
            first, _ = queries.span() or (time.time() - DAY, 0)
            url.update(**{"from": _written(where.since or first), "to": "now"})

    follow_url("range", _CUSTOM if is_custom else preset)
    st.selectbox("Time range", _RANGES, format_func=_RANGES.__getitem__, key="range", on_change=choose)
    if is_custom:
        for key, text, bound in (("from", since or _ALL, where.since), ("to", until or "now", where.until)):
            # Grafana gives milliseconds, which nobody can read.
            follow_url(key, _written(bound) if text.isdecimal() and bound is not None else text)
            st.text_input(
                f"{key.capitalize()} (UTC)",
                key=key,
                placeholder="2027-01-31 09:00, or 2h",
                on_change=_write,
                args=(key,),
            )


def _refresh() -> str:
    return url.choice("refresh", list(_REFRESH_SECONDS), "15s")


def _time(text: str) -> float | None:
    return None if text in ("", "now", _ALL) else parse_time(text.removeprefix("now-"))


def _written(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M")


def _default_range(queries: Queries) -> str:
    """A week, unless that would hide everything, as it does for an old capture that was imported."""
    span = queries.span()
    return _ALL if span and span[1] < time.time() - 7 * DAY else "7d"


def _write(key: str) -> None:
    url.update(**{key: st.session_state[key]})
