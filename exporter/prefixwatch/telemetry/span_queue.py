"""The span processor of a provider of our own.

The SDK's BatchSpanProcessor starts a thread, which is a greenlet under gevent and can't start while Python is exiting,
and it bounds its queue by number and not by size.
"""

import os
from collections import deque

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from prefixwatch.process import Lock

MAX_BYTES = 8 * 2**20
_SPAN_BYTES = 2500
_TRANSFORMATION_BYTES = 200


class SpanQueue(SpanProcessor):
    """Holds ended spans until `force_flush`. Whoever starts spans asks `is_full` first."""

    def __init__(self, exporter: SpanExporter) -> None:
        self._exporter = exporter
        self._batch_size = max(1, int(os.environ.get("OTEL_BSP_MAX_EXPORT_BATCH_SIZE") or 512))
        self._spans: deque[ReadableSpan] = deque()
        self._lock = Lock()
        self.bytes = 0
        """Of the spans that are queued or being exported."""

    def is_full(self, *, is_notable: bool) -> bool:
        """The last quarter is kept for spans that show a finding."""
        return self.bytes > (MAX_BYTES if is_notable else MAX_BYTES * 3 // 4)

    def on_end(self, span: ReadableSpan) -> None:
        with self._lock:
            self.bytes += _size(span)
        self._spans.append(span)

    def force_flush(self, timeout_millis: int = 0) -> bool:
        """Stops at the first batch that fails, which is lost, since the exporter has already retried it."""
        while self._spans:
            batch = [self._spans.popleft() for _ in range(min(len(self._spans), self._batch_size))]
            try:
                if self._exporter.export(batch) is not SpanExportResult.SUCCESS:
                    return False
            finally:
                with self._lock:
                    self.bytes -= sum(map(_size, batch))
        return True

    def shutdown(self) -> None:
        self._exporter.shutdown()


def _size(span: ReadableSpan) -> int:
    paths = (span.attributes or {}).get("prefixwatch.transformation.paths")
    return _SPAN_BYTES + (_TRANSFORMATION_BYTES * len(paths) if isinstance(paths, tuple) else 0)
