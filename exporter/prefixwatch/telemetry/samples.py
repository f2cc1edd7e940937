"""Turns a batch into metric samples."""

import re
from collections import Counter
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from prefixwatch.analysis.batch import Batch
from prefixwatch.model.dimensions import METRIC_DIMENSIONS
from prefixwatch.model.observation import Observation
from prefixwatch.telemetry import definitions as metric
from prefixwatch.telemetry.definitions import FROM_FINDING_TALLY, FROM_TALLY

_MESSAGE_INDEX = re.compile(r"messages\.(\d{1,9})")
_labels_of = attrgetter(*METRIC_DIMENSIONS)


class Sample(NamedTuple):
    """An addition to a counter, or one observation of a histogram."""

    metric: str
    labels: tuple[str, ...]
    value: float
    trace_id: str = ""


def samples_of(batch: Batch) -> list[Sample]:
    counts: Counter[tuple[str, tuple[str, ...]]] = Counter()
    for (_, series), tally in batch.tallies.counts.items():
        for field, number in tally.items():
            if exported := FROM_TALLY.get(field):
                counts[exported[0], _labels_of(series) + exported[1]] += number
    for (_, series, kind, reason), number in batch.tallies.entries.items():
        counts[metric.TRANSFORMATIONS, (*_labels_of(series), kind, reason)] += number
    for reason in batch.skipped:
        counts[metric.SKIPPED, (reason,)] += 1

    histograms: list[Sample] = []
    exemplars = {}
    for observation in batch.observations:
        dimensions = _labels_of(observation.series)
        for share in observation.shares:
            for field, name in FROM_FINDING_TALLY.items():
                if number := getattr(share.tally, field):
                    counts[name, (*dimensions, share.kind, share.cause)] += number
        if found := observation.new_break:
            by_cause = (metric.BREAKS_BY_CAUSE, (*dimensions, found.first_edit.cause))
            counts[by_cause] += 1
            if found.trace_id:
                exemplars[by_cause] = exemplars[metric.BREAKS, (*dimensions, str(found.outcome))] = found.trace_id
            histograms += _where_it_broke(observation, found.block)
    return [Sample(*key, number, exemplars.get(key, "")) for key, number in counts.items()] + histograms


def _where_it_broke(observation: Observation, block: str) -> Iterator[Sample]:
    dimensions = _labels_of(observation.series)
    if index := _MESSAGE_INDEX.match(block):
        yield Sample(metric.FIRST_FAILING_MESSAGE, dimensions, int(index[1]))
    if "broken_conversations" in observation.origin_counts:
        yield Sample(metric.FIRST_BREAK_TURN, dimensions, observation.turn)
