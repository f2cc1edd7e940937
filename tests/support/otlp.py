"""An OTLP endpoint that keeps what it is sent."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2_grpc as metrics_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as traces_grpc

from prefixwatch.testing.standin import Response


class Receiver:
    def __init__(self):
        self.traces, self.metrics = [], []

    def handle(self, method, url, headers, body):
        if url.endswith("/v1/traces"):
            self.traces.append(traces.ExportTraceServiceRequest.FromString(body))
        else:
            self.metrics.append(metrics.ExportMetricsServiceRequest.FromString(body))
        return Response(200, {}, [])

    def Export(self, request, context):
        is_trace = isinstance(request, traces.ExportTraceServiceRequest)
        (self.traces if is_trace else self.metrics).append(request)
        return traces.ExportTraceServiceResponse() if is_trace else metrics.ExportMetricsServiceResponse()

    @contextmanager
    def over_grpc(self):
        server = grpc.server(ThreadPoolExecutor(2))
        traces_grpc.add_TraceServiceServicer_to_server(self, server)
        metrics_grpc.add_MetricsServiceServicer_to_server(self, server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.stop(0)

    def spans(self):
        return [span for each in self.traces for r in each.resource_spans for s in r.scope_spans for span in s.spans]
