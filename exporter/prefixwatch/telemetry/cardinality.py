"""Bounds the size of a scrape, whatever names the traffic brings."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from prefixwatch.model.dimensions import METRIC_DIMENSIONS
from prefixwatch.telemetry.definitions import METRICS, Metric
from prefixwatch.telemetry.samples import Sample

T = TypeVar("T")
LabelValues = tuple[str, ...]

OVERFLOW = "__other__"
MAX_VALUES_PER_LABEL = 100
MAX_COMBINATIONS = 400
# For each metric, values of its own labels that we don't know, such as a new reason from the API.
MAX_UNKNOWN_VALUES = 15
# The first combinations export every known counter at zero, so that a plain `increase()` sees each first event.
# Later ones do so only for the core metrics.
ZEROED_COMBINATIONS = 10

# Samples that the other metrics may take: with every dimension, and then with the integration alone. The budgets are
# apart, so that nothing crowds out the causes, which alerts name.
_BUDGETS = {"causes": (1_800, 500), "counters": (1_200, 400), "histograms": (550, 330)}

_WIDTH = len(METRIC_DIMENSIONS)
_NO_DIMENSIONS = (OVERFLOW,) * _WIDTH


class LabelCap:
    def __init__(self) -> None:
        self._values: list[set[str]] = [set() for _ in METRIC_DIMENSIONS]
        self._combinations: set[LabelValues] = set()
        self._unknown: dict[str, set[LabelValues]] = {name: set() for name in METRICS}
        self._exported: set[tuple[str, LabelValues]] = set()
        self._room = {name: list(budget) for name, budget in _BUDGETS.items()}
        self._started = False

    def apply(self, samples: Iterable[Sample]) -> Iterator[tuple[Metric, LabelValues, Sample | None]]:
        """Each sample with its capped labels, and with no sample, each label set that is to start at zero."""
        if not self._started:
            self._started = True
            yield from self._zeros([metric for metric in METRICS.values() if not metric.per_series], ())
        for sample in samples:
            metric, labels = METRICS[sample.metric], sample.labels
            if (metric.name, labels) not in self._exported:
                width = _WIDTH if metric.per_series else 0
                dimensions, own = labels[:width], self._own_labels(metric, labels[width:])
                if dimensions and (dimensions := self._combination(dimensions)) not in self._combinations:
                    yield from self._begin(dimensions)
                labels = self._within_budget(metric, dimensions, own)
            yield metric, labels, sample

    def _own_labels(self, metric: Metric, own: LabelValues) -> LabelValues:
        if own in metric.known_values or _admit(self._unknown[metric.name], own, MAX_UNKNOWN_VALUES):
            return own
        return (OVERFLOW,) * len(own)

    def _combination(self, dimensions: LabelValues) -> LabelValues:
        capped = tuple(
            value if _admit(seen, value, MAX_VALUES_PER_LABEL) else OVERFLOW
            for seen, value in zip(self._values, dimensions, strict=True)
        )
        return capped if capped in self._combinations or len(self._combinations) < MAX_COMBINATIONS else _NO_DIMENSIONS

    def _begin(self, dimensions: LabelValues) -> Iterator[tuple[Metric, LabelValues, None]]:
        self._combinations.add(dimensions)
        counters = [metric for metric in METRICS.values() if metric.per_series and not metric.buckets]
        is_early = len(self._combinations) <= ZEROED_COMBINATIONS
        return self._zeros([metric for metric in counters if is_early or metric.core], dimensions)

    def _zeros(self, metrics: list[Metric], dimensions: LabelValues) -> Iterator[tuple[Metric, LabelValues, None]]:
        for metric in metrics:
            for own in metric.known_values:
                yield metric, self._within_budget(metric, dimensions, own), None

    def _within_budget(self, metric: Metric, dimensions: LabelValues, own: LabelValues) -> LabelValues:
        """The most detailed labels that are exported already, or that there is room for."""
        if metric.core or not metric.per_series:
            self._exported.add((metric.name, dimensions + own))
            return dimensions + own
        room = self._room["histograms" if metric.buckets else "causes" if "cause" in metric.labels else "counters"]
        size = len(metric.buckets) + 3 if metric.buckets else 1  # With +Inf, the sum and the count.
        integration_alone = tuple(
            value if name == "integration" else OVERFLOW
            for name, value in zip(METRIC_DIMENSIONS, dimensions, strict=True)
        )
        for level, labels in enumerate((dimensions + own, integration_alone + own)):
            if (metric.name, labels) in self._exported:
                return labels
            if room[level] >= size:
                room[level] -= size
                self._exported.add((metric.name, labels))
                return labels
        return _NO_DIMENSIONS + own


def _admit(seen: set[T], value: T, limit: int) -> bool:
    if len(seen) < limit:
        seen.add(value)
    return value in seen
