"""What the benchmarks share: environments, timing a command, and printing tables."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
ROUNDS = int(os.environ.get("ROUNDS", 3))
QUIET = {"DO_NOT_TRACK": "1", "TRACELOOP_TELEMETRY": "false", "AWS_EC2_METADATA_DISABLED": "true"}
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not name.startswith(("PREFIXWATCH_", "OTEL_", "ANTHROPIC_"))
} | QUIET


def environment_with(name: str, *requirements: str) -> Path:
    """A virtual environment of its own under `.envs`. Returns its `bin` folder."""
    folder = ROOT / ".envs" / f"bench-{name}"
    if not folder.exists():
        subprocess.run([BIN / "uv", "venv", "-q", "--python", sys.executable, folder], check=True)
    subprocess.run(
        [BIN / "uv", "pip", "install", "-q", "--compile-bytecode", "--python", folder, *requirements], check=True
    )
    return folder / "bin"


def timed(*command: object, codes: tuple[int, ...] = (0,)) -> tuple[float, float]:
    """A command's seconds and peak megabytes."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), env=ENVIRONMENT, stdout=subprocess.DEVNULL, cwd=ROOT)
    peak = 0.0
    # Read from /proc, since the figure that wait4 gives starts at the size of the parent.
    while process.poll() is None:
        peak = max(peak, peak_megabytes(process.pid))
        time.sleep(0.005)
    assert process.returncode in codes, command
    return time.perf_counter() - started, peak


def median_timed(*command: object, codes: tuple[int, ...] = (0,)) -> list[float]:
    os.sync()  # Or the kernel would write out an input that was just made during the first round.
    return [
        statistics.median(each) for each in zip(*(timed(*command, codes=codes) for _ in range(ROUNDS)), strict=True)
    ]


def peak_megabytes(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith("VmHWM")), 0.0)


def bytes_written() -> int:
    """By this process, to files, pipes and terminals."""
    return int(Path("/proc/self/io").read_text().partition("wchar:")[2].split()[0])


def figure(value: object) -> str:
    return (f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}") if isinstance(value, int | float) else str(value)


def against(ratio: float, *, at_most: float = float("inf"), at_least: float = float("-inf")) -> str:
    return figure(ratio) + ("" if at_least <= ratio <= at_most else " **missed**")


def table(title: str, headings: list[str], rows: list[list[object]]) -> None:
    lines = [headings, ["---"] * len(headings), *rows]
    print(f"\n### {title}\n", *("| " + " | ".join(map(figure, line)) + " |" for line in lines), sep="\n", flush=True)
