"""Where a process's observations go. All that they need is imported here, on the application's thread."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path

from msgspec import Struct
from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider
from prometheus_client import REGISTRY, CollectorRegistry

from prefixwatch.errors import SettingsError, StoreError
from prefixwatch.logs import warn_once
from prefixwatch.settings import Settings
from prefixwatch.store.database import Database
from prefixwatch.store.location import Location
from prefixwatch.telemetry import otlp
from prefixwatch.telemetry.endpoint import MetricsEndpoint

# What Python's own sockets and HTTP clients import at their first connection.
_FOR_CONNECTIONS = ("encodings.idna", "netrc")


class Outputs(Struct, frozen=True):
    settings: Settings
    location: Location | StoreError
    """An error says why nothing can be stored."""
    endpoint: MetricsEndpoint | None
    tracer_provider: TracerProvider | None
    meter_provider: MeterProvider | None
    pushes_metrics: bool
    capture_path: Path | None
    """Absolute, since the application may change its folder."""

    @classmethod
    def prepare(
        cls,
        settings: Settings,
        registry: CollectorRegistry | None,
        tracer_provider: TracerProvider | None,
        meter_provider: MeterProvider | None,
    ) -> "Outputs":
        """Only the metrics port is opened now, so that a pre-fork server's master owns it."""
        pushes_metrics = bool(settings.push_metrics or meter_provider or otlp.wants_metrics())
        for module in _FOR_CONNECTIONS:
            import_module(module)
        if otlp.wants_traces():
            _load_exporter("traces")
        if pushes_metrics:
            import_module("prefixwatch.telemetry.pushed")
            _load_exporter("metrics")
        endpoint = _endpoint(settings, registry or REGISTRY)
        capture_path = Path(settings.record).absolute() if settings.record else None
        location = _location(settings)
        return cls(settings, location, endpoint, tracer_provider, meter_provider, pushes_metrics, capture_path)

    @property
    def is_sqlite(self) -> bool:
        return isinstance(self.location, Location) and self.location.path is not None


def _load_exporter(signal: otlp.Signal) -> None:
    """An exporter imports its HTTP client when it is made. This one isn't kept, since the process may yet fork."""
    with suppress(SettingsError, ValueError):  # Reported later, if the exporter turns out to be needed.
        otlp.exporter(signal).shutdown()


def _location(settings: Settings) -> Location | StoreError:
    try:
        location = Location(settings.store)
        Database.at(location)  # Opens nothing, and imports the driver.
    except StoreError as error:
        return error
    return location


def _endpoint(settings: Settings, registry: CollectorRegistry) -> MetricsEndpoint | None:
    try:
        return MetricsEndpoint(registry, settings.metrics_host, settings.metrics_port)
    except (OSError, ValueError) as error:  # PROMETHEUS_MULTIPROC_DIR is unusable, or the registry has our names.
        warn_once("endpoint", "metrics can't be kept: %s", error)
        return None
