"""Spans and metrics on the wire, from a process that exits at once."""

import socket
import time

import pytest

from prefixwatch.testing import serve
from support.otlp import Receiver
from support.programs import cli, free_port, python
from support.watch import report_of

APP = """
    import prefixwatch
    from prefixwatch.testing import StandIn
    from support.watch import Chat
    prefixwatch.instrument()
    Chat(StandIn().client()).break_once()
"""


def values(attributes):
    return {each.key: each.value.string_value for each in attributes}


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
@pytest.mark.integration
def test_spans_and_pushed_metrics_arrive(tmp_path, protocol):
    receiver = Receiver()
    with receiver.over_grpc() if protocol == "grpc" else serve(receiver.handle) as url:
        otel = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_SERVICE_NAME": "lambda",
        }
        python(APP, PREFIXWATCH_STORE=tmp_path / "store.db", PREFIXWATCH_PUSH_METRICS=1, **otel)
    assert [values(span.attributes)["prefixwatch.verdict"] for span in receiver.spans()] == [
        "no_thinking",
        "clean",
        "mismatch",
    ]
    assert values(receiver.traces[0].resource_spans[0].resource.attributes)["service.name"] == "lambda"
    pushed = {each.name: each for each in receiver.metrics[-1].resource_metrics[0].scope_metrics[0].metrics}
    points = {values(p.attributes)["outcome"]: p.as_int for p in pushed["prefixwatch_breaks"].sum.data_points}
    assert points == {"rejected": 0, "dropped": 0, "allowed": 1, "predicted": 0}
    (turn,) = pushed["prefixwatch_first_break_turn"].histogram.data_points
    assert (turn.sum, turn.explicit_bounds[0], values(turn.attributes)["integration"]) == (3, 2, "lambda")


@pytest.mark.integration
def test_metrics_are_not_pushed_unless_asked_for(tmp_path):
    receiver = Receiver()
    with serve(receiver.handle) as url:
        python(APP, PREFIXWATCH_STORE=tmp_path / "store.db", OTEL_EXPORTER_OTLP_ENDPOINT=url)
    assert (len(receiver.spans()), receiver.metrics) == (3, [])


@pytest.mark.integration
def test_spans_are_flushed_before_a_later_provider_shuts_down(tmp_path):
    app = """
        import prefixwatch
        prefixwatch.instrument()
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        from prefixwatch.testing import StandIn
        from support.watch import Chat
        provider = TracerProvider()
        provider.add_span_processor(export.BatchSpanProcessor(export.ConsoleSpanExporter()))
        trace.set_tracer_provider(provider)
        Chat(StandIn().client()).break_once()
    """
    assert python(app, PREFIXWATCH_STORE=tmp_path / "store.db").stdout.count('"prefixwatch.observe"') == 3


@pytest.mark.parametrize("hangs", [False, True])
@pytest.mark.integration
def test_an_endpoint_that_is_down_or_hangs_costs_the_store_nothing(tmp_path, hangs):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1] if hangs else free_port()}"
        otel = {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_EXPORTER_OTLP_TIMEOUT": 600, "PREFIXWATCH_PUSH_METRICS": 1}
        started = time.monotonic()
        more = "    prefixwatch.flush(1)\n    Chat(StandIn().client()).break_once()"
        python(APP + more, PREFIXWATCH_STORE=tmp_path / "store.db", **otel)
    assert time.monotonic() - started < 60
    assert report_of(tmp_path / "store.db").totals.requests == 6


@pytest.mark.integration
def test_doctor_tries_the_endpoint():
    with serve(Receiver().handle) as url:
        result = cli("doctor", env={"OTEL_EXPORTER_OTLP_ENDPOINT": url, "PREFIXWATCH_PUSH_METRICS": 1})
    assert (result.returncode, result.stdout.count("the OTLP endpoint accepts them")) == (0, 2)
    result = cli("doctor", env={"OTEL_EXPORTER_OTLP_ENDPOINT": url})
    assert result.returncode == 1
    assert "OTEL_EXPORTER_OTLP_ENDPOINT" in result.stdout
