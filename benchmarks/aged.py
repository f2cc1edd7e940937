"""What a request costs on a store of 10 million, beside an empty one, and what ageing it out costs later.

Some requests go through the pipeline. SQL then copies their rows under new keys, dated over the whole of retention.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from itertools import islice

import msgspec
from sqlalchemy import func, select

from benchmarks.harness import ENVIRONMENT, table
from benchmarks.lockstep import Rounds, Subject, Traffic
from benchmarks.workload import SHAPES, Workload
from prefixwatch.model.exchange import Exchange
from prefixwatch.runtime.loader import Loader
from prefixwatch.settings import DAY, Settings
from prefixwatch.store import schema
from prefixwatch.store.clock import StoreClock
from prefixwatch.store.database import Database
from prefixwatch.store.location import Location
from prefixwatch.store.retention import LEDGER_GENERATIONS, Retention
from support.programs import Postgres

REQUESTS = int(os.environ.get("REQUESTS", 10_000_000))
_SAMPLE = 1_500
_SWEEPS = 50
_KEY = "the benchmark's key"
_SETTINGS = Settings()
_PERIOD = int(_SETTINGS.retention_days * DAY)
_LEASE = int(_PERIOD * 1.25)
# How full a table's pages are once random keys have come and gone for long. PostgreSQL leaves room by itself.
_FILL = {"sqlite": 0.82, "postgresql": 1.0}
_DIALECTS = {
    "sqlite": {"random": "abs(random() / 2)", "hex": "hex(randomblob(12))"},
    "postgresql": {"random": "(random() * 4e18)::bigint", "hex": "left(md5(random()::text), 24)"},
}


def _exchanges() -> Iterator[Exchange]:
    for request, response in islice(Workload(SHAPES["small"], broken=False).interleaved(), _SAMPLE):
        bodies = {"request": msgspec.json.encode(request), "response": msgspec.json.encode(response)}
        yield Exchange(url="/v1/messages", status=200, **bodies)


def _age(store: str) -> None:
    Loader.into(Settings(store=store, key=_KEY), skip_repeats=False).load(_exchanges())
    with Database.at(Location(store)).connect() as connection:
        run, now, sql = connection.exec_driver_sql, int(time.time()), _DIALECTS[connection.dialect.name]
        is_sqlite = connection.dialect.name == "sqlite"
        for setting in ("PRAGMA journal_mode = OFF", "PRAGMA synchronous = OFF") if is_sqlite else ():
            run(setting).close()

        def copy(name: str, copies: int, columns: str, values: str) -> None:
            """In `values`, `{n}` counts the new rows, and `{total}` is their number."""
            run(f"CREATE TEMPORARY TABLE sample AS SELECT row_number() OVER () AS place, * FROM {name}")
            rows = run("SELECT count(*) FROM sample").scalar_one()
            run(f"DELETE FROM {name}")
            counter = f"SELECT CAST(0 AS bigint) UNION ALL SELECT i + 1 FROM copies WHERE i < {copies - 1}"
            values = values.format(n=f"(i * {rows} + place)", total=copies * rows, **sql)
            run(
                f"INSERT INTO {name} ({columns}) WITH RECURSIVE copies(i) AS ({counter}) "
                f"SELECT {values} FROM copies CROSS JOIN sample"
            )
            run("DROP TABLE sample")
            connection.commit()

        for index in schema.requests.indexes:
            index.drop(connection)
        written = f"{now - _PERIOD} + {{n}} * {_PERIOD} / {{total}}"
        copy(
            "requests",
            REQUESTS // _SAMPLE,
            "time, conversation, response_id, request_id, trace_id, detail, pattern, written",
            f"{written}, {{n}} / 3, 'msg_' || {{hex}}, 'req_' || {{hex}}, {{hex}}, detail, pattern, {written}",
        )
        for index in schema.requests.indexes:
            index.create(connection)
        key, lease = f"{{n}} * ({2**61} / {{total}})", _LEASE / _PERIOD
        written = f"{now - _LEASE} + {{n}} * {_LEASE} / {{total}}"
        copy("marks", int(REQUESTS * lease / _SAMPLE), "key, claimant, written", f"{key}, claimant, {written}")
        # Rows that are inserted in order fill their pages. Those that are dated too early are deleted, to leave room.
        fill = _FILL[connection.dialect.name]
        written = f"{now} - CAST(mod({{random}} / 1000000000, {int(_LEASE / fill)}) AS bigint)"
        copy("ledger", int(REQUESTS * lease / fill / _SAMPLE), "key, value, written", f"{key}, value, {written}")
        run(f"DELETE FROM ledger WHERE written < {now - _LEASE}")
        connection.commit()
        if is_sqlite:
            run("PRAGMA journal_mode = WAL").close()
        else:
            run("ANALYZE")
            connection.commit()


def _ageing_out(store: str) -> float:
    """The CPU ms of deleting part of the ledger's oldest generation, for each request that wrote it."""
    retention, cutoff = Retention(_SETTINGS, StoreClock(_SETTINGS)), time.time() - _LEASE * (1 - 1 / LEDGER_GENERATIONS)
    with Database.at(Location(store)).open_for_writing() as connection:
        started = time.process_time()
        deleted = sum(retention.sweep_slice(connection, schema.ledger, cutoff) for _ in range(_SWEEPS))
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()
        seconds = time.process_time() - started
        requests = deleted / connection.scalar(select(func.count()).select_from(schema.ledger)) * REQUESTS * 1.25
    return seconds * 1000 / requests


def _row(name: str, empty: str, aged: str) -> list[object]:
    _age(aged)
    os.sync()
    subjects = {"empty": Subject("prefixwatch", store=empty), "aged": Subject("prefixwatch", store=aged)}
    rounds = Rounds(Traffic("small"), subjects)
    on_empty, on_aged = rounds.cost("empty", "all"), rounds.cost("aged", "all")
    return [name, on_empty, on_aged, on_aged.over(on_empty, at_most=1.25), _ageing_out(aged)]


def _on_sqlite() -> list[object]:
    with tempfile.TemporaryDirectory() as folder:
        return _row("SQLite", "", f"{folder}/aged.db")


def _on_postgres() -> list[object]:
    server = Postgres()
    try:
        server.start()
        return _row("PostgreSQL", server.new_database(), server.new_database())
    finally:
        server.stop()
        shutil.rmtree(server.folder)


def run() -> None:
    ENVIRONMENT["PREFIXWATCH_KEY"] = _KEY
    headings = ["Store", "CPU ms: empty", "aged", "Ratio", "Ageing out: CPU ms"]
    table(f"A store of {REQUESTS:,} requests, for each new one", headings, [_on_sqlite(), _on_postgres()])
