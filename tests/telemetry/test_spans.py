"""Sampling, and the queue of a provider of our own."""

import re
import threading

import anthropic
import pytest
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBasedTraceIdRatio, TraceIdRatioBased
from prometheus_client import CollectorRegistry
from prometheus_client.openmetrics.exposition import generate_latest

import prefixwatch
from prefixwatch.telemetry import span_queue
from prefixwatch.testing import serve
from support.otlp import Receiver
from support.programs import eventually
from support.watch import Chat, Watch, report_of


def trace_ids_named(watch):
    """Those that people follow to a span. A request's own id is kept for search, sampled or not."""
    exemplars = re.findall(r'trace_id="(\w+)"', generate_latest(watch.registry).decode())
    return set(exemplars) | {each.trace_id for each in watch.report().breaks if each.trace_id}


@pytest.mark.parametrize("sampler", [ParentBasedTraceIdRatio(0.05), TraceIdRatioBased(0.05)])
def test_at_5_percent_every_break_has_its_span_and_no_id_dangles(api, tmp_path, sampler):
    watch, client = Watch(tmp_path / "store.db", sampler).start(), api.client()
    for _ in range(10):
        Chat(client).break_once()
        with watch.provider.get_tracer("app").start_as_current_span("request"):
            Chat(client).break_once()
    assert watch.verdicts.count("mismatch") == 20 > watch.verdicts.count("clean")
    breaks = [span for span in watch.spans if span.attributes["prefixwatch.verdict"] == "mismatch"]
    assert trace_ids_named(watch) == {f"{span.context.trace_id:032x}" for span in breaks}


def test_with_tracing_off_there_is_no_span_and_no_id(api, tmp_path):
    watch = Watch(tmp_path / "store.db", ALWAYS_OFF).start()
    with watch.provider.get_tracer("app").start_as_current_span("request"):
        Chat(api.client()).break_once()
    assert (watch.spans, trace_ids_named(watch)) == ([], set())


def test_while_the_endpoint_hangs_the_queue_is_bounded_and_breaks_come_first(api, tmp_path, monkeypatch, caplog):
    receiver, answers, store = Receiver(), threading.Event(), tmp_path / "store.db"
    monkeypatch.setattr(span_queue, "MAX_BYTES", 50_000)
    with serve(lambda *request: answers.wait(60) and receiver.handle(*request)) as url:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "600")
        prefixwatch.instrument(store=store, registry=(registry := CollectorRegistry()))
        for count in range(1, 13):
            Chat(api.client()).break_once()
            prefixwatch.flush(0)
            eventually(lambda n=count: registry.get_sample_value("prefixwatch_observations_stored_total") == 3 * n)
        answers.set()
        prefixwatch.uninstrument()
    exported = {span.trace_id.hex() for span in receiver.spans()}
    with_span = [each.trace_id for each in report_of(store).breaks if each.trace_id]
    assert (len(exported), len(with_span), set(with_span) <= exported) == (5 * 3 + 4, 5 + 4, True)
    assert caplog.text.count("spans are being dropped") == 1


def test_a_span_lists_every_finding_and_other_kinds_escape_sampling_too(api, tmp_path):
    watch, client = Watch(tmp_path / "store.db", TraceIdRatioBased(0)).start(), api.client()
    chat = Chat(client).turns(2)
    chat.messages[0]["content"] = "Hi."
    chat.turn(system="Be kind.")
    stripped, corrupted = Chat(client).turns(2), Chat(client).turns(1)
    stripped.strip_thinking()
    stripped.turn()
    corrupted.messages[1]["content"][0]["signature"] = "garbled"
    with pytest.raises(anthropic.BadRequestError):
        corrupted.turn()
    assert [(span.attributes["prefixwatch.findings.kinds"], span.status.is_ok) for span in watch.spans] == [
        (("edit", "edit"), True),
        (("stripped",), True),
        (("corrupted",), False),
    ]
    assert "system.0" in watch.spans[0].attributes["prefixwatch.findings.paths"]
