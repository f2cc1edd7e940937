"""Start-up, memory, a scrape, attaching, and the stalls of an event loop."""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks.harness import BIN, ENVIRONMENT, ROOT, against, median_timed, table
from benchmarks.subject import instrument, sender, synthetic_call
from benchmarks.workload import MODEL, SHAPES, Workload

_STALL_SECONDS = 20


def _start_up(folder: str) -> None:
    request, response = next(Workload(SHAPES["small"], broken=False).interleaved())
    (capture := Path(folder, "one.jsonl")).write_text(json.dumps({"request": request, "response": response}))
    programs = (
        "pass",
        "import prefixwatch",
        "import anthropic",
        "import anthropic, prefixwatch; prefixwatch.instrument()",
    )
    rows = [[f"`python -c '{program}'`", *median_timed(sys.executable, "-c", program)] for program in programs]
    rows.append(["`prefixwatch --help`", *median_timed(BIN / "prefixwatch", "--help")])
    rows.append(["`prefixwatch check`, one request", *median_timed(BIN / "prefixwatch", "check", capture)])
    table("Start-up", ["Command", "Seconds", "Peak MB"], rows)


def _instrument() -> None:
    def medians(name: str) -> list[float]:
        runs = [_in_new_process("first_call", name) for _ in range(5)]
        return [statistics.median(values) for values in zip(*runs, strict=True)]

    (_, bare), (instrumenting, first_call) = medians("bare"), medians("prefixwatch")
    headings = ["Import and `instrument()`", "First call: bare", "with prefixwatch"]
    table("Attaching: ms", headings, [[instrumenting, bare, first_call]])


def _in_new_process(*arguments: str) -> list[float]:
    return json.loads(subprocess.check_output([sys.executable, "-m", __name__, *arguments], cwd=ROOT, env=ENVIRONMENT))


async def first_call(store: str, name: str) -> list[float]:
    send, step = sender("sync"), next(Workload(SHAPES["small"], broken=False).interleaved())
    started = time.perf_counter()
    flush = instrument(name, store)
    attached = time.perf_counter()
    await send(*synthetic_call(*step))
    times = [(attached - started) * 1000, (time.perf_counter() - attached) * 1000]
    flush()
    return times


def _scrape() -> None:
    """Every known value of every label, on every combination."""
    from prometheus_client import CollectorRegistry, generate_latest

    from prefixwatch.telemetry.cardinality import MAX_COMBINATIONS
    from prefixwatch.telemetry.definitions import METRICS
    from prefixwatch.telemetry.prometheus import metrics_in
    from prefixwatch.telemetry.samples import Sample

    rows = []
    for count in (10, MAX_COMBINATIONS):
        metrics_in(registry := CollectorRegistry()).apply(
            Sample(metric.name, (MODEL, str(n % 20), str(n // 20), *own), 1)
            for n in range(count)
            for metric in METRICS.values()
            for own in metric.known_values
            if metric.per_series
        )
        samples = sum(len(family.samples) for family in registry.collect())
        milliseconds = statistics.median(timeit.repeat(partial(generate_latest, registry), number=1)) * 1000
        rows.append([count, against(samples, at_most=16_000), against(milliseconds, at_most=100)])
    table("A scrape", ["Combinations of model, account and integration", "Samples", "ms"], rows)


async def stalls(store: str, name: str, shape_name: str) -> list[float]:
    """How late a 1 ms timer fires while calls go on, counting only the time between the SDK's own calls."""
    shape, send, flush = SHAPES[shape_name], sender("async"), instrument(name, store)
    steps = Workload(shape, broken=True).interleaved()
    for step in islice(steps, shape.conversations):
        await send(*synthetic_call(*step))
    flush()
    lateness, until = [], time.perf_counter() + _STALL_SECONDS
    while time.perf_counter() < until:
        await send(*synthetic_call(*next(steps)))
        for _ in range(3):
            started = time.perf_counter()
            await asyncio.sleep(0.001)
            lateness.append((time.perf_counter() - started - 0.001) * 1000)
    flush()
    return [statistics.quantiles(lateness, n=100, method="inclusive")[98], max(lateness)]


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _start_up(folder)
    _instrument()
    _scrape()
    rows = []
    for shape in ("small", "medium", "large"):
        bare, (late, worst) = (_in_new_process("stalls", name, shape) for name in ("bare", "prefixwatch"))
        rows.append([f"{shape}, broken", *bare, against(late, at_most=2), worst])
    headings = ["Traffic", "Bare: 99th percentile", "worst", "With prefixwatch: 99th percentile", "worst"]
    table("Stalls of an asyncio loop: ms", headings, rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure = {"first_call": first_call, "stalls": stalls}[sys.argv[1]]
        print(json.dumps(asyncio.run(measure(f"{folder}/store.db", *sys.argv[2:]))))
