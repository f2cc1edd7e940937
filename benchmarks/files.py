"""What a turn costs in the store."""

import logging
import os
import sqlite3
import tempfile
from contextlib import closing
from itertools import islice
from pathlib import Path
from random import Random

from benchmarks.harness import against, table
from benchmarks.sessions import CAPTURED, FOR_SIZE, MADE_UP, plays, sessions_of

TURNS = int(os.environ.get("TURNS", "10000"))
_TABLES = ("ledger", "requests", "breaks")
_BYTES_BY_TABLE = "SELECT tbl_name, sum(pgsize) FROM dbstat JOIN sqlite_schema USING (name) GROUP BY tbl_name"


def run_store_size() -> None:
    logging.getLogger("prefixwatch").setLevel(logging.ERROR)
    rows = []
    for name in (*MADE_UP, *FOR_SIZE, *CAPTURED):
        with tempfile.TemporaryDirectory() as folder:
            _fill(store := Path(folder, "store.db"), name)
            with closing(sqlite3.connect(store)) as connection:
                assert connection.execute("SELECT count(*) FROM requests").fetchone() == (TURNS,)
                (breaks,) = connection.execute("SELECT count(*) FROM breaks WHERE kind = 'edit'").fetchone()
                sizes = dict(connection.execute(_BYTES_BY_TABLE))
            size = against(store.stat().st_size / TURNS, at_most=1024)
            rows.append([name, breaks / TURNS, size, *[sizes[each] / TURNS for each in _TABLES]])
    table("Store size", ["Sessions", "Breaks a turn", "Bytes a turn", *[f"In `{each}`" for each in _TABLES]], rows)


def _fill(store: Path, sessions: str) -> None:
    """Each call has a trace, a call site and the API's headers, as in a service."""
    from opentelemetry.sdk.trace import TracerProvider
    from prometheus_client import CollectorRegistry

    from prefixwatch.model.exchange import CallSite, Exchange
    from prefixwatch.runtime.observer import Observer
    from prefixwatch.settings import Settings

    settings, random = Settings(store=str(store), integration="support-bot", release="1.4.0"), Random(0)
    observer = Observer(settings, CollectorRegistry(), TracerProvider())
    for number, turn in enumerate(islice(plays(sessions_of(sessions), random), TURNS)):
        request_id = f"req_{random.randbytes(12).hex()}".encode()
        exchange = Exchange(
            url="/v1/messages",
            request=turn.request,
            status=turn.status,
            response_headers=[(b"request-id", request_id), (b"anthropic-organization-id", b"0" * 36)],
            response=turn.response,
            labels=observer.labels,
            call_site=CallSite(("app/agent.py:41 in run", "app/main.py:12 in main")),
            process="support-bot-7d9f8b6c54-x2k4q:7",
        )
        observer.submit(exchange)
        if number % 100 == 0:
            observer.flush(60)
    observer.close(60)
