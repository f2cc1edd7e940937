import json
import math
import re
import subprocess
import time
from urllib.parse import urlencode

import pytest
import yaml
from prometheus_client import CollectorRegistry

import prefixwatch
from mixin.files import FOLDER, generated
from prefixwatch.demo.simulation import WEEK, SimulatedObserver, Simulation
from prefixwatch.settings import Settings
from prefixwatch.taps.attach import attach
from support.browser import app
from support.programs import cli, eventually, free_port, get, need, reported, running, scraped

PANELS = [
    panel
    for panel in json.loads((FOLDER / "dashboards" / "prefixwatch.json").read_text())["panels"]
    if panel["type"] != "row"
]
VARIABLES = {"$__rate_interval": "1m", "$__range": "6h", "$model": ".*", "$account": ".*", "$integration": ".*"}


def test_the_committed_files_are_in_step_with_their_generator():
    for name, text in generated().items():
        assert (FOLDER / name).read_text() == text, "run `make grafana`"


@pytest.mark.parametrize("arguments", [["test", "rules", "rules_test.yaml"], ["check", "config", "prometheus.yml"]])
def test_promtool(arguments):
    result = subprocess.run([need("promtool"), *arguments], cwd=FOLDER, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_alert_has_a_runbook_entry_and_a_test():
    alerts = re.findall(r"alert: (\w+)", generated()["rules/prefixwatch.yaml"])
    assert re.findall(r"^## (\w+)", (FOLDER / "runbook.md").read_text(), re.MULTILINE) == alerts
    assert set(re.findall(r"alertname: (\w+)", (FOLDER / "rules_test.yaml").read_text())) == set(alerts)


def test_the_files_are_written_out_whole_and_never_over_others(tmp_path):
    cli("grafana", tmp_path, check=True)
    for service in yaml.safe_load((tmp_path / "compose.yaml").read_text())["services"].values():
        assert all((tmp_path / volume.partition(":")[0]).exists() for volume in service.get("volumes", ()))
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
    assert "--force" in cli("grafana", tmp_path).stderr


def test_the_demo_keeps_producing_traffic_and_serves_metrics():
    port = free_port()
    with app("demo", f"--metrics-port={port}"):
        week = scraped(port, "prefixwatch_requests_total")
        assert eventually(lambda: scraped(port, "prefixwatch_requests_total") > week > 4000)


def test_every_panel_has_data_and_its_totals_are_the_reports(tmp_path):
    program, metrics_port, port, store = need("prometheus"), free_port(), free_port(), tmp_path / "store.db"
    job = {
        "job_name": "prefixwatch",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{metrics_port}"]}],
    }
    (tmp_path / "config").write_text(yaml.safe_dump({"scrape_configs": [job]}))
    options = [
        "--config.file=config",
        "--storage.tsdb.path=tsdb",
        f"--web.listen-address=127.0.0.1:{port}",
        "--enable-feature=exemplar-storage",
    ]

    def ask(expression, endpoint="query"):
        for name, value in VARIABLES.items():
            expression = expression.replace(name, value)
        query = urlencode({"query": expression, "start": time.time() - 600, "end": time.time()})
        data = json.loads(get(f"http://127.0.0.1:{port}/api/v1/{endpoint}?{query}"))["data"]
        return data["result"] if endpoint == "query" else data

    def wait_for_scrape():
        prefixwatch.flush()
        made = scraped(metrics_port, "prefixwatch_observations_total")
        eventually(lambda: ask(f"prefixwatch_observations_total == {made}"), 60)

    observer = SimulatedObserver(Settings(store=str(store), metrics_port=metrics_port), CollectorRegistry())
    attach(lambda: observer)
    simulation = Simulation(observer, time.time() - WEEK)
    with running([program, *options], cwd=tmp_path, stderr=subprocess.DEVNULL):
        for _ in range(2):
            for _ in range(120):
                simulation.begin_another(time.time() - 300)
            simulation.play_until(time.time(), pause=(1, 2))
            wait_for_scrape()
        for panel in PANELS:
            for target in panel["targets"]:
                values = [float(each["value"][1]) for each in ask(target["expr"])]
                assert values and all(map(math.isfinite, values)), panel["title"]  # noqa: PT018
                assert not target["exemplar"] or ask(target["expr"], "query_exemplars")

        report, queries = reported(store), {panel["title"]: panel["targets"][0]["expr"] for panel in PANELS}
        for by in ("model", "account", "integration"):
            for title, field in (("Requests", "requests"), ("Mismatches", "mismatch")):
                charted = {each["metric"][by]: float(each["value"][1]) for each in ask(queries[f"{title} by {by}"])}
                assert charted == {row[by]: row[field] for row in report[f"by_{by}"]}
        headline = {
            "Conversations broken": "broken_share",
            "Mismatch rate": "mismatch_rate",
            "Breaks": "breaks",
            "Coverage": "coverage",
        }
        for title, field in headline.items():
            assert float(ask(queries[title])[0]["value"][1]) == pytest.approx(report["totals"][field])
