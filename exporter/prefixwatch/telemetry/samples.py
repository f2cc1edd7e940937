"""Turns a batch into metric samples."""

import re
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

from prefixwatch.model.dimensions import METRIC_DIMENSIONS
from prefixwatch.telemetry import definitions as metric
from prefixwatch.telemetry.definitions import FROM_TALLY

if TYPE_CHECKING:  # `instrument()` loads this module, and mustn't wait for the analysis code.
    from prefixwatch.analysis.batch import Batch

_MESSAGE_INDEX = re.compile(r"messages\.(\d{1,9})")
_WIDTH = len(METRIC_DIMENSIONS)


class Sample(NamedTuple):
    """An addition to a counter, or one observation of a histogram."""

    metric: str
    labels: tuple[str, ...]
    value: float
    trace_id: str = ""


def samples_of(batch: "Batch") -> list[Sample]:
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
