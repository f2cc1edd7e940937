"""Plays the same traffic in several processes, which take turns, so that a machine whose speed drifts slows all alike.

A subject's cost is its process's CPU less a bare one's. A second bare process is the control.
"""

import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import BIN, ENVIRONMENT, ROOT, ROUNDS, against, figure

CALLS = 20_000
SECONDS = float(os.environ.get("SECONDS_A_ROUND", 30))
_WARM_UP_CALLS = 60
# Long enough that most of our worker's batches compete with the caller, as they do in production.
_TURN_SECONDS = 0.1
_BELOW_NOISE = "below noise"
# Otherwise glibc returns each large body's pages and faults them in again, but not in a process that keeps bodies for
# a while, as ours does. That made our cost on large requests negative.
_KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**30), "MALLOC_MMAP_THRESHOLD_": str(2**25)}


class Traffic(NamedTuple):
    name: str
    """Of some sessions, or of a synthetic shape with or without ", broken"."""
    pace: float = 0
    """Calls a second. 0 is flat out."""
    client: str = "sync"

    def __str__(self) -> str:
        return self.name + (", async" if self.client == "async" else "")


class Subject(NamedTuple):
    name: str
    programs: Path = BIN
    store: str = ""
    """By default, a new SQLite file."""


class Cost(NamedTuple):
    """What a subject adds to a call: the median of the rounds, and the control's largest difference in any."""

    value: float
    noise: float

    @property
    def is_below_noise(self) -> bool:
        return self.value <= self.noise

    def __str__(self) -> str:
        return _BELOW_NOISE if self.is_below_noise else figure(self.value)

    def over(self, other: "Cost", *, at_most: float) -> str:
        if other.is_below_noise:
            return "can't tell"
        if self.is_below_noise:
            bound = self.noise / other.value
            return f"under {bound:.2g}" if bound <= at_most else "can't tell"
        return against(self.value / other.value, at_most=at_most)


class Rounds:
    def __init__(self, traffic: Traffic, subjects: dict[str, Subject]) -> None:
        everyone = {"bare": Subject("bare"), "control": Subject("bare")} | subjects
        self._rounds = [_round(traffic, everyone) for _ in range(ROUNDS)]

    def bare(self, measure: str) -> float:
        return statistics.median(each["bare"][measure] for each in self._rounds)

    def noise(self, measure: str) -> float:
        return max(map(abs, self._added("control", measure)))

    def cost(self, subject: str, measure: str) -> Cost:
        return Cost(statistics.median(self._added(subject, measure)), self.noise(measure))

    def _added(self, subject: str, measure: str) -> list[float]:
        return [each[subject][measure] - each["bare"][measure] for each in self._rounds]


def _round(traffic: Traffic, subjects: dict[str, Subject]) -> dict[str, dict[str, float]]:
    seed = str(random.getrandbits(32))
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        processes = {}
        for number, (title, subject) in enumerate(subjects.items()):
            command = [subject.programs / "python", "-m", "benchmarks.subject", subject.name, traffic.name]
            process = subprocess.Popen(
                [*command, traffic.client, seed, subject.store or f"{folder}/{number}.db"],
                cwd=ROOT,
                env=ENVIRONMENT | _KEEP_FREED_MEMORY | {"PYTHONHASHSEED": seed},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            processes[title] = stack.enter_context(process)

        def take_turns(calls: int) -> dict[str, str]:
            return {title: _ask(processes[title], calls) for title in random.sample(list(processes), len(processes))}

        for _ in range(_WARM_UP_CALLS // 5):
            take_turns(5)
        take_turns(0)
        made, calls, started = 0, 1, time.monotonic()
        while made < CALLS and (seconds := time.monotonic() - started) < SECONDS:
            if traffic.pace:
                time.sleep(max(0.0, made / traffic.pace - seconds))
            elif made:
                calls = min(CALLS - made, max(1, round(_TURN_SECONDS * len(processes) * made / seconds)))
            take_turns(calls)
            made += calls
        return {title: json.loads(answer) for title, answer in take_turns(0).items()}


def _ask(process: subprocess.Popen, calls: int) -> str:
    print(calls, file=process.stdin, flush=True)
    if not (answer := process.stdout.readline()):
        raise RuntimeError(f"{process.args} failed")
    return answer
