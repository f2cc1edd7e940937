"""CPU added to an application's calls, beside the peers."""

import sys

from benchmarks.harness import ROOT, environment_with, figure, table
from benchmarks.lockstep import Rounds, Subject, Traffic
from benchmarks.sessions import CAPTURED, MADE_UP

_PEERS = {
    "official": "opentelemetry-instrumentation-genai-anthropic==1.3b0",
    "openllmetry": "opentelemetry-instrumentation-anthropic==0.62.4",
    "openinference": "openinference-instrumentation-anthropic==3.1.0",
}
_COMMON = ("anthropic", "opentelemetry-sdk", "--constraints", str(ROOT / "constraints.txt"))
_PACES = (0, 5, 1)
_OURS = {"prefixwatch": Subject("prefixwatch")}


def compare(rows: list[Traffic]) -> None:
    peers = {name: Subject(name, environment_with(name, pin, *_COMMON)) for name, pin in _PEERS.items()}
    lines = []
    for traffic in rows:
        rounds = Rounds(traffic, _OURS | peers)
        ours, *theirs = (rounds.cost(name, "all") for name in ("prefixwatch", "openllmetry", "openinference"))
        line = [traffic, traffic.pace or "Flat out", rounds.bare("calls"), rounds.noise("all")]
        line += [ours, *theirs, ours.over(min(theirs), at_most=0.5)]
        ours, official = rounds.cost("prefixwatch", "caller"), rounds.cost("official", "caller")
        lines.append([*line, ours, official, ours.over(official, at_most=1)])
        print(*map(figure, lines[-1]), sep=" | ", file=sys.stderr)  # A whole run takes long.
    headings = ["Traffic", "Calls a second", "Calls", "Noise", "prefixwatch", "OpenLLMetry", "OpenInference", "Ratio"]
    table("CPU ms a call", [*headings, "Caller's thread", "OpenTelemetry's", "Ratio"], lines)


def run() -> None:
    compare([Traffic(name, pace) for name in MADE_UP for pace in _PACES])


def run_captured() -> None:
    compare([Traffic(name, pace) for name in CAPTURED for pace in _PACES])


def run_shapes() -> None:
    """The last row's calls are so far apart that each opens and closes the store."""
    compare([Traffic("large"), Traffic("stream"), Traffic("small", client="async"), Traffic("frameworks", 0.2)])
