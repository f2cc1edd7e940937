import re
import subprocess

import pytest
import yaml

from mixin.files import FOLDER, generated
from prefixwatch.cli.bundle import grafana
from prefixwatch.errors import PrefixwatchError
from prefixwatch.telemetry.runbook import runbook_sections
from support.programs import need
from support.prometheus import PANELS, RULES


def test_the_committed_files_are_in_step_with_their_generator():
    for name, text in generated().items():
        assert (FOLDER / name).read_text() == text, "run `make grafana`"


@pytest.mark.parametrize("arguments", [["test", "rules", "rules_test.yaml"], ["check", "config", "prometheus.yml"]])
@pytest.mark.integration
def test_promtool(arguments):
    result = subprocess.run([need("promtool"), *arguments], cwd=FOLDER, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_query_is_short_enough_to_edit():
    queries = [*RULES.values(), *(target for panel in PANELS.values() for target in panel["targets"])]
    assert max(len(each["expr"]) for each in queries) <= 800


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
    grafana(tmp_path, app_url="https://example.com/pw/", runbook_url=given, grafana_url="https://example.com/g/")
    for name in ("rules/prefixwatch.yaml", "dashboards/prefixwatch.json", "provisioning/datasources/prometheus.yaml"):
        text = (tmp_path / name).read_text()
        assert ("https://example.com/pw" in text, "localhost" in text, "pw//" in text) == (True, False, False)
    for rule in yaml.safe_load((tmp_path / "rules" / "prefixwatch.yaml").read_text())["groups"][1]["rules"]:
        assert rule["annotations"]["runbook_url"] == f"{runbook}#{rule['alert'].lower()}"
        assert rule["annotations"]["dashboard_url"].startswith("https://example.com/g/d/prefixwatch?")


@pytest.mark.parametrize("option", ["app_url", "runbook_url", "grafana_url"])
@pytest.mark.parametrize(
    "address",
    ["runbook.md", "example.com", "https://a:b@example.com", 'https://a/"', "https://a/{{ b }}", "http://a#b"],
)
def test_an_address_that_would_make_a_dead_link_is_refused(tmp_path, option, address):
    with pytest.raises(PrefixwatchError, match=f"--{option.replace('_', '-')} must be an absolute address"):
        grafana(tmp_path, **{option: address})
    assert not list(tmp_path.iterdir())
