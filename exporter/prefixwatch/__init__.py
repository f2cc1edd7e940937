"""Names the edit that invalidated Claude's thinking blocks, and its fix.

Importing this package costs nothing: the work of loading is done by `instrument()`.
"""

from __future__ import annotations

from contextlib import contextmanager
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    from collections.abc import Iterator
    from types import ModuleType
    from typing import Literal

    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider
    from prometheus_client import CollectorRegistry

__all__ = ["context", "flush", "instrument", "uninstrument"]


def instrument(
    *,
    integration: str | None = None,
    account: str | None = None,
    release: str | None = None,
    recipes: str | os.PathLike[str] | None = None,
    model_aliases: str | None = None,
    store: str | os.PathLike[str] | None = None,
    key: str | None = None,
    metrics_port: int | None = None,
    metrics_host: str | None = None,
    push_metrics: bool | None = None,
    beta_header: Literal["auto", "on", "off"] | bool | None = None,
    flush_on_sigterm: bool | None = None,
    capture_content: bool | None = None,
    record: str | os.PathLike[str] | None = None,
    content_retention_days: float | None = None,
    retention_days: float | None = None,
    rollup_retention_days: float | None = None,
    queue_megabytes: float | None = None,
    registry: CollectorRegistry | None = None,
    tracer_provider: TracerProvider | None = None,
    meter_provider: MeterProvider | None = None,
) -> None:
    """Observe every Anthropic and boto3 Bedrock client in this process, made before or after.

    A setting that isn't given comes from the environment: `store` from `PREFIXWATCH_STORE`, and so on. Calling this
    again replaces the earlier settings. A value that can't be used is logged, and its default applies.
    """
    given = locals()
    from prefixwatch.logs import log

    try:
        from prefixwatch.taps import autoload

        autoload.cancel()
        from prefixwatch.recipes.frameworks import try_recipes
        from prefixwatch.runtime.observer import Observer
        from prefixwatch.settings import Settings
        from prefixwatch.taps.attach import attach
        from prefixwatch.wire.models import try_aliases

        settings = Settings.load(given, on_error=lambda error: log.error("%s Its default applies.", error))
        try_recipes(settings.recipes)
        try_aliases(settings.model_aliases)
        attach(lambda: Observer(settings, registry, tracer_provider, meter_provider))
    except Exception as error:
        log.error("nothing is observed, since prefixwatch couldn't start: %s: %s", type(error).__name__, error)


@contextmanager
def context(
    *,
    integration: str | None = None,
    account: str | None = None,
    release: str | None = None,
    conversation: str | int | None = None,
) -> Iterator[None]:
    """Label the requests made inside this block, and inside the async tasks that it starts. Blocks nest."""
    from prefixwatch.taps import scope

    with scope.labelled(integration, account, release, conversation):
        yield


def flush(timeout: float = 30.0) -> bool:
    """Wait until all that was seen is stored and exported. False if time ran out or the store is down.

    This also runs when the process ends.
    """
    from prefixwatch.taps import in_process

    session = in_process.session
    return session.observer.flush(timeout) if session else True


def uninstrument() -> None:
    """Flush, stop observing, and free the metrics port."""
    from prefixwatch.taps import autoload

    autoload.cancel()
    from prefixwatch.taps.attach import detach

    detach()


def __getattr__(name: str) -> ModuleType:
    """`prefixwatch.frames` loads pandas, so it is imported on first use."""
    if name == "frames":
        return import_module("prefixwatch.frames")
    raise AttributeError(f"module 'prefixwatch' has no attribute {name!r}")
