"""The proxy beside LiteLLM's Rust gateway. Each has one core, and the load and the upstream share the other."""

import asyncio
import json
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

from benchmarks.harness import BIN, ENVIRONMENT, ROOT, ROUNDS, against, environment_with, table
from benchmarks.load import KEY, Load
from benchmarks.sessions import MADE_UP, sessions_of
from benchmarks.workload import MODEL
from support.programs import free_port

_SECONDS = float(os.environ.get("PROXY_SECONDS", 25))
_CONNECTIONS = 32
_LITELLM_LISTS = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS", "AUTOROUTER_PRESETS", "POLICY_TEMPLATES")
_LITELLM_SETTINGS = {f"LITELLM_LOCAL_{each}": "True" for each in _LITELLM_LISTS} | {
    "LITELLM_LOG": "ERROR",
    "LITELLM_RUST_FIRST": "true",
    "RUST_LOG": "error",
}
# Each subject must show this in its responses, so that no fallback is measured in its place.
_PROOF = {"prefixwatch": b"x-prefixwatch-observed", "litellm": b"x-litellm-gateway: rust"}


async def _drive(load: Load, port: int, connections: int, seconds: float, proof: bytes = b"") -> list[float]:
    latencies, until = [], time.perf_counter() + seconds
    await asyncio.gather(*(load.client(port, proof, until, latencies) for _ in range(connections)))
    return latencies


def _counted(port: int, metric: str) -> float:
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as response:
        return sum(float(line.split()[-1]) for line in response if line.startswith(f"prefixwatch_{metric}".encode()))


def _command(name: str, upstream: str, folder: str) -> list[object]:
    if name == "prefixwatch":
        return [BIN / "prefixwatch", "proxy", "--beta-header", "--upstream", upstream, "--store", f"{folder}/store.db"]
    overrides = str(ROOT / "benchmarks" / "litellm-overrides.txt")
    programs = environment_with("litellm", "litellm[proxy]==1.114.3", "--overrides", overrides)
    model = {"model": f"anthropic/{MODEL}", "api_base": upstream, "api_key": "x"}
    config = Path(folder, "config.yaml")
    # The Rust gateway leaves a request to Python unless the key is in this file.
    settings = {"model_list": [{"model_name": MODEL, "litellm_params": model}], "general_settings": {"master_key": KEY}}
    config.write_text(json.dumps(settings))
    return [programs / "litellm", "--host=127.0.0.1", "--config", config]


async def _measure(name: str, load: Load, folder: str) -> dict[str, float]:
    upstream = await asyncio.start_server(load.upstream, "127.0.0.1", 0, limit=2**22)
    upstream_port, port, cores = upstream.sockets[0].getsockname()[1], free_port(), os.sched_getaffinity(0)
    own, other = sorted(cores)[:2]
    command = ["taskset", "-c", str(other), *_command(name, f"http://127.0.0.1:{upstream_port}", folder)]
    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen([*command, f"--port={port}"], env=ENVIRONMENT | _LITELLM_SETTINGS, cwd=folder, **quiet) as it:
        os.sched_setaffinity(0, {own})
        try:
            while it.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                await asyncio.sleep(0.1)
            warm_up = await _drive(load, port, 1, 1.5, _PROOF[name])
            direct, single = await _drive(load, upstream_port, 1, 0.5), await _drive(load, port, 1, 2)
            started = time.perf_counter()
            served = len(await _drive(load, port, _CONNECTIONS, _SECONDS))
            skipped = 0.0
            if name == "prefixwatch":
                # The clock runs until the last observation is stored.
                while _counted(port, "observations_stored_total") < len(warm_up + single) + served:
                    assert time.perf_counter() < started + _SECONDS + 30, "an observation was dropped"
                    await asyncio.sleep(0.1)
                skipped = _counted(port, "analysis_skipped_total")
            return {
                "rate": (served - skipped) / (time.perf_counter() - started),
                "skipped": skipped / served,
                "added": (statistics.median(single) - statistics.median(direct)) * 1000,
            }
        finally:
            os.sched_setaffinity(0, cores)
            it.terminate()
            upstream.close()


def run() -> None:
    subjects = [(group, name) for group in MADE_UP for name in _PROOF]
    runs = defaultdict(list)
    for _ in range(ROUNDS):
        for group, name in random.sample(subjects, len(subjects)):
            with tempfile.TemporaryDirectory() as folder:
                runs[group, name].append(uvloop.run(_measure(name, Load(sessions_of(group)), folder)))

    def median(key: str, *subject: str) -> float:
        return statistics.median(run[key] for run in runs[subject])

    lines = []
    for group in MADE_UP:
        line: list[object] = [group]
        for key, goal in (("rate", {"at_least": 2}), ("added", {"at_most": 1 / 3})):
            ours, theirs = median(key, group, "prefixwatch"), median(key, group, "litellm")
            line += [ours, theirs, against(ours / theirs, **goal)]
        lines.append([*line, f"{median('skipped', group, 'prefixwatch'):.0%}"])
    headings = [each for name in ("Requests/s", "ms added") for each in (name, "LiteLLM", "Ratio")]
    table("Proxy", ["Sessions", *headings, "Not analysed"], lines)
