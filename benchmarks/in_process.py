"""CPU added to SDK calls, beside the peers."""

import json
import random
import statistics
import subprocess
from collections import defaultdict

from benchmarks.harness import BIN, ENVIRONMENT, ROOT, ROUNDS, against, environment_with, table
from benchmarks.workload import OTHER_SHAPES, PEER_SHAPES

_PEERS = {
    "official": "opentelemetry-instrumentation-genai-anthropic==1.3b0",
    "openllmetry": "opentelemetry-instrumentation-anthropic==0.62.4",
    "openinference": "openinference-instrumentation-anthropic==3.1.0",
}
_COMMON = ("anthropic==2.25.0", "opentelemetry-sdk")


def _measure(rows: list[tuple[str, str, str]], rounds: int) -> dict[tuple[str, str, str], dict[str, dict[str, float]]]:
    programs = {"prefixwatch": BIN} | {name: environment_with(name, pin, *_COMMON) for name, pin in _PEERS.items()}
    runs = defaultdict(list)
    for _ in range(rounds):
        for row in random.sample(rows, len(rows)):
            for name in random.sample(list(programs), len(programs)):
                command = [programs[name] / "python", "-m", "benchmarks.subject", name, *row]
                runs[row, name].append(json.loads(subprocess.check_output(command, cwd=ROOT, env=ENVIRONMENT)))
    return {
        row: {
            name: {key: statistics.median(run[key] for run in runs[row, name]) for key in runs[row, name][0]}
            for name in programs
        }
        for row in rows
    }


def _report(title: str, rows: list[tuple[str, str, str]], rounds: int) -> None:
    lines = []
    for (shape, health, mode), costs in _measure(rows, rounds).items():
        ours = costs["prefixwatch"]
        lightest = min(costs[name]["caller"] for name in _PEERS)
        totals = [costs[name]["total"] for name in ("openllmetry", "openinference")]
        name = ", ".join(word for word in (shape, health, mode) if word not in ("healthy", "sync"))
        caller = [ours["caller"], lightest, against(ours["caller"] / lightest, at_most=0.25)]
        lines.append(
            [name, ours["bare"], *caller, ours["total"], *totals, against(ours["total"] / min(totals), at_most=0.5)]
        )
    headings = [
        "Traffic",
        "Bare SDK",
        "Caller: ours",
        "lightest peer",
        "ratio",
        "All: ours",
        "OpenLLMetry",
        "OpenInference",
        "ratio",
    ]
    table(f"{title}: CPU ms per call", headings, lines)


def run() -> None:
    _report(
        "The peers' shapes",
        [(shape, health, "sync") for health in ("healthy", "broken") for shape in PEER_SHAPES],
        ROUNDS,
    )


def run_other_shapes() -> None:
    rows = [(shape, "healthy", "async") for shape in ("small", "medium", "small stream")]
    rows += [(shape, "healthy", "sync") for shape in OTHER_SHAPES]
    rows += [(shape, "broken", "sync") for shape in ("200 tools", "1,000 turns", "500-line system prompt")]
    _report("Other shapes", rows, 1)
