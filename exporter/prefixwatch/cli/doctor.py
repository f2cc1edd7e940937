"""`prefixwatch doctor`: tries each part with this environment's settings. It sends nothing to the Claude API."""

import logging
import os
import socket
import time
from collections.abc import Iterator
from operator import attrgetter
from typing import Literal, NamedTuple

from opentelemetry.sdk.metrics.export import MetricsData

from prefixwatch.cli.clients import installed_clients, installed_frameworks
from prefixwatch.errors import PrefixwatchError, SettingsError, StoreError
from prefixwatch.insights.notices import beta_header_not_sent, store_not_shared
from prefixwatch.insights.report import grouped
from prefixwatch.model.dimensions import Series
from prefixwatch.model.tally import Tally
from prefixwatch.settings import DAY, Settings
from prefixwatch.store import schema
from prefixwatch.store.database import Database
from prefixwatch.store.location import Location
from prefixwatch.store.queries import Filter, NoStoreError, Queries
from prefixwatch.store.writer import require_key
from prefixwatch.telemetry import otlp
from prefixwatch.telemetry.endpoint import is_ours
from prefixwatch.text import count_of

_SHORT_KEY = 16
_PATIENCE_SECONDS = 3


class Result(NamedTuple):
    state: Literal["ok", "note", "FAIL"]
    part: str
    words: str


def examine(store: str | None) -> Iterator[Result]:
    problems: list[SettingsError] = []
    settings = Settings.load({"store": store}, problems.append)
    yield from (Result("FAIL", "settings", str(problem)) for problem in problems)
    queries = None
    try:
        location = Location(settings.store)
        queries = Queries.open(settings.store)
        yield _writable(location)
        yield _key(location, settings, queries)
    except NoStoreError:
        yield _creatable(location)
        yield Result("ok", "key", "from PREFIXWATCH_KEY" if settings.key else f"will be made at {location.key_file}")
    except StoreError as error:
        yield Result("FAIL", "store", str(error))
        yield Result("note", "key", "can't be checked without the store")
    recent = queries.tallies(Filter(since=time.time() - DAY)) if queries else {}
    yield from _clients()
    yield _traffic(recent)
    yield _header(settings, recent)
    yield from _replicas(recent)
    yield _metrics_port(settings)
    yield _otlp("traces", otlp.wants_traces(), "spans go to the application's tracer provider, if it has one")
    yield _otlp("metrics", settings.push_metrics or otlp.wants_metrics(), "metrics aren't pushed")


def _creatable(location: Location) -> Result:
    assert location.path
    folder = next(parent for parent in location.path.parents if parent.exists())
    if folder.is_dir() and os.access(folder, os.W_OK):
        return Result("ok", "store", f"{location} will be made with the first request")
    return Result("FAIL", "store", f"Can't create {location}. Set PREFIXWATCH_STORE to a writable place.")


def _writable(location: Location) -> Result:
    try:
        with Database.at(location, patience=_PATIENCE_SECONDS).connect() as connection:
            connection.execute(schema.marks.insert().values(key=-1, claimant=0, written=0))
            connection.rollback()
    except StoreError as error:
        return Result("FAIL", "store", f"{error} Check its permissions, free space and locks.")
    return Result("ok", "store", f"{location} can be read and written")


def _key(location: Location, settings: Settings, queries: Queries) -> Result:
    try:
        key = location.key(settings.key, create=False)
        with queries.database.connect() as connection:
            require_key(connection, key, str(location))
    except StoreError as error:
        return Result("FAIL", "key", str(error))
    if len(key) < _SHORT_KEY:
        return Result("note", "key", "matches the store, but is short enough to guess. Use `openssl rand -hex 32`.")
    return Result(
        "ok", "key", f"from {'PREFIXWATCH_KEY' if settings.key else location.key_file}, and matches the store"
    )


def _clients() -> Iterator[Result]:
    clients = list(installed_clients())
    for client in clients:
        yield Result("ok" if client.is_covered else "note", "client", f"{client.name} {client.words}")
    if frameworks := installed_frameworks():
        yield Result("note", "client", f"{', '.join(frameworks)}: covered if the client that it is set to use is")
    if not clients:
        words = (
            "no Claude client is installed here, so only hand-written httpx calls would be observed. Install "
            "prefixwatch in the application's own environment, or use `prefixwatch run --proxy -- COMMAND`."
        )
        yield Result("note", "client", words)


def _traffic(recent: dict[Series, Tally]) -> Result:
    if requests := sum(tally.requests for tally in recent.values()):
        return Result("ok", "traffic", f"{count_of(requests, 'request')} observed in the last day")
    words = (
        "NOTHING was observed in the last day. If the application has called Claude, check that it runs under "
        "`prefixwatch run` or calls instrument(), with this store and a client that is covered."
    )
    return Result("note", "traffic", words)


def _header(settings: Settings, recent: dict[Series, Tally]) -> Result:
    if settings.beta_header == "off":
        return Result("note", "header", "switched off, so verdicts are predictions. Unset PREFIXWATCH_BETA_HEADER.")
    present = sum(tally.array_present for tally in recent.values())
    if stripped := sorted(
        {series.integration for series, each in recent.items() if each.array_missing > each.array_present}
    ):
        words = f"sent by {', '.join(stripped[:5])}, but not arriving. Let anthropic-beta through your gateway."
        return Result("FAIL", "header", words)
    for name, tally in grouped(recent, lambda series: series.integration).items():
        if words := beta_header_not_sent(tally):
            return Result("note", "header", f"{name}: {words}")
    if present:
        return Result("ok", "header", f"{count_of(present, 'response')} carried input_transformations in the last day")
    where = "to gateways too" if settings.beta_header == "on" else "to Anthropic, AWS and Google, and to no gateway"
    return Result("note", "header", f"will be sent {where}. No response in the last day shows whether it arrives")


def _replicas(recent: dict[Series, Tally]) -> Iterator[Result]:
    by_integration = grouped(recent, attrgetter("integration"))
    problems = [f"{name}: {words}" for name, tally in by_integration.items() if (words := store_not_shared(tally))]
    if problems:
        yield from (Result("FAIL", "replicas", problem) for problem in problems)
    elif any(tally.replaying for tally in by_integration.values()):
        yield Result("ok", "replicas", "the last day's traffic shows no sign of a replica with another store")
    else:
        yield Result("note", "replicas", "no thinking was replayed in the last day, so a split store wouldn't show")


def _metrics_port(settings: Settings) -> Result:
    host, port = settings.metrics_host, settings.metrics_port
    if port is None:
        return Result(
            "note", "scrape", "metrics go to the default registry. PREFIXWATCH_METRICS_PORT would serve them."
        )
    if is_ours(host, port):
        return Result("ok", "scrape", f"prefixwatch is serving {host}:{port}")
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        return Result("FAIL", "scrape", f"{host}:{port}: {error.strerror}. Choose another PREFIXWATCH_METRICS_PORT.")
    return Result("ok", "scrape", f"{host}:{port} is free")


def _otlp(signal: otlp.Signal, is_wanted: bool, otherwise: str) -> Result:
    """Sends an empty export, which tests the address, the protocol and the credentials."""
    if not is_wanted:
        return Result("note", signal, f"no OTLP endpoint is set: {otherwise}")
    logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)
    try:
        exporter = otlp.exporter(signal, timeout=_PATIENCE_SECONDS)
        if exporter.export([] if signal == "traces" else MetricsData([])).name == "SUCCESS":
            return Result("ok", signal, "the OTLP endpoint accepts them")
    except (PrefixwatchError, ValueError) as error:
        return Result("FAIL", signal, str(error))
    except OSError:
        pass
    return Result(
        "FAIL",
        signal,
        "the OTLP endpoint refused or didn't answer. Check OTEL_EXPORTER_OTLP_ENDPOINT, _PROTOCOL and _HEADERS.",
    )
