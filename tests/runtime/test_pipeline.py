"""A fault in one stage is counted, and stops no other."""

import pytest
from opentelemetry.sdk.trace import SpanProcessor

from prefixwatch.analysis.analyzer import Analyzer
from prefixwatch.store.writer import Writer
from support.watch import Chat


def fail(*_, **__):
    raise KeyError("marker".upper())


@pytest.mark.parametrize(("stage", "method"), [(Analyzer, "analyse"), (Writer, "write")])
def test_a_bug_of_ours_is_counted_and_quotes_nothing(api, watch, monkeypatch, caplog, injects_bug, stage, method):
    with monkeypatch.context() as patch:
        patch.setattr(stage, method, fail)
        Chat(api.client()).turns(2)
        assert watch.metric("observations_dropped_total", reason="internal_error") == 2
    Chat(api.client()).turn()
    watch.assert_all_accounted_for(3)
    assert (caplog.text.count("internal error"), "MARKER" in caplog.text) == (1, False)


@pytest.mark.parametrize("method", ["on_start", "on_end"])
def test_a_span_processor_that_raises_costs_the_store_and_metrics_nothing(api, watch, injects_bug, method):
    watch.provider.add_span_processor(type("Broken", (SpanProcessor,), {method: fail})())
    Chat(api.client()).break_once()
    assert watch.report().totals.breaks == watch.metric("breaks_total") == 1
