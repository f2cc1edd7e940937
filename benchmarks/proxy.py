"""The proxy beside LiteLLM's passthrough. The proxy has one core, and the load and the upstream share the other."""

import asyncio
import os
import random
import socket
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections import defaultdict
from pathlib import Path

import uvloop

from benchmarks.harness import BIN, ENVIRONMENT, ROUNDS, against, environment_with, peak_megabytes, table
from benchmarks.load import Load
from benchmarks.workload import PEER_SHAPES

_SECONDS = 5
_CONNECTIONS = 32
_SHAPES = {name: PEER_SHAPES[name] for name in ("small", "medium")}


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


async def _drive(load: Load, port: int, path: bytes, connections: int, seconds: float) -> tuple[list[float], float]:
    latencies, started = [], time.perf_counter()
    await asyncio.gather(*(load.client(port, path, started + seconds, latencies) for _ in range(connections)))
    return latencies, started


def _stored(port: int) -> float:
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as response:
        return next(
            float(line.split()[1]) for line in response if line.startswith(b"prefixwatch_observations_stored_total")
        )


async def _measure(name: str, litellm: Path, load: Load, folder: str) -> dict[str, float]:
    upstream = await asyncio.start_server(load.upstream, "127.0.0.1", 0, limit=2**22)
    upstream_port, port = upstream.sockets[0].getsockname()[1], _free_port()
    url = f"http://127.0.0.1:{upstream_port}"
    command, path = [BIN / "prefixwatch", "proxy", "--upstream", url, "--store", f"{folder}/store.db"], b"/v1/messages"
    if name == "litellm":
        command, path = [litellm / "litellm", "--host=127.0.0.1"], b"/anthropic/v1/messages"
    lists = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS", "AUTOROUTER_PRESETS", "POLICY_TEMPLATES")
    offline = {f"LITELLM_LOCAL_{each}": "True" for each in lists}
    env = (
        ENVIRONMENT
        | offline
        | {
            "ANTHROPIC_API_BASE": url,
            "ANTHROPIC_API_KEY": "x",
            "LITELLM_MASTER_KEY": "sk-bench",
            "LITELLM_LOG": "ERROR",
        }
    )
    own, other = sorted(os.sched_getaffinity(0))[:2]
    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(
        ["taskset", "-c", str(other), *command, f"--port={port}"], env=env, cwd=folder, **quiet
    ) as process:
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {own})
        try:
            while process.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                await asyncio.sleep(0.1)
            warm_up, _ = await _drive(load, port, path, 1, 1)
            direct, _ = await _drive(load, upstream_port, path, 1, 0.5)
            single, _ = await _drive(load, port, path, 1, 2)
            latencies, started = await _drive(load, port, path, _CONNECTIONS, _SECONDS)
            # The clock runs until the last observation is stored.
            while name == "prefixwatch" and _stored(port) < len(warm_up + single + latencies):
                assert time.perf_counter() < started + 30, "an observation was dropped"
                await asyncio.sleep(0.1)
            return {
                "rate": len(latencies) / (time.perf_counter() - started),
                "added": (statistics.median(single) - statistics.median(direct)) * 1000,
                "memory": peak_megabytes(process.pid),
            }
        finally:
            os.sched_setaffinity(0, cores)
            process.terminate()
            upstream.close()


def run() -> None:
    litellm = environment_with("litellm", "litellm[proxy]==1.108.0")
    rows = [(shape, broken) for broken in (False, True) for shape in _SHAPES]
    # LiteLLM does the same work whether or not a conversation is broken.
    subjects = [(*row, "prefixwatch") for row in rows] + [(shape, False, "litellm") for shape in _SHAPES]
    runs = defaultdict(list)
    for _ in range(ROUNDS):
        for shape, broken, name in random.sample(subjects, len(subjects)):
            with tempfile.TemporaryDirectory() as folder:
                runs[shape, broken, name].append(
                    uvloop.run(_measure(name, litellm, Load(_SHAPES[shape], broken), folder))
                )
    lines = []
    for shape, broken in rows:
        line: list[object] = [f"{shape}, broken" if broken else shape]
        for key, goal in (("rate", {"at_least": 25}), ("added", {"at_most": 0.1}), ("memory", {"at_most": 0.25})):
            ours, theirs = (
                statistics.median(run[key] for run in runs[subject])
                for subject in ((shape, broken, "prefixwatch"), (shape, False, "litellm"))
            )
            line += [ours, theirs, against(ours / theirs, **goal)]
        lines.append(line)
    headings = [
        "Traffic",
        "Requests/s",
        "LiteLLM",
        "ratio",
        "ms added",
        "LiteLLM",
        "ratio",
        "Peak MB",
        "LiteLLM",
        "ratio",
    ]
    table("Proxy", headings, lines)
