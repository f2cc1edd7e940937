"""Pieces of PromQL, above all the count of a counter's events in a window.

`increase()` misses whatever a series counted before its first sample, and any restart after which the counter is no
lower than before. Short-lived pods and rare events have little else. So `counted` takes the largest of three counts,
each of which can miss events that another sees. The exporter's start time tells one run of a process from the next.
"""

from typing import NamedTuple

from prefixwatch.telemetry.definitions import METRICS, START_TIME

# Prometheus's lookback. A process that is first seen within this time of its start is new, and not back from a gap.
_LOOKBACK_SECONDS = 300


class Window(NamedTuple):
    duration: str
    seconds: str
    step: str = ""
    """How finely runs of one instance are told apart. A chart's window is one step long, so it has none."""

    @classmethod
    def of(cls, duration: str, step: str) -> "Window":
        return cls(duration, str(int(duration[:-1]) * {"m": 60, "h": 3600}[duration[-1]]), step)


def select(metric: str, *matchers: str) -> str:
    return f"{metric}{{{', '.join(matchers)}}}" if matchers else metric


def total(expression: str, by: str = "") -> str:
    return f"sum by ({by}) ({expression})" if by else f"sum({expression})"


def share(part: str, whole: str) -> str:
    """With no traffic there is no point, so a chart shows a gap and never a zero."""
    return f"{part}\n/\n({whole} > 0)"


def counted(metric: str, window: Window, *matchers: str, by: str = "") -> str:
    """The events in the window, for each value of the labels in `by`. A histogram is counted by bucket."""
    definition = METRICS[metric]
    series = select(f"{metric}_bucket" if definition.buckets else metric, *matchers)
    # Without the metric's own labels, what is left names the process, whatever labels the scraper adds.
    own = (*definition.label_names, *(["le"] if definition.buckets else []))
    count = _larger(_from_start_to_end(series, own, window), _across_resets(series, window))
    if window.step:
        # Adding up each process's series first makes the subquery five times cheaper.
        in_process = f"sum without ({', '.join(label for label in own if label not in by.split(', '))})"
        count = _larger(f"{in_process} ({count})", _run_by_run(series, own, window, in_process))
    return total(count, by)


def _from_start_to_end(series: str, own: tuple[str, ...], window: Window) -> str:
    """The last value less a baseline. Exact unless the process restarted inside the window."""
    span, process = window.duration, _ignoring(*own)
    last, first_start = f"last_over_time({series}[{span}])", f"min_over_time({START_TIME}[{span}])"
    process_is_new = (
        f"({first_start} > time() - {window.seconds} - {_LOOKBACK_SECONDS}"
        f" unless {first_start} == last_over_time({START_TIME}[{_LOOKBACK_SECONDS}s] offset {span}))"
    )
    seen_before = f"{START_TIME} offset {span}"
    # One sample may be missing merely because remote write hasn't delivered it yet.
    series_came_later = (
        f"count_over_time({series}[{span}]) < {process} group_left ()"
        f" (count_over_time({START_TIME}[{span}]) - 1 and changes({START_TIME}[{span}]) == 0 unless {seen_before})"
    )
    # If the window begins in a gap, an old series counts from its first sample, and a new one from zero.
    after_gap = f"min_over_time({series}[{span}]) unless {process} {seen_before} unless {series_came_later}"
    baseline = f"(({series} offset {span} or {after_gap})\n    unless {process} {process_is_new})"
    return f"{last} - {baseline} >= 0\n  or {last}"


def _across_resets(series: str, window: Window) -> str:
    """For a counter that fell. It misses restarts that didn't lower it, however finely it is sampled."""
    samples = f"{series}[{window.duration}]"
    # `increase()` extrapolates by about one sample, which mustn't outbid an exact count from `_run_by_run`.
    without_extrapolation = f" * (1 - 1 / count_over_time({samples}))" if window.step else ""
    return f"increase({samples}){without_extrapolation} and resets({samples}) > 0"


def _run_by_run(series: str, own: tuple[str, ...], window: Window, in_process: str) -> str:
    """The sum of each run's last value, less the value at the window's start. It misses the step of each restart."""
    span, step = window.duration, window.step
    start = f"(min_over_time({START_TIME}[{step}]) == max_over_time({START_TIME}[{step}]))"

    def last_of_each_run(values: str, labels: tuple[str, ...]) -> str:
        return f"max_over_time(({values} * {_ignoring(*labels, 'run')} group_left (run) {_run(start)})[{span}:{step}])"

    has_baseline = (
        f"({_run(f'{START_TIME} offset {span}')} or {last_of_each_run(start, ())} > time() - {window.seconds})"
    )
    runs = last_of_each_run(f"{in_process} (last_over_time({series}[{step}]))", own)
    at_start = f"{in_process} ({series} offset {span})"
    return f"sum without (run) ({runs}\n    and {_ignoring(*own)} {has_baseline}\n    or -{at_start}) > 0"


def _run(start_time: str) -> str:
    """1, with the start time as the label `run`."""
    return f'count_values without () ("run", {start_time})'


def _larger(first: str, second: str) -> str:
    return f'max without (second) (\n  {first}\n  or label_replace({second}, "second", "yes", "", "")\n)'


def _ignoring(*labels: str) -> str:
    return f"ignoring ({', '.join(labels)})"
