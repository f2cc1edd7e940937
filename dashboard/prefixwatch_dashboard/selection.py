"""The filters. They live in the URL, so that any view can be shared."""

import time

import streamlit as st
from msgspec.structs import replace

from prefixwatch.errors import SettingsError
from prefixwatch.insights.times import parse_time
from prefixwatch.insights.words import moment
from prefixwatch.model.dimensions import Series
from prefixwatch.settings import DAY
from prefixwatch.store.queries import Filter, Queries
from prefixwatch_dashboard.markup import show, tag

_RANGES = {"1h": "Last hour", "6h": "Last 6 hours", "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days"}
_ALL = "all"
_CUSTOM = "custom"
_GRAFANA_ALL = ("$__all", "All", ".*")
_MAX_OPTIONS = 2_000


def carried() -> dict[str, list[str]]:
    """The parameters that every link passes on."""
    return {name: values for name in ("from", "to", *Series._fields) if (values := st.query_params.get_all(name))}


def from_url(queries: Queries) -> Filter:
    parameters = st.query_params
    for name in Series._fields:
        if values := parameters.get_all(f"var-{name}"):
            del parameters[f"var-{name}"]
            _set(name, [value for value in values if value not in _GRAFANA_ALL])
    where = Filter(**{name: tuple(parameters.get_all(name)) for name in Series._fields})  # type: ignore[arg-type]
    since, until = parameters.get("from") or _default_range(queries), parameters.get("to", "now")
    try:
        where = replace(where, since=None if since == _ALL else parse_time(since.removeprefix("now-")))
        return replace(where, until=None if until == "now" else parse_time(until.removeprefix("now-")))
    except SettingsError as error:
        show(tag("div.banner.amber", f"The link's time range was ignored: {error}"))
        return where


def draw(queries: Queries, where: Filter) -> None:
    since = st.query_params.get("from") or _default_range(queries)
    labels = _RANGES | {_ALL: "All time"}
    if "to" in st.query_params or since not in labels:
        start = moment(where.since).removesuffix(" UTC") if where.since else "The start"
        since, labels[_CUSTOM] = _CUSTOM, f"{start} to {moment(where.until) if where.until else 'now'}"
    st.session_state["range"] = since
    st.selectbox("Time range", labels, format_func=labels.__getitem__, key="range", on_change=_choose_range)

    seen = queries.series(Filter(since=where.since, until=where.until))
    for name in Series._fields:
        chosen = st.session_state[name] = list(dict.fromkeys(getattr(where, name)))
        values = sorted({getattr(series, name) for series in seen} - {""})
        st.multiselect(
            name.capitalize(),
            list(dict.fromkeys([*values[:_MAX_OPTIONS], *chosen])),
            key=name,
            placeholder="All",
            accept_new_options=len(values) > _MAX_OPTIONS,
            on_change=lambda name=name: _set(name, st.session_state[name]),
        )


def _default_range(queries: Queries) -> str:
    """A week, unless that would hide everything, as it does for an old capture that was imported."""
    span = queries.span()
    return _ALL if span and span[1] < time.time() - 7 * DAY else "7d"


def _choose_range() -> None:
    if st.session_state["range"] != _CUSTOM:
        _set("to", [])
        _set("from", [st.session_state["range"]])


def _set(name: str, values: list[str]) -> None:
    if values:
        st.query_params[name] = values
    else:
        st.query_params.pop(name, None)
