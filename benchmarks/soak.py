"""Eight processes send a million requests through the SDK into one store. Nothing may be lost or doubled.

One conversation in ten is broken on every turn. Retention is short, so that the sizes have time to level off.
"""

import argparse
import json
import logging
import multiprocessing
import tempfile
import time
from pathlib import Path

from prometheus_client import REGISTRY

import prefixwatch
from benchmarks.harness import table
from benchmarks.subject import Upstream, clients
from benchmarks.workload import Shape, Workload
from prefixwatch.insights.report import build_report
from prefixwatch.settings import DAY
from prefixwatch.store.queries import Filter, Queries

_PROCESSES = 8
_SHAPE = Shape(1, 5, 200, 10, 0)


def _send(number: int, requests: int, store: str, retention_seconds: float, results) -> None:
    logging.getLogger("prefixwatch").addFilter(lambda record: not hasattr(record, "prefixwatch_cause"))
    prefixwatch.instrument(store=store, integration=f"app-{number}", retention_days=retention_seconds / DAY)
    upstream = Upstream()
    _, messages = clients(upstream, is_async=False)
    healthy, broken = (Workload(_SHAPE, each, seed=time.time_ns() + number).interleaved() for each in (False, True))
    sent = {"requests": requests, "breaks": 0, "conversations": 0}
    for request, response in (next(broken if n % 10 == 9 else healthy) for n in range(requests)):
        upstream.prepare(response, 0)
        messages.create(**request)
        sent["breaks"] += bool(response["input_transformations"])
        sent["conversations"] += len(request["messages"]) == 1
    assert prefixwatch.flush(120)
    results.put(sent | {"stored": REGISTRY.get_sample_value("prefixwatch_observations_stored_total")})


def _megabytes(store: str, processes: list) -> list[float]:
    if "://" in store:
        with Queries.open(store).database.connect() as connection:
            sizes = [connection.exec_driver_sql("SELECT pg_database_size(current_database())").scalar(), 0]
    else:
        sizes = [path.stat().st_size if path.exists() else 0 for path in (Path(store), Path(f"{store}-wal"))]
    pages = [int(Path(f"/proc/{each.pid}/statm").read_text().split()[1]) for each in processes if each.is_alive()]
    return [size / 2**20 for size in (*sizes, max(pages, default=0) * 4096)]


def soak(requests: int, store: str, retention_seconds: float) -> None:
    results, started, rows = multiprocessing.Queue(), time.monotonic(), []
    jobs = [(number, requests // _PROCESSES, store, retention_seconds, results) for number in range(_PROCESSES)]
    processes = [multiprocessing.Process(target=_send, args=job) for job in jobs]
    for process in processes:
        process.start()
    for process in processes:
        while process.join(45) or process.is_alive():
            rows.append([round(time.monotonic() - started), *_megabytes(store, processes)])
    seconds = time.monotonic() - started
    rows.append([round(seconds), *_megabytes(store, processes)[:2], "ended"])
    table("Soak: MB", ["Seconds", "Store", "WAL", "Largest process"], rows)

    assert not any(process.exitcode for process in processes)
    reports = [results.get() for _ in processes]
    sent = {name: sum(each[name] for each in reports) for name in reports[0]}
    totals = build_report(Queries.open(store), Filter(), 0).totals
    found = {"requests": totals.requests, "breaks": totals.breaks, "conversations": totals.conversations}
    print(f"\n{requests / seconds:,.0f} requests/s. Sent {json.dumps(sent)}; the store has {json.dumps(found)}.")
    assert sent == found | {"stored": sent["requests"]}
    assert not totals.unobserved


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1_000_000)
    parser.add_argument("--store", help="An empty, migrated PostgreSQL database. By default, a new SQLite file.")
    parser.add_argument("--retention-seconds", type=float, default=60)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        soak(options.requests, options.store or f"{folder}/store.db", options.retention_seconds)
