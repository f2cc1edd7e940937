"""Start-up, memory, a scrape, and the worst stall of an event loop."""

import asyncio
import gc
import json
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

from benchmarks.harness import BIN, ENVIRONMENT, ROOT, table, timed
from benchmarks.workload import MODEL, PEER_SHAPES, Workload

_STALL_SECONDS = 20


def _median(*command: object) -> list[float]:
    return [statistics.median(values) for values in zip(*(timed(*command) for _ in range(5)), strict=True)]


def _start_up(folder: str) -> None:
    request, response = next(Workload(PEER_SHAPES["small"], broken=False).interleaved())
    (capture := Path(folder, "one.jsonl")).write_text(json.dumps({"request": request, "response": response}))
    programs = (
        "pass",
        "import prefixwatch",
        "import anthropic",
        "import anthropic, prefixwatch; prefixwatch.instrument()",
    )
    rows = [[f"`python -c '{program}'`", *_median(sys.executable, "-c", program)] for program in programs]
    rows.append(["`prefixwatch --help`", *_median(BIN / "prefixwatch", "--help")])
    rows.append(["`prefixwatch check`, one request", *_median(BIN / "prefixwatch", "check", capture)])
    table("Start-up", ["Command", "Seconds", "Peak MB"], rows)


def _scrape() -> None:
    from prometheus_client import CollectorRegistry, generate_latest

    from prefixwatch.telemetry.definitions import REQUESTS
    from prefixwatch.telemetry.prometheus import metrics_in
    from prefixwatch.telemetry.samples import MAX_SERIES, Sample

    rows = []
    for count in (10, MAX_SERIES):
        metrics_in(registry := CollectorRegistry()).apply(
            Sample(REQUESTS, (MODEL, str(n % 20), str(n // 20), "clean"), 1) for n in range(count)
        )
        started = time.perf_counter()
        lines = generate_latest(registry).count(b"\n")
        rows.append([count, lines, (time.perf_counter() - started) * 1000])
    table("A scrape", ["Combinations of model, account and integration", "Lines", "ms"], rows)


async def _stalls(name: str, shape_name: str) -> list[float]:
    """How late a 1 ms timer fires while calls go on, counting only the time between the SDK's own calls."""
    from benchmarks.subject import Upstream, clients, instrument

    shape, upstream, lateness = PEER_SHAPES[shape_name], Upstream(), []
    _, messages = clients(upstream, is_async=True)
    steps = Workload(shape, broken=True).interleaved()
    with tempfile.TemporaryDirectory() as folder:
        flush = instrument(name, f"{folder}/store.db") if name != "bare" else lambda: None
        for calls, until in ((shape.conversations, float("inf")), (None, _STALL_SECONDS)):
            lateness, until = [], time.perf_counter() + until
            for request, response in islice(steps, calls):
                upstream.prepare(response, 0)
                await messages.create(**request)
                for _ in range(3):
                    started = time.perf_counter()
                    await asyncio.sleep(0.001)
                    lateness.append((time.perf_counter() - started - 0.001) * 1000)
                if time.perf_counter() > until:
                    break
            flush()
            gc.collect()  # The imports have made a full collection due. Any later one counts.
    return [statistics.quantiles(lateness, n=100, method="inclusive")[98], max(lateness)]


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _start_up(folder)
    _scrape()
    rows = []
    for shape in ("small", "medium", "large"):
        commands = ([sys.executable, "-m", __name__, name, shape] for name in ("bare", "prefixwatch"))
        rows.append(
            [
                f"{shape}, broken",
                *(n for each in commands for n in json.loads(subprocess.check_output(each, cwd=ROOT, env=ENVIRONMENT))),
            ]
        )
    table(
        "Stalls of an asyncio loop: ms",
        ["Traffic", "Bare: 99th percentile", "worst", "With prefixwatch: 99th percentile", "worst"],
        rows,
    )


if __name__ == "__main__":
    print(json.dumps(asyncio.run(_stalls(*sys.argv[1:]))))
