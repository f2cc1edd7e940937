"""Prints the tables of docs/benchmarks.md. Name parts to run only those."""

import os
import platform
import sys
from importlib import import_module
from pathlib import Path

PARTS = {
    "sessions": ("in_process", "run"),
    "captured": ("in_process", "run_captured"),
    "shapes": ("in_process", "run_shapes"),
    "aged": ("aged", "run"),
    "proxy": ("proxy", "run"),
    "check": ("check", "run"),
    "size": ("files", "run_store_size"),
    "pages": ("pages", "run"),
    "grafana": ("grafana", "run"),
    "footprint": ("footprint", "run"),
}

chosen = sys.argv[1:] or list(PARTS)
if unknown := set(chosen) - PARTS.keys():
    sys.exit(f"No such part: {', '.join(unknown)}. Choose from {', '.join(PARTS)}.")
processor = next(
    (line.split(":")[1] for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line), ""
)
print(f"{os.cpu_count()} cores of{processor}, Python {platform.python_version()}")
for part in chosen:
    module, function = PARTS[part]
    getattr(import_module(f"benchmarks.{module}"), function)()
