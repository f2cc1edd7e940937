"""What a turn costs in the store."""

import logging
import sqlite3
import tempfile
from contextlib import closing
from itertools import islice
from pathlib import Path

from benchmarks.harness import against, table
from benchmarks.workload import Shape, Workload


def run_store_size() -> None:
    import msgspec
    from opentelemetry.sdk.trace import TracerProvider
    from prometheus_client import CollectorRegistry

    from prefixwatch.model.exchange import Exchange
    from prefixwatch.runtime.observer import Observer
    from prefixwatch.settings import Settings

    logging.getLogger("prefixwatch").setLevel(logging.ERROR)
    rows = []
    for turns, conversations, broken in ((10, 1000, False), (1000, 10, False), (10, 1000, True)):
        workload, count = Workload(Shape(1, turns, 100, 10), broken), turns * conversations
        with tempfile.TemporaryDirectory() as folder:
            store = Path(folder, "store.db")
            observer = Observer(
                Settings(store=str(store), integration="support-bot", release="1.4.0"),
                CollectorRegistry(),
                TracerProvider(),
            )
            for number, (request, response) in enumerate(islice(workload.interleaved(), count)):
                headers = [(b"request-id", workload.id("req").encode()), (b"anthropic-organization-id", b"0" * 36)]
                bodies = {"request": msgspec.json.encode(request), "response": msgspec.json.encode(response)}
                observer.submit(
                    Exchange(url="/v1/messages", status=200, response_headers=headers, labels=observer.labels, **bodies)
                )
                if number % 100 == 0:
                    observer.flush(60)
            observer.close(60)
            with closing(sqlite3.connect(store)) as connection:
                assert connection.execute("SELECT count(*) FROM requests").fetchone() == (count,)
            size = store.stat().st_size / count
            rows.append(
                [f"{turns:,} turns" + ", broken on each" * broken, size if broken else against(size, at_most=1024)]
            )
    table("Store size", ["Conversations of", "Bytes per turn"], rows)
