"""The size of a scrape, and what is kept at the cap."""

import pytest
from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.openmetrics.exposition import generate_latest as generate_open_metrics
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from prefixwatch.telemetry import definitions as metric
from prefixwatch.telemetry.cardinality import MAX_COMBINATIONS, OVERFLOW
from prefixwatch.telemetry.definitions import METRICS
from prefixwatch.telemetry.prometheus import metrics_in
from prefixwatch.telemetry.samples import Sample

COMBINATIONS = [(f"model-{n % 3}", f"account-{n % 7}", f"integration-{n % 100}") for n in range(MAX_COMBINATIONS + 50)]


def lines_of(registry):
    return [line for family in registry.collect() for line in family.samples]


def test_every_label_value_on_every_combination_stays_under_16_000_samples_and_loses_no_count():
    samples = [
        Sample(name, (*combination, *own), 1)
        for number, combination in enumerate(COMBINATIONS)
        for name, each in METRICS.items()
        if each.per_series
        for own in (*each.known_values, *([(f"new-{number}",) * len(each.labels)] if not each.core else []))
    ]
    metrics_in(registry := CollectorRegistry()).apply(samples)
    lines = lines_of(registry)
    assert len(lines) < 16_000
    assert {family.name for family in registry.collect() if family.samples} >= {
        name.removesuffix("_total") for name in METRICS
    }
    counts = [line.value for line in lines if line.name.endswith(("_total", "_count"))]
    assert sum(counts) == len(samples)


def test_at_the_cap_a_first_break_keeps_its_labels_and_rates_have_their_zeros():
    metrics = metrics_in(registry := CollectorRegistry())
    for combination in COMBINATIONS:
        metrics.apply([Sample(metric.REQUESTS, (*combination, "clean"), 1)])
        metrics.apply([Sample(metric.FIRST_BREAK_TURN, combination, 3), Sample(metric.AT_RISK_TOKENS, combination, 9)])
    last = COMBINATIONS[MAX_COMBINATIONS - 1]
    metrics.apply([Sample(metric.BREAKS_BY_CAUSE, (*last, "tail_kept"), 1)])
    labels = dict(zip(("model", "account", "integration"), last, strict=True))
    assert registry.get_sample_value(metric.BREAKS_BY_CAUSE, labels | {"cause": "tail_kept"}) == 1
    assert registry.get_sample_value(metric.REQUESTS, labels | {"verdict": "mismatch"}) == 0
    assert registry.get_sample_value(metric.REQUESTS, dict.fromkeys(labels, OVERFLOW) | {"verdict": "clean"}) == 50
    assert b"_created" not in generate_latest(registry)


def test_a_histogram_is_what_prometheus_client_would_export():
    metrics = metrics_in(ours := CollectorRegistry())
    reference = Histogram(
        metric.DELAY, "", buckets=METRICS[metric.DELAY].buckets, registry=(theirs := CollectorRegistry())
    )
    for seconds in (0.1, 0.25, 1, 7, 100):
        metrics.apply([Sample(metric.DELAY, (), seconds)])
        reference.observe(seconds)
    expected = [line for line in lines_of(theirs) if not line.name.endswith("_created")]
    assert [line for line in lines_of(ours) if line.name.startswith(metric.DELAY)] == expected


@pytest.mark.parametrize("name", ['a "quoted"\\\nname', "é } 1 # {"])
def test_a_name_from_traffic_stays_a_label_value(name):
    metrics_in(registry := CollectorRegistry()).apply([Sample(metric.BREAKS, ("m", "a", name, "dropped"), 2, "ab12")])
    families = text_string_to_metric_families(generate_open_metrics(registry).decode())
    (line,) = [line for family in families if family.type == "counter" for line in family.samples if line.value]
    assert (line.labels["integration"], line.value, line.exemplar.labels) == (name, 2, {"trace_id": "ab12"})
