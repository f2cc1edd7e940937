"""Where a process's observations go."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from prefixwatch.errors import StoreError
from prefixwatch.settings import Settings
from prefixwatch.store.location import Location

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider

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
