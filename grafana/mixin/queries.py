"""Counts and shares for panels, under the dashboard's time range and filters."""

from collections.abc import Callable

from mixin.promql import Window, counted, share
from prefixwatch.model.dimensions import METRIC_DIMENSIONS
from prefixwatch.model.observation import JUDGED
from prefixwatch.telemetry.definitions import METRICS, REQUESTS, UNRECORDED_REQUESTS

_FILTERS = [f'{label}=~"${label}"' for label in METRIC_DIMENSIONS]
_JUDGED = "|".join(JUDGED)
_RANGE = Window("$__range", "$__range_s", step="$__interval")
# Each point counts the time since the one before, so that a chart adds up to its total.
_POINT = Window("$__interval", "$__interval_ms / 1000")


def in_range(name: str, *matchers: str, by: str = "") -> str:
    return _total(name, _RANGE, matchers, by)


def per_minute(name: str, *matchers: str, by: str = "") -> str:
    return f"({_total(name, _POINT, matchers, by)} * 60000 / $__interval_ms)"


def verdict_share(over: Callable[..., str], part: str, whole: str, by: str = "") -> str:
    return share(over(REQUESTS, f'verdict=~"{part}"', by=by), over(REQUESTS, f'verdict=~"{whole}"', by=by))


def coverage(over: Callable[..., str], by: str = "") -> str:
    judged = over(REQUESTS, f'verdict=~"{_JUDGED}"', by=by)
    replaying = over(REQUESTS, f'verdict=~"{_JUDGED}|unknown"', by=by)
    return share(f"({judged} - {over(UNRECORDED_REQUESTS, by=by)})", replaying)


def _total(name: str, window: Window, matchers: tuple[str, ...], by: str) -> str:
    return counted(name, window, *(_FILTERS if METRICS[name].per_series else ()), *matchers, by=by)
