"""Where a process's observations go."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from prefixwatch.errors import StoreError
from prefixwatch.logs import warn_once
from prefixwatch.settings import Settings
from prefixwatch.store.location import Location

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider
    from prometheus_client import CollectorRegistry

    from prefixwatch.telemetry.endpoint import MetricsEndpoint


class Outputs(Struct, frozen=True):
    settings: Settings
    location: Location | StoreError
    """An error says why nothing can be stored."""
    endpoint: MetricsEndpoint | None
    """None while nothing could scrape the metrics, so that prometheus_client is loaded in the background."""
    tracer_provider: TracerProvider | None
    meter_provider: MeterProvider | None

    @property
    def is_sqlite(self) -> bool:
        return isinstance(self.location, Location) and self.location.path is not None


def open_endpoint(settings: Settings, registry: CollectorRegistry | None = None) -> MetricsEndpoint | None:
    from prometheus_client import REGISTRY

    from prefixwatch.telemetry.endpoint import MetricsEndpoint

    try:
        return MetricsEndpoint(registry or REGISTRY, settings.metrics_host, settings.metrics_port)
    except (OSError, ValueError) as error:  # PROMETHEUS_MULTIPROC_DIR is unusable, or the registry has our names.
        warn_once("endpoint", "metrics can't be kept: %s", error)
        return None
