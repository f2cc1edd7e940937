"""Pieces of PromQL for the dashboard and the rules."""

from textwrap import indent
from typing import NamedTuple

from prefixwatch.model.dimensions import METRIC_DIMENSIONS
from prefixwatch.telemetry.definitions import METRICS, START_TIME

# The time that a process may take from its start to its first scrape.
_STARTUP_SECONDS = 300


class Window(NamedTuple):
    duration: str
    seconds: str

    @classmethod
    def of(cls, duration: str) -> "Window":
        return cls(duration, str(int(duration[:-1]) * {"m": 60, "h": 3600}[duration[-1]]))


RANGE = Window("$__range", "$__range_s")
RATE_INTERVAL = Window("$__rate_interval", "$__rate_interval_ms / 1000")


def select(metric: str, *matchers: str) -> str:
    return f"{metric}{{{', '.join(matchers)}}}" if matchers else metric


def filtered(metric: str, *matchers: str) -> str:
    """The series that the dashboard's variables select."""
    definition = METRICS.get(metric)
    labels = ("job", *METRIC_DIMENSIONS) if definition and definition.per_series else ("job",)
    name = f"{metric}_bucket" if definition and definition.buckets else metric
    return select(name, *(f'{label}=~"${label}"' for label in labels), *matchers)


def total(expression: str, by: str = "") -> str:
    return f"sum by ({by}) ({expression})" if by else f"sum({expression})"


def increase(series: str, duration: str, by: str = "") -> str:
    return total(f"increase({series}[{duration}])", by)


def share(part: str, whole: str, least: int = 0) -> str:
    """With no traffic, or under `least`, there is no point, so a chart shows a gap and never a zero."""
    return f"{part}\n/ ({whole} {f'>= {least}' if least else '> 0'})"


def counted(series: str, window: Window, by: str = "") -> str:
    """`increase()`, plus the first sample of each series that began in the window, which `increase()` leaves out.

    A series that is only back from a gap in scraping hasn't begun, so its process must be new, or have been reporting
    when the window opened. The label keeps `or` from dropping either side.
    """
    span = window.duration
    terms = (
        f"increase({series}[{span}])\n"
        "or label_replace(\n"
        f"  min_over_time({series}[{span}])\n"
        f"  unless {series} offset {span}\n"
        "  and on (job, instance) (\n"
        f"    {START_TIME} offset {span}\n"
        f"    or min_over_time({START_TIME}[{span}]) > time() - {window.seconds} - {_STARTUP_SECONDS}),\n"
        '  "sample", "first", "", "")'
    )
    return total(f"\n{indent(terms, '  ')}\n", by)
