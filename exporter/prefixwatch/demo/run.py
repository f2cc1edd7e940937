"""`prefixwatch demo`."""

import logging
import os
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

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

_LIVE_TICK_SECONDS = 1.0
_SECONDS_PER_LIVE_CONVERSATION = 6


def run_demo(store: Path | None, listening: "Listening | None", metrics_port: int) -> None:
    # Simulated traffic must not reach the user's own telemetry.
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        del os.environ[name]
    logging.getLogger("prefixwatch").addFilter(lambda record: not hasattr(record, "prefixwatch_cause"))
    with tempfile.TemporaryDirectory(prefix="prefixwatch-demo-") as folder:
        store = store or Path(folder, "demo.db")
        _create(store)
        settings = Settings(store=str(store), beta_header="on")
        if listening:
            settings = replace(settings, metrics_host=listening.host, metrics_port=metrics_port)
        observer = SimulatedObserver(settings)
        attach(lambda: observer)
        try:
            print("Playing a week of simulated traffic through the SDK...", flush=True)
            simulation = Simulation(observer, time.time() - WEEK)
            simulation.schedule_week()
            simulation.play_until(time.time(), pause=(10, 60))
            prefixwatch.flush()
            if listening:
                _show(simulation, store, listening, metrics_port)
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


def _show(simulation: Simulation, store: Path, listening: "Listening", metrics_port: int) -> None:
    from prefixwatch_dashboard.launch import running_app

    with running_app(str(store), listening) as running:
        print(f"Metrics: http://{listening.reachable_host}:{metrics_port}/metrics\nStore:   {store}")
        running.announce()
        ticks = 0
        while running.wait(_LIVE_TICK_SECONDS):
            if ticks % _SECONDS_PER_LIVE_CONVERSATION == 0:
                simulation.begin_another(time.time())
            simulation.play_until(time.time(), pause=(1, 3))
            ticks += 1
