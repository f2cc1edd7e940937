"""`check` on large captures, and what a turn costs in the store."""

import json
import logging
import sqlite3
import sys
import tempfile
from contextlib import closing
from itertools import islice
from pathlib import Path

from benchmarks.harness import BIN, against, median_timed, table
from benchmarks.workload import Shape, Workload

SIZE = 10**9
_JSON_LOADS = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"
_CAPTURES = {
    "1 GB, 50 turns of 4 KB": (Shape(1, 50, 1700, 20), False, SIZE),
    "1 GB, 50 turns of 4 KB, broken": (Shape(1, 50, 1700, 20), True, SIZE),
    "1 GB, 50 turns of 1 KB": (Shape(1, 50, 300, 20), False, SIZE),
    "1 GB, 1,000 turns of 1 KB": (Shape(1, 1000, 300, 2), False, SIZE),
    "1 GB, 50 turns with images": (Shape(1, 50, 300, 2, image_bytes=100_000), False, SIZE),
}


def _write(path: Path, shape: Shape, broken: bool, size: int) -> None:
    with path.open("w") as file:
        for request, response in Workload(shape, broken).interleaved():
            line = {"url": "/v1/messages", "request": {"body": request}, "response": {"status": 200, "body": response}}
            if (size := size - file.write(json.dumps(line) + "\n")) < 0:
                return


def run() -> None:
    rows = []
    for name, (shape, broken, size) in _CAPTURES.items():
        with tempfile.TemporaryDirectory() as folder:
            _write(path := Path(folder, "capture.jsonl"), shape, broken, size)
            floor, _ = median_timed(sys.executable, "-c", _JSON_LOADS, path)
            seconds, memory = median_timed(BIN / "prefixwatch", "check", path, codes=(int(broken),))
            rows.append([name, floor, seconds, against(seconds / floor, at_most=2), against(memory, at_most=300)])
    table("Captures", ["Capture", "`json.loads`, s", "`check`, s", "ratio", "Peak MB"], rows)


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
