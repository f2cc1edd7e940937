"""Charts, as Vega-Lite specifications."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import streamlit as st

from prefixwatch.insights.words import moment
from prefixwatch.model.tally import HOUR, ratio
from prefixwatch.settings import DAY
from prefixwatch_dashboard.markup import show, tag

# Okabe and Ito's colours, which stay apart for colour-blind readers, in an order that reads on light and dark.
_PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8a6fdf", "#8c8c8c")
MAX_LINES = len(_PALETTE)
OUTCOME_COLOURS = {"rejected": "#d64545", "dropped": "#e68a2e", "allowed": "#d9bd3a", "predicted": "#8a6fdf"}

_STEPS = (HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 7 * DAY, 28 * DAY)
_MAX_PERIODS = 48
_COUNT_AXIS = {"format": ",d", "tickMinStep": 1, "tickCount": 4}


class Periods(NamedTuple):
    starts: range

    @classmethod
    def covering(cls, since: float, until: float) -> "Periods":
        step = next((step for step in _STEPS if (until - since) / step <= _MAX_PERIODS), None)
        step = step or int((until - since) / _MAX_PERIODS) // DAY * DAY
        return cls(range(int(since) // step * step, max(int(until), int(since) + 1), step))

    @property
    def step(self) -> int:
        return self.starts.step

    @property
    def words(self) -> str:
        number, unit = (self.step // DAY, "day") if self.step >= DAY else (self.step // HOUR, "hour")
        return unit if number == 1 else f"{number} {unit}s"


def colours_for(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(names, _PALETTE, strict=False))


def legend(colours: Mapping[str, str]) -> None:
    """Drawn here and not by Vega, whose legend cuts long names short and doesn't wrap."""
    show(tag("div.legend", *(tag("span", tag("i", style=f"background:{c}"), name) for name, c in colours.items())))


def rate_rows(
    periods: Periods, names: Iterable[str], counts: Callable[[int, str], tuple[int, int]]
) -> list[dict[str, Any]]:
    """A period with nothing to divide by gets no rate, which leaves a gap in the line."""
    return [
        _when(start) | {"name": name, "rate": ratio(part, whole), "counts": f"{part:,} of {whole:,}"}
        for name in names
        for start in periods.starts
        for part, whole in (counts(start, name),)
    ]


def rate_lines(
    rows: list[dict[str, Any]], periods: Periods, colours: Mapping[str, str], alt: str, *, dashed: bool = False
) -> None:
    highest = max((row["rate"] or 0 for row in rows), default=0)
    mark = {"type": "line", "point": {"size": 22}, "invalid": "break-paths-show-domains", "strokeWidth": 2}
    encoding = {
        "x": _time_axis(periods),
        "y": {
            "field": "rate",
            "type": "quantitative",
            "title": None,
            "axis": {"format": ".0%" if highest > 0.05 or not highest else ".2~%", "tickCount": 4},
            "scale": {"domain": [0, highest or 1], "nice": True},
        },
        "color": _colour(colours),
        "tooltip": [{"field": "name"}, {"field": "from"}, {"field": "rate", "format": ".1%"}, {"field": "counts"}],
    }
    _draw(rows, {"mark": mark | ({"strokeDash": [5, 3]} if dashed else {}), "encoding": encoding}, alt)


def stacked_bars(counts: Mapping[tuple[int, str], int], periods: Periods, colours: Mapping[str, str], alt: str) -> None:
    rows = [
        _when(start)
        | {"end": (start + periods.step * 0.85) * 1000, "name": name, "count": count}
        | {"low": low, "high": low + count}
        for start in periods.starts
        for position, name in enumerate(colours)
        if (count := counts.get((start, name), 0))
        for low in (sum(counts.get((start, below), 0) for below in list(colours)[:position]),)
    ]
    if not rows:
        show(tag("div.nothing", "None in this range."))
        return
    encoding = {
        "x": _time_axis(periods),
        "x2": {"field": "end"},
        "y": {"field": "low", "type": "quantitative", "title": None, "axis": _COUNT_AXIS},
        "y2": {"field": "high"},
        "color": _colour(colours),
        "tooltip": [{"field": "name"}, {"field": "from"}, {"field": "count", "format": ","}],
    }
    _draw(rows, {"mark": "rect", "encoding": encoding}, alt)
    legend(colours)


def turn_bars(turns: Mapping[int, int]) -> None:
    encoding = {
        "x": {"field": "turn", "type": "ordinal", "axis": {"labelAngle": 0, "labelOverlap": True}},
        "y": {"field": "conversations", "type": "quantitative", "title": None, "axis": _COUNT_AXIS},
        "tooltip": [{"field": "turn"}, {"field": "conversations", "format": ","}],
    }
    rows = [{"turn": turn, "conversations": turns.get(turn, 0)} for turn in sorted({*turns, *range(1, 9)})]
    _draw(
        rows,
        {"mark": {"type": "bar", "color": _PALETTE[0]}, "encoding": encoding},
        "Conversations by turn of first break",
    )


def _when(start: int) -> dict[str, Any]:
    return {"time": start * 1000, "from": moment(start)}


def _time_axis(periods: Periods) -> dict[str, Any]:
    start, end = periods.starts.start, periods.starts[-1] + periods.step
    return {
        "field": "time",
        "type": "temporal",
        "title": None,
        # Streamlit's expression interpreter makes an invalid date of a plain number here.
        "scale": {"type": "utc", "domain": {"expr": f"[{start * 1000}, {end * 1000}]"}},
        "axis": {"format": "%b %d" if end - start > 3 * DAY else "%a %H:%M", "tickCount": 5},
    }


def _colour(colours: Mapping[str, str]) -> dict[str, Any]:
    return {"field": "name", "scale": {"domain": list(colours), "range": list(colours.values())}, "legend": None}


def _draw(rows: Sequence[dict[str, Any]], spec: dict[str, Any], alt: str) -> None:
    st.vega_lite_chart(rows, spec, width="stretch", height=220, alt=alt)
