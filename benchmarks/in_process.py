"""CPU added to an application's calls, beside the peers."""

import sys

from benchmarks.harness import ROOT, environment_with, figure, table
from benchmarks.lockstep import Rounds, Subject, Traffic
from benchmarks.workload import OTHER_SHAPES, PEER_SHAPES

_PEERS = {
    "official": "opentelemetry-instrumentation-genai-anthropic==1.3b0",
    "openllmetry": "opentelemetry-instrumentation-anthropic==0.62.4",
    "openinference": "openinference-instrumentation-anthropic==3.1.0",
}
_COMMON = ("anthropic", "opentelemetry-sdk", "--constraints", str(ROOT / "constraints.txt"))
_OURS = {"prefixwatch": Subject("prefixwatch")}


def compare(rows: list[Traffic]) -> None:
    peers = {name: Subject(name, environment_with(name, pin, *_COMMON)) for name, pin in _PEERS.items()}
    totals, callers = [], []
    for traffic in rows:
        rounds = Rounds(traffic, _OURS | peers)
        ours, *theirs = (rounds.cost(name, "all") for name in ("prefixwatch", "openllmetry", "openinference"))
        start = [traffic, rounds.bare("calls"), rounds.bare("all"), rounds.noise("all")]
        totals.append([*start, ours, *theirs, ours.over(min(theirs), at_most=0.5)])
        ours, lightest = rounds.cost("prefixwatch", "caller"), min(rounds.cost(name, "caller") for name in peers)
        callers.append([traffic, rounds.noise("caller"), ours, lightest, ours.over(lightest, at_most=0.25)])
        print(*map(figure, totals[-1] + callers[-1][1:]), sep=" | ", file=sys.stderr)  # A whole run takes long.
    headings = ["Traffic", "Calls", "Bare", "Noise", "prefixwatch", "OpenLLMetry", "OpenInference", "Ratio"]
    table("All threads: CPU ms a call", headings, totals)
    table("The caller's thread: CPU ms a call", ["Traffic", "Noise", "prefixwatch", "Lightest peer", "Ratio"], callers)


def run() -> None:
    rows = [Traffic(shape, health) for shape in PEER_SHAPES for health in ("healthy", "broken")]
    compare([*rows, *(Traffic(shape, client="async") for shape in ("small", "medium"))])


def run_other_shapes() -> None:
    broken = ("small, no thinking", "1,000 turns", "500-line system prompt")
    compare([*map(Traffic, OTHER_SHAPES), *(Traffic(shape, "broken") for shape in broken)])


def run_http() -> None:
    """No peer observes a hand-written client."""
    lines = []
    for client, shape in (("httpx", "small"), ("httpx", "medium"), ("httpx, not Claude", "small")):
        rounds = Rounds(traffic := Traffic(shape, client=client), _OURS)
        costs = [rounds.cost("prefixwatch", measure) for measure in ("caller", "all")]
        lines.append([traffic, rounds.bare("all"), rounds.noise("all"), *costs])
    table("The HTTP tap: CPU ms a call", ["Traffic", "Bare", "Noise", "Caller's thread", "All threads"], lines)
