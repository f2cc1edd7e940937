import time

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.sdk.resources import Resource

import prefixwatch
from prefixwatch.telemetry.definitions import START_TIME
from prefixwatch.telemetry.pushed import PushedMetrics
from prefixwatch.testing import serve
from prefixwatch.testing.standin import Response
from support.programs import eventually
from support.watch import Chat


@pytest.mark.integration
def test_an_idle_process_keeps_pushing_with_one_start_time(api, watch, monkeypatch):
    pushes = []

    def receive(method, url, headers, body):
        (resource,) = ExportMetricsServiceRequest.FromString(body).resource_metrics
        pushes.append({each.name: each for each in resource.scope_metrics[0].metrics})
        return Response(200, {}, [])

    with serve(receive) as url:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", url)
        monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "50")
        before = time.time()
        watch.start()
        Chat(api.client()).turn()
        eventually(lambda: sum("prefixwatch_requests" in push for push in pushes) >= 3)
        prefixwatch.uninstrument()
    (started,) = {push[START_TIME].gauge.data_points[0].as_double for push in pushes}
    assert before <= started <= time.time()
    assert all("prefixwatch_observations" in push for push in pushes)


@pytest.mark.parametrize("interval", ["0", "-5", "nan", "soon"])
def test_a_bad_interval_is_refused(monkeypatch, interval):
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", interval)
    with pytest.raises(ValueError, match="OTEL_METRIC_EXPORT_INTERVAL"):
        PushedMetrics(None, Resource({}))
