"""Providers of our own, for an application that has set OTLP's variables but no provider."""

import os
from importlib.metadata import entry_points
from typing import Any, Literal

from opentelemetry.sdk.resources import OTELResourceDetector, Resource

from prefixwatch.errors import SettingsError

Signal = Literal["traces", "metrics"]


def variable(signal: Signal, name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}") or os.environ.get(
        f"OTEL_EXPORTER_OTLP_{name}", ""
    )


def wants_traces() -> bool:
    return bool(variable("traces", "ENDPOINT")) and "otlp" in os.environ.get("OTEL_TRACES_EXPORTER", "otlp")


def wants_metrics() -> bool:
    """The general endpoint alone doesn't count: metrics that are scraped as well would be counted twice."""
    chosen = os.environ.get("OTEL_METRICS_EXPORTER")
    return "otlp" in chosen if chosen else "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT" in os.environ


def exporter(signal: Signal, **options: Any) -> Any:
    name = "otlp_proto_grpc" if variable(signal, "PROTOCOL") == "grpc" else "otlp_proto_http"
    for entry in entry_points(group=f"opentelemetry_{signal}_exporter", name=name):
        return entry.load()(**options)
    raise SettingsError(f"Exporting {signal} needs the package opentelemetry-exporter-{name.replace('_', '-')}.")


def environment_resource() -> Resource:
    """Not `Resource.create()`, which starts threads, and so fails while a short program is exiting."""
    return OTELResourceDetector().detect()


def own_resource(fallback_name: str, instance: str) -> Resource:
    """`instance` keeps the cumulative series of sibling processes apart."""
    return (
        Resource({"service.name": fallback_name})
        .merge(environment_resource())
        .merge(Resource({"service.instance.id": instance}))
    )


def service_of(described: Resource) -> tuple[str, str]:
    """Its name and version, where it really has them."""
    name = str(described.attributes.get("service.name", ""))
    return "" if name.startswith("unknown_service") else name, str(described.attributes.get("service.version", ""))
