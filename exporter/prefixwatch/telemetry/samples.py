"""Turns a batch into metric samples, and caps their label values."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from prefixwatch.analysis.batch import Batch
from prefixwatch.telemetry import definitions as metric
from prefixwatch.telemetry.definitions import FROM_TALLY, METRICS, SERIES_LABELS, Metric

T = TypeVar("T")

OVERFLOW = "__other__"
MAX_VALUES_PER_LABEL = 100
MAX_SERIES = 400
MAX_TRANSFORMATION_KINDS = 20

_MESSAGE_INDEX = re.compile(r"messages\.(\d{1,9})")
_WIDTH = len(SERIES_LABELS)


class Sample(NamedTuple):
    """An addition to a counter, or one observation of a histogram."""

    metric: str
    labels: tuple[str, ...]
    value: float
    trace_id: str = ""


def samples_of(batch: Batch) -> list[Sample]:
    samples = []
    for (_, series), counts in batch.tallies.counts.items():
        for field, number in counts.items():
            if number and (exported := FROM_TALLY.get(field)):
                samples.append(Sample(exported[0], series[:_WIDTH] + exported[1], number))
    for (_, series, kind, reason), number in batch.tallies.entries.items():
        samples.append(Sample(metric.TRANSFORMATIONS, (*series[:_WIDTH], kind, reason), number))

    causes: Counter[tuple[str, ...]] = Counter()
    exemplars = {}
    for observation in batch.observations:
        if found := observation.new_break:
            labels = observation.series[:_WIDTH]
            causes[*labels, found.first_edit.cause] += 1
            exemplars[*labels, found.outcome] = exemplars[*labels, found.first_edit.cause] = found.trace_id
            if index := _MESSAGE_INDEX.match(found.block):
                samples.append(Sample(metric.FIRST_FAILING_MESSAGE, labels, int(index[1])))
            if "broken_conversations" in observation.origin_counts:
                samples.append(Sample(metric.FIRST_BREAK_TURN, labels, found.turn))
    samples += [Sample(metric.BREAKS_BY_CAUSE, labels, number) for labels, number in causes.items()]
    samples += [Sample(metric.SKIPPED, (reason,), number) for reason, number in Counter(batch.skipped).items()]
    if exemplars:
        return [
            each._replace(trace_id=exemplars[each.labels]) if each.labels in exemplars else each for each in samples
        ]
    return samples


class LabelCap:
    """Bounds the number of series, whatever names the traffic brings."""

    def __init__(self) -> None:
        self._values: list[set[str]] = [set() for _ in SERIES_LABELS]
        self._series: set[tuple[str, ...]] = set()
        self._kinds = set(METRICS[metric.TRANSFORMATIONS].known_values)
        self._started = False

    def apply(self, samples: Iterable[Sample]) -> Iterator[tuple[Metric, tuple[str, ...], Sample | None]]:
        """Each sample with its capped labels. Before a series' first come its known label sets, with no sample."""
        if not self._started:
            self._started = True
            yield from _known_label_sets(())
        for sample in samples:
            definition, labels = METRICS[sample.metric], sample.labels
            if definition.per_series:
                series, rest = labels[:_WIDTH], labels[_WIDTH:]
                if sample.metric == metric.TRANSFORMATIONS and not _admit(self._kinds, rest, MAX_TRANSFORMATION_KINDS):
                    rest = (OVERFLOW, OVERFLOW)
                if series not in self._series and (series := self._capped(series)) not in self._series:
                    self._series.add(series)
                    yield from _known_label_sets(series)
                labels = series + rest
            yield definition, labels, sample

    def _capped(self, series: tuple[str, ...]) -> tuple[str, ...]:
        series = tuple(
            value if _admit(seen, value, MAX_VALUES_PER_LABEL) else OVERFLOW
            for seen, value in zip(self._values, series, strict=True)
        )
        return series if series in self._series or len(self._series) < MAX_SERIES else (OVERFLOW,) * _WIDTH


def _known_label_sets(series: tuple[str, ...]) -> Iterator[tuple[Metric, tuple[str, ...], None]]:
    for definition in METRICS.values():
        if definition.per_series == bool(series):
            for values in definition.known_values:
                yield definition, series + values, None


def _admit(seen: set[T], value: T, limit: int) -> bool:
    if len(seen) < limit:
        seen.add(value)
    return value in seen
