"""Each page and `report`, on stores of 1 and 10 million requests.

A month of 60 series goes through the real pipeline. Its requests and breaks are then copied, and its counts multiplied,
by SQL: played through the pipeline, ten million would take half an hour.
"""

import logging
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from itertools import product
from pathlib import Path

import msgspec
import streamlit as st

from benchmarks.harness import BIN, against, table, timed
from benchmarks.workload import Shape, Workload
from prefixwatch.model.exchange import Exchange, Labels
from prefixwatch.model.tally import HOUR
from prefixwatch.runtime.loader import Loader
from prefixwatch.settings import DAY, Settings
from prefixwatch.store import schema
from prefixwatch.store.queries import Filter, Queries
from prefixwatch_dashboard import selection
from prefixwatch_dashboard.view import View
from prefixwatch_dashboard.views import conversation, finding, findings, overview, readiness

_MODELS = ("claude-fable-5-1", "claude-opus-5-5", "claude-sonnet-5-5")
_SERIES = list(product(_MODELS, range(4), range(5)))
_HOURS = 30 * 24


class _Unlinked(View):
    def link(self, *_: object, **__: object) -> None:
        """Links need a browser's session."""


def _month():
    healthy, broken = (Workload(Shape(1, 2, 100, 1, 0), each, seed=each) for each in (False, True))
    start = time.time() - _HOURS * HOUR
    for number, (hour, (model, account, integration)) in enumerate(product(range(_HOURS), _SERIES)):
        workload = broken if number % 13 == 0 else healthy
        labels, messages = Labels(f"app-{integration}", f"account-{account}", f"1.{hour // 72}"), workload.begin()
        for _ in range(2):
            request, response = (msgspec.json.encode(each | {"model": model}) for each in workload.step(messages))
            yield Exchange(
                url="/v1/messages",
                request=request,
                status=200,
                response=response,
                labels=labels,
                started=start + hour * HOUR,
            )


def _multiply(store: Path, factor: int) -> None:
    copies = f"(WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {factor - 1}) SELECT i FROM n)"
    with closing(sqlite3.connect(store)) as connection, connection:
        connection.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; PRAGMA cache_size = -4000000")
        indexes = connection.execute("SELECT name, sql FROM sqlite_master WHERE name GLOB 'requests_*'").fetchall()
        for name, _ in indexes:
            connection.execute(f"DROP INDEX {name}")
        connection.execute(
            "INSERT INTO requests SELECT NULL, time, abs(random()) / 8, 'msg_' || hex(randomblob(12)), "
            f"'req_' || hex(randomblob(12)), hex(randomblob(16)), detail, written FROM requests, {copies}"
        )
        for _, statement in indexes:
            connection.execute(statement)
        columns = ", ".join(column.name for column in schema.breaks.columns[1:])
        connection.execute(f"INSERT INTO breaks SELECT abs(random()) / 8, {columns} FROM breaks, {copies}")
        for rollup in (schema.hourly, schema.hourly_entries, schema.hourly_findings, schema.turns):
            counts = [column.name for column in rollup.columns if column.info.get("merge") == "add"]
            connection.execute(
                f"UPDATE {rollup.name} SET " + ", ".join(f"{name} = {name} * {factor}" for name in counts)
            )


def _times(store: Path) -> dict[str, float]:
    queries, where = Queries.open(str(store)), Filter(since=time.time() - 30 * DAY)
    example = queries.breaks(where, 1)[0]
    pages = {overview: "", findings: "", finding: example.finding, conversation: example.response_id, readiness: ""}
    times = {}
    for page, id in pages.items():
        runs = []
        for _ in range(4):
            st.query_params["id"] = id
            started = time.perf_counter()
            selection.draw(queries, where)
            page.draw(_Unlinked(queries, where, {}))
            runs.append(time.perf_counter() - started)
        times[page.__name__.rpartition(".")[2].capitalize()] = statistics.median(runs[1:])
    for words in ("report", "report --json"):
        times[f"`{words}`"] = statistics.median(
            timed(BIN / "prefixwatch", *words.split(), "--store", store)[0] for _ in range(3)
        )
    return times


def run() -> None:
    logging.disable(logging.WARNING)  # Streamlit warns of every call made without a browser.
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store.db")
        Loader.into(Settings(store=str(store))).load(_month())
        _multiply(store, 12)
        million = _times(store)
        _multiply(store, 10)
        ten_million = _times(store)
    rows = [
        [name, million[name], against(seconds, at_most=1), against(seconds / million[name], at_most=2)]
        for name, seconds in ten_million.items()
    ]
    table("Pages and report: seconds", ["View", "1 million requests", "10 million", "ratio"], rows)
