import math
import re
import subprocess
import time

import pytest
import yaml
from prometheus_client import CollectorRegistry

import prefixwatch
from mixin.files import FOLDER, generated
from prefixwatch.cli.bundle import grafana
from prefixwatch.demo.simulation import WEEK, SimulatedObserver, Simulation
from prefixwatch.errors import PrefixwatchError
from prefixwatch.settings import Settings
from prefixwatch.taps.attach import attach
from prefixwatch.telemetry.runbook import runbook_sections
from support.browser import app
from support.programs import eventually, free_port, need, reported, scraped
from support.prometheus import PANELS, RULES, expanded, prometheus


def test_the_committed_files_are_in_step_with_their_generator():
    for name, text in generated().items():
        assert (FOLDER / name).read_text() == text, "run `make grafana`"


@pytest.mark.parametrize("arguments", [["test", "rules", "rules_test.yaml"], ["check", "config", "prometheus.yml"]])
@pytest.mark.integration
def test_promtool(arguments):
    result = subprocess.run([need("promtool"), *arguments], cwd=FOLDER, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_alert_has_a_runbook_entry_and_a_test():
    alerts = [name for name, rule in RULES.items() if "alert" in rule]
    assert [heading for heading, _ in runbook_sections()] == ["Runbook", *alerts]
    assert set(re.findall(r"alertname: (\w+)", (FOLDER / "rules_test.yaml").read_text())) == set(alerts)


def test_the_files_are_written_out_whole_and_never_over_others(tmp_path):
    grafana(tmp_path)
    for service in yaml.safe_load((tmp_path / "compose.yaml").read_text())["services"].values():
        assert all((tmp_path / volume.partition(":")[0]).exists() for volume in service.get("volumes", ()))
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
    with pytest.raises(PrefixwatchError, match="--force"):
        grafana(tmp_path)


@pytest.mark.parametrize(
    ("given", "runbook"),
    [("", "https://example.com/pw/runbook"), ("https://wiki.example.com/page?id=7&v=2",) * 2],
)
def test_the_addresses_replace_every_default(tmp_path, given, runbook):
    grafana(tmp_path, app_url="https://example.com/pw/", runbook_url=given)
    for name in ("rules/prefixwatch.yaml", "dashboards/prefixwatch.json", "provisioning/datasources/prometheus.yaml"):
        text = (tmp_path / name).read_text()
        assert ("https://example.com/pw" in text, "localhost" in text, "pw//" in text) == (True, False, False)
    for rule in yaml.safe_load((tmp_path / "rules" / "prefixwatch.yaml").read_text())["groups"][1]["rules"]:
        assert rule["annotations"]["runbook_url"] == f"{runbook}#{rule['alert'].lower()}"


@pytest.mark.parametrize("option", ["app_url", "runbook_url"])
@pytest.mark.parametrize(
    "address",
    ["runbook.md", "example.com", "https://a:b@example.com", 'https://a/"', "https://a/{{ b }}", "http://a#b"],
)
def test_an_address_that_would_make_a_dead_link_is_refused(tmp_path, option, address):
    with pytest.raises(PrefixwatchError, match=f"--{option.replace('_', '-')} must be an absolute address"):
        grafana(tmp_path, **{option: address})
    assert not list(tmp_path.iterdir())


@pytest.mark.integration
def test_the_demo_keeps_producing_traffic_and_serves_metrics():
    port = free_port()
    with app("demo", f"--metrics-port={port}"):
        week = scraped(port, "prefixwatch_requests_total")
        assert eventually(lambda: scraped(port, "prefixwatch_requests_total") > week > 4000)


@pytest.mark.integration
def test_every_panel_has_data_and_its_totals_are_the_reports(tmp_path):
    port, store = free_port(), tmp_path / "store.db"
    job = {"job_name": "prefixwatch", "scrape_interval": "1s", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
    observer = SimulatedObserver(Settings(store=str(store), metrics_port=port), CollectorRegistry())
    attach(lambda: observer)
    simulation = Simulation(observer, time.time() - WEEK)
    for _ in range(240):
        simulation.begin_another(time.time() - 300)
    simulation.play_until(time.time(), pause=(1, 2))
    prefixwatch.flush()

    # Everything happened before the first scrape, which `increase()` would show as nothing.
    with prometheus(tmp_path, scrape_configs=[job]) as server:
        eventually(lambda: server.values("prefixwatch_observations_total"), 60)

        def shown(title, target=0):
            # A chart's last point reaches back past the process's start, however slow this machine is.
            return server.values(expanded(PANELS[title], 7 * 86_400, target))

        for title, panel in PANELS.items():
            for number, target in enumerate(panel["targets"]):
                values = shown(title, number).values()
                assert values and all(map(math.isfinite, values)), title  # noqa: PT018
                if target["exemplar"]:
                    assert server.ask("query_exemplars", query=expanded(panel, 3600), start=0, end=time.time())

        report = reported(store)
        for by in ("model", "account", "integration"):
            for title, field in (("Requests", "requests"), ("Mismatches", "mismatch")):
                charted = {dict(labels)[by]: value for labels, value in shown(f"{title} by {by}").items()}
                assert charted == {row[by]: row[field] for row in report[f"by_{by}"]}
        totals = report["totals"]
        headline = {
            "Conversations broken": totals["broken_conversations"] / totals["judged_conversations"],
            "Mismatch rate": totals["mismatch_rate"],
            "Breaks": totals["breaks"],
            "Coverage": totals["coverage"],
        }
        assert {title: shown(title)[frozenset()] for title in headline} == pytest.approx(headline)
