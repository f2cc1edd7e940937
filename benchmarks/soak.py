"""Eight processes send a million requests through the SDK into one store. Nothing may be lost or doubled.

One conversation in ten is broken on every turn. Retention is short, so that the sizes have time to level off.
"""

import argparse
import asyncio
import json
import logging
import multiprocessing
import tempfile
import time
from pathlib import Path

from prometheus_client import REGISTRY

import prefixwatch
from benchmarks.harness import table
from benchmarks.subject import sender, synthetic_call
from benchmarks.workload import Shape, Workload
from prefixwatch.insights.report import build_report
from prefixwatch.settings import DAY
from prefixwatch.store.queries import Filter, Queries

_PROCESSES = 8
_SHAPE = Shape(1, 5, 200, 10)
_ROW_SECONDS = 60


def _stored() -> int:
    return int(REGISTRY.get_sample_value("prefixwatch_observations_stored_total"))


async def _send(number: int, options: argparse.Namespace, waiting, results) -> None:
    logging.getLogger("prefixwatch").addFilter(lambda record: not hasattr(record, "prefixwatch_cause"))
    prefixwatch.instrument(
        store=options.store,
        integration=f"app-{number}",
        retention_days=options.retention_seconds / DAY,
        beta_header="on",
    )
    send = sender("sync")
    healthy, broken = (Workload(_SHAPE, each, seed=time.time_ns() + number).interleaved() for each in (False, True))
    sent, started = {"requests": options.requests // _PROCESSES, "breaks": 0, "conversations": 0}, time.monotonic()
    for count in range(sent["requests"]):
        if (early := started + count * _PROCESSES / options.rate - time.monotonic()) > 0:
            time.sleep(early)
        request, response = next(broken if count % 10 == 9 else healthy)
        await send(*synthetic_call(request, response))
        sent["breaks"] += bool(response["input_transformations"])
        sent["conversations"] += len(request["messages"]) == 1
        if count % 200 == 0:
            waiting[number] = count + 1 - _stored()
    # A flush gives up on a store that others keep locked.
    assert any(prefixwatch.flush(120) for _ in range(60))
    waiting[number] = 0
    results.put(sent | {"stored": _stored()})


def _run(*arguments) -> None:
    asyncio.run(_send(*arguments))


def _megabytes(store: str, processes: list) -> list[float]:
    if "://" in store:
        with Queries.open(store).database.connect() as connection:
            query = "SELECT pg_database_size(current_database()), (SELECT sum(size)::bigint FROM pg_ls_waldir())"
            sizes = connection.exec_driver_sql(query).one()
    else:
        sizes = [path.stat().st_size if path.exists() else 0 for path in (Path(store), Path(f"{store}-wal"))]
    pages = [int(Path(f"/proc/{each.pid}/statm").read_text().split()[1]) for each in processes if each.is_alive()]
    return [size / 2**20 for size in (*sizes, max(pages, default=0) * 4096)]


def soak(options: argparse.Namespace) -> None:
    results, waiting = multiprocessing.Queue(), multiprocessing.Array("q", _PROCESSES, lock=False)
    started, rows = time.monotonic(), []
    processes = [multiprocessing.Process(target=_run, args=(n, options, waiting, results)) for n in range(_PROCESSES)]
    for process in processes:
        process.start()
    for process in processes:
        while process.join(_ROW_SECONDS) or process.is_alive():
            rows.append([round(time.monotonic() - started), *_megabytes(options.store, processes), sum(waiting)])
    seconds = time.monotonic() - started
    rows.append([round(seconds), *_megabytes(options.store, processes)[:2], "ended", sum(waiting)])
    table("Soak", ["Seconds", "Store, MB", "WAL, MB", "Largest process, MB", "Requests not yet stored"], rows)

    assert not any(process.exitcode for process in processes)
    reports = [results.get() for _ in processes]
    sent = {name: sum(each[name] for each in reports) for name in reports[0]}
    totals = build_report(Queries.open(options.store), Filter(), 0).totals
    found = {"requests": totals.requests, "breaks": totals.breaks, "conversations": totals.conversations}
    print(f"\n{sent['requests'] / seconds:,.0f} requests/s. Sent {json.dumps(sent)}; found {json.dumps(found)}.")
    assert sent == found | {"stored": sent["requests"]}
    assert not totals.unobserved


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("--requests", type=int, default=1_000_000)
        parser.add_argument("--rate", type=float, default=1000, help="Requests a second in all, or inf.")
        parser.add_argument(
            "--store", default=f"{folder}/store.db", help="An empty, migrated database. By default, a new SQLite file."
        )
        parser.add_argument("--retention-seconds", type=float, default=60)
        soak(parser.parse_args())
