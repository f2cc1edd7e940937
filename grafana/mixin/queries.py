"""Counts for panels, under the dashboard's time range and filters."""

from mixin.promql import Window, counted
from prefixwatch.model.dimensions import METRIC_DIMENSIONS
from prefixwatch.telemetry.definitions import METRICS

_FILTERS = [f'{label}=~"${label}"' for label in METRIC_DIMENSIONS]
_RANGE = Window("$__range", "$__range_s", step="$__interval")
# Each point counts the time since the one before, so that a chart adds up to its total.
_POINT = Window("$__interval", "$__interval_ms / 1000")


def in_range(name: str, *matchers: str, by: str = "") -> str:
    return _total(name, _RANGE, matchers, by)


def per_minute(name: str, *matchers: str, by: str = "") -> str:
    return f"({_total(name, _POINT, matchers, by)} * 60000 / $__interval_ms)"


def _total(name: str, window: Window, matchers: tuple[str, ...], by: str) -> str:
    return counted(name, window, *(_FILTERS if METRICS[name].per_series else ()), *matchers, by=by)
