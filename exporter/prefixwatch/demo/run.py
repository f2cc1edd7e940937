"""`prefixwatch demo`."""

import logging
import os
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace
from prometheus_client import CollectorRegistry

import prefixwatch
from prefixwatch.demo.fleet import CAPTURING_INTEGRATION
from prefixwatch.demo.simulation import WEEK, SimulatedObserver, Simulation
from prefixwatch.errors import StoreError
from prefixwatch.settings import Settings
from prefixwatch.store import schema
from prefixwatch.store.database import Database
from prefixwatch.store.location import Location
from prefixwatch.taps.attach import attach

if TYPE_CHECKING:
    from prefixwatch_dashboard.launch import Listening

_SECONDS_PER_LIVE_CONVERSATION = 1.0


def run_demo(store: Path | None, listening: "Listening | None", metrics_port: int) -> None:
    # Simulated traffic must not reach the user's own telemetry.
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        del os.environ[name]
    logging.getLogger("prefixwatch").addFilter(lambda record: not hasattr(record, "prefixwatch_cause"))
    with tempfile.TemporaryDirectory(prefix="prefixwatch-demo-") as folder:
        store = store or Path(folder, "demo.db")
        _create(store)
        settings = Settings(store=str(store), beta_header="on")
        try:
            print("Playing a week of simulated traffic through the SDK...", flush=True)
            # The week has a registry that nothing serves, since a scrape would show all of it as one spike.
            week = _attached(SimulatedObserver(settings, CollectorRegistry()))
            week.schedule_week()
            week.play_until(time.time(), pause=(10, 60))
            prefixwatch.flush()
            if listening:
                _show(replace(settings, metrics_host=listening.host, metrics_port=metrics_port), listening)
        finally:
            prefixwatch.uninstrument()


def _create(store: Path) -> None:
    if store.exists():
        raise StoreError(f"{store} exists. The demo only writes to a new file.")
    location = Location(str(store))
    location.key("")
    database = Database.at(location)
    database.migrate()
    with database.connect() as connection:
        connection.execute(schema.facts.insert().values(name="simulated", value="yes"))
        connection.execute(schema.facts.insert().values(name="content_captured_for", value=CAPTURING_INTEGRATION))
        connection.commit()


def _attached(observer: SimulatedObserver) -> Simulation:
    """A simulation whose week ends now."""
    attach(lambda: observer)
    return Simulation(observer, time.time() - WEEK)


def _show(settings: Settings, listening: "Listening") -> None:
    from prefixwatch_dashboard.launch import running_app

    with running_app(str(settings.store), listening) as running:
        live = _attached(SimulatedObserver(settings))
        print(f"Metrics: http://{listening.reachable_host}:{settings.metrics_port}/metrics\nStore:   {settings.store}")
        running.announce()
        while running.wait(_SECONDS_PER_LIVE_CONVERSATION):
            live.begin_another(time.time())
            live.play_until(time.time(), pause=(1, 3))
