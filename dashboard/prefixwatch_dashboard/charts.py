"""Charts over time, in UTC. Dragging across one zooms the whole page."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import altair as alt
import pandas as pd
import streamlit as st
from altair.utils.schemapi import disable_debug_mode

from prefixwatch.model.tally import HOUR, MINUTE
from prefixwatch.settings import DAY
from prefixwatch.text import count_of
from prefixwatch_dashboard import selection, url
from prefixwatch_dashboard.markup import name, show, tag

# Okabe and Ito's colours, which stay apart for colour-blind readers, in an order that reads on light and dark.
_PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8a6fdf", "#8d6e4b")
MAX_LINES = len(_PALETTE)
OUTCOME_COLOURS = {"rejected": "#d64545", "dropped": "#e68a2e", "allowed": "#d9bd3a", "predicted": "#8a6fdf"}

_STEPS = (MINUTE, 5 * MINUTE, 10 * MINUTE, 30 * MINUTE, HOUR, 2 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 7 * DAY, 28 * DAY)
_MAX_PERIODS = 62
_HEIGHT = 230
_MARKER_COLOUR = "#8c8c8c"
# A release's name is drawn if this share of the chart's width is free for it.
_LABEL_ROOM = 0.09
_ZOOM = "zoom"

# Altair otherwise validates each part of a chart as it is made, as well as the whole, which takes twice as long.
disable_debug_mode()


class TimeAxis(NamedTuple):
    since: int
    until: int
    step: int
    """The length of a period. One at either end may be shorter, and one from before minutes were kept is an hour."""
    releases: pd.DataFrame
    """The deploys and rollbacks in the range: start, integration, release and change."""

    @property
    def length(self) -> int:
        return self.until - self.since

    @property
    def step_words(self) -> str:
        size, unit = next(each for each in ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")) if self.step >= each[0])
        return count_of(self.step // size, unit).removeprefix("1 ")


def step_for(length: int) -> int:
    fitting = (step for step in _STEPS if length / step <= _MAX_PERIODS)
    return next(fitting, length // _MAX_PERIODS // DAY * DAY)


def colours_for(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(names, _PALETTE, strict=False))


def _legend(frame: pd.DataFrame, colours: Mapping[str, str], axis: TimeAxis) -> None:
    """Drawn here and not by Vega, whose legend doesn't wrap."""
    drawn = set(frame["name"])
    keys = [tag("span", tag("i", style=f"background:{colours[text]}"), name(text)) for text in colours if text in drawn]
    show(tag("div.legend", *keys, "" if axis.releases.empty else tag("span.muted", "▼ a deploy or rollback")))


def corners(rates: pd.DataFrame) -> pd.DataFrame:
    """The points of each line: flat across each period, and broken where there was nothing to divide by.

    A slope, or a zero in a gap, would show a rate that nobody measured.
    """
    rates = rates.sort_values(["name", "start"], ignore_index=True)
    before_a_gap = rates[rates["end"] != rates.groupby("name")["start"].shift(-1)]
    points = pd.concat(
        [
            rates.assign(time=rates["start"]),
            rates.assign(time=rates["end"]),
            before_a_gap.assign(time=before_a_gap["end"], rate=float("nan")),
        ]
    )
    return points.sort_index(kind="stable", ignore_index=True)[["name", "time", "rate"]]


def lone_periods(rates: pd.DataFrame) -> pd.DataFrame:
    """Those with a gap on both sides. They get a dot, since their line is too short to notice."""
    rates = rates.sort_values(["name", "start"])
    by_name = rates.groupby("name")
    return rates[(rates["start"] != by_name["end"].shift(1)) & (rates["end"] != by_name["start"].shift(-1))]


def rate_lines(title: str, counts: pd.DataFrame, axis: TimeAxis, colours: Mapping[str, str]) -> None:
    """`counts` has start, end, name, part and whole."""
    rates = counts[counts["whole"] > 0].groupby(["name", "start", "end"], as_index=False)[["part", "whole"]].sum()
    rates["rate"] = rates["part"] / rates["whole"]
    rates["requests"] = [f"{part:,} of {whole:,}" for part, whole in zip(rates["part"], rates["whole"], strict=True)]
    highest = float(max(rates["rate"], default=0))
    y = alt.Y(
        "rate:Q",
        title=None,
        axis={"format": ".2~%" if 0 < highest <= 0.05 else ".0%", "tickCount": 4},
        scale={"domain": [0, highest or 1], "nice": True},
    )
    points = corners(rates).assign(time=lambda frame: frame["time"] * 1000.0).reset_index(names="order")
    lines = alt.Chart(points).mark_line(invalid="break-paths-show-domains", strokeWidth=2, aria=False)
    lines = lines.encode(x=_time_axis("time", axis), y=y, color=_colour(colours), order=alt.Order("order:Q"))
    # The lines are too thin to point at, so each period has a wider mark for its tooltip.
    targets = alt.Chart(_for_vega(rates)).mark_rule(strokeWidth=12, opacity=0.001)
    tooltip = _tooltip("name", "period", "requests", rate=".1%")
    targets = targets.encode(x=_time_axis("start", axis), x2=alt.X2("end"), y=y, tooltip=tooltip)
    lone = _for_vega(lone_periods(rates)).assign(middle=lambda frame: (frame["start"] + frame["end"]) / 2)
    dots = alt.Chart(lone).mark_circle(size=45, opacity=1, aria=False)
    dots = dots.encode(x=_time_axis("middle", axis), y=y, color=_colour(colours), tooltip=tooltip)
    _draw(title, axis, targets, lines, dots)
    _legend(rates, colours, axis)


def stacked_bars(title: str, counts: pd.DataFrame, axis: TimeAxis, colours: Mapping[str, str]) -> None:
    """`counts` has start, end, and a column for each of `colours`."""
    sums = counts.groupby(["start", "end"], as_index=False)[list(colours)].sum()
    frame = sums.melt(["start", "end"], var_name="name", value_name="count").query("count > 0")
    if frame.empty:
        return
    high = frame.groupby("start")["count"].cumsum()
    frame = _for_vega(frame.assign(high=high, low=high - frame["count"]))
    frame["end"] -= (frame["end"] - frame["start"]) * 0.15
    bars = alt.Chart(frame).mark_rect()
    bars = bars.encode(
        x=_time_axis("start", axis),
        x2=alt.X2("end"),
        y=_count_axis("low"),
        y2=alt.Y2("high"),
        color=_colour(colours),
        tooltip=_tooltip("name", "period", count=","),
    )
    _draw(title, axis, bars)
    _legend(frame, colours, axis)


def turn_bars(title: str, turns: Mapping[int, int]) -> None:
    frame = pd.Series(turns, name="conversations").reindex(sorted({*turns, *range(1, 9)}), fill_value=0)
    bars = alt.Chart(frame.rename_axis("turn").reset_index()).mark_bar(color=_PALETTE[0])
    bars = bars.encode(
        x=alt.X("turn:O", title="Turn", axis={"labelAngle": 0, "labelOverlap": True, "titlePadding": 4}),
        y=_count_axis("conversations"),
        tooltip=_tooltip("turn", conversations=","),
    )
    st.altair_chart(bars, width="stretch", height=_HEIGHT, alt=title)


def _for_vega(frame: pd.DataFrame) -> pd.DataFrame:
    """Each period in words, and its ends in milliseconds."""
    words = _clock(frame["start"]) + " to " + _clock(frame["end"]) + " UTC"
    return frame.assign(period=words, start=frame["start"] * 1000.0, end=frame["end"] * 1000.0)


def _clock(times: "pd.Series[Any]") -> "pd.Series[str]":
    return pd.to_datetime(times, unit="s").dt.strftime("%b %d %H:%M")


def _markers(axis: TimeAxis) -> list[alt.Chart]:
    if axis.releases.empty:
        return []
    frame = axis.releases.sort_values("start")
    room = frame["start"].shift(-1, fill_value=axis.until + axis.length) - frame["start"]
    frame = frame.assign(
        label=(frame["change"].map({"deploy": "", "rollback": "↩ "}) + frame["release"]).where(
            room > _LABEL_ROOM * axis.length, ""
        ),
        since=_clock(frame["start"]) + " UTC",
        start=frame["start"] * 1000.0,
    )
    base = alt.Chart(frame).encode(
        x=_time_axis("start", axis), tooltip=_tooltip("integration", "change", "release", "since")
    )
    return [
        base.mark_rule(color=_MARKER_COLOUR, strokeDash=[2, 3], opacity=0.6, aria=False),
        base.mark_point(shape="triangle-down", color=_MARKER_COLOUR, filled=True, size=60, y=-8),
        base.mark_text(align="left", dx=6, y=-8, limit=44, color=_MARKER_COLOUR).encode(text=alt.Text("label:N")),
    ]


def _tooltip(*texts: str, **number_formats: str) -> list[alt.Tooltip]:
    numbers = [alt.Tooltip(f"{field}:Q", format=written) for field, written in number_formats.items()]
    return [*(alt.Tooltip(f"{field}:N") for field in texts), *numbers]


def _time_axis(field: str, axis: TimeAxis) -> alt.X:
    return alt.X(
        f"{field}:T",
        title="UTC",
        # Streamlit's expression interpreter makes an invalid date of a plain number here.
        scale={"type": "utc", "domain": {"expr": f"[{axis.since * 1000}, {axis.until * 1000}]"}},
        axis={
            "format": "%b %d" if axis.length > 4 * DAY else "%b %d %H:%M" if axis.length > DAY else "%H:%M",
            "tickCount": min(5, max(1, axis.length // MINUTE)),
            "titlePadding": 4,
        },
    )


def _count_axis(field: str) -> alt.Y:
    return alt.Y(f"{field}:Q", title=None, axis={"format": ",d", "tickMinStep": 1, "tickCount": 4})


def _colour(colours: Mapping[str, str]) -> alt.Color:
    return alt.Color("name:N", scale={"domain": list(colours), "range": list(colours.values())}, legend=None)


def _draw(title: str, axis: TimeAxis, first: alt.Chart, *others: alt.Chart) -> None:
    # Streamlit reports a selection while it is dragged. So one is only drawn, and another is set on release.
    drawn = alt.selection_interval("drawn", encodings=["x"], translate=False, zoom=False)
    released = "[pointerdown, window:mouseup] > window:pointerup"
    chosen = alt.selection_interval(_ZOOM, encodings=["x"], on=released, translate=False, zoom=False)
    # A new range gives the chart a new key, which clears its selection.
    key = f"{title} {url.value('from')} {url.value('to')}"

    def zoom() -> None:
        for ends in st.session_state[key].selection[_ZOOM].values():
            selection.zoom(min(ends) / 1000, max(ends) / 1000 + MINUTE - 1)

    chart = alt.layer(first.add_params(drawn, chosen), *others, *_markers(axis))
    st.altair_chart(chart, width="stretch", height=_HEIGHT, alt=title, key=key, on_select=zoom, selection_mode=_ZOOM)
