"""Prometheus's CPU for the dashboard's queries, beside the same queries with `increase()` alone."""

import re
import tempfile
from pathlib import Path

from benchmarks.harness import against, table
from support.fleet import Process, adds_a_tool, history
from support.programs import get
from support.prometheus import DASHBOARD, PANELS, expanded, prometheus

HOURS, ROUNDS, POINTS = 6, 10, 360
BEGIN = 1_760_000_400
END = BEGIN + (HOURS + 1) * 3600
_ADDITIONS = re.compile(r'or label_replace\(.*?"first", "", ""\)|(or|and) (0 \* |-)?count\([^)]*\)', re.DOTALL)


def cpu_seconds(server):
    return float(re.search(r"^process_cpu_seconds_total (.*)", get(f"{server.url}/metrics"), re.MULTILINE)[1])


def cost(server, panels, is_plain):
    span, before = HOURS * 3600, cpu_seconds(server)
    for panel in panels:
        for number, target in enumerate(panel["targets"]):
            query = expanded(panel, span, number)
            query = _ADDITIONS.sub("", query) if is_plain else query
            if target.get("instant"):
                server.ask("query", query=query, time=END)
            else:
                server.ask("query_range", query=query, start=END - span, end=END, step=span // POINTS)
    return cpu_seconds(server) - before


def run():
    processes = [Process(f"app-{n}", fault=adds_a_tool, faulty_share=0.1, starts_at_zero=True) for n in range(24)]
    parts = {
        "The first screen": [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"],
        "Every panel": list(PANELS.values()),
    }
    with tempfile.TemporaryDirectory() as folder, prometheus(Path(folder)) as server:
        series = history(processes, BEGIN, (HOURS + 1) * 60)
        for labels, samples in series.items():
            server.write({labels: samples})
        rows = []
        for name, panels in parts.items():
            rounds = [(cost(server, panels, False), cost(server, panels, True)) for _ in range(ROUNDS)]
            ours, plain = (sum(each) / ROUNDS for each in zip(*rounds, strict=True))
            rows.append([name, ours, plain, against(ours / plain, at_most=2)])
    table(
        f"The dashboard, over {HOURS} hours of {len(series):,} series", ["CPU seconds", "Ours", "Plain", "Ratio"], rows
    )
