"""What the chart renders, with no cluster."""

import json
import re
import subprocess
import tomllib

import pytest
import yaml

from prefixwatch.telemetry.runbook import APP_URL, GRAFANA_URL
from support.kubernetes import CHART, Helm
from support.programs import ROOT, need

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
MIXIN = {"prometheusRule": {"enabled": True}, "grafanaDashboard": {"enabled": True}}


@pytest.fixture
def helm(tmp_path):
    return Helm(tmp_path)


def test_the_image_has_every_extra_and_the_chart_its_version():
    (extras,) = re.findall(r'"/source\[(.*)\]"', (ROOT / "deploy" / "Dockerfile").read_text())
    assert set(extras.split(",")) == PROJECT["optional-dependencies"].keys() - {"dev", "test"}
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == PROJECT["version"]


def test_the_chart_passes_lint(helm):
    assert "0 chart(s) failed" in helm.helm("lint", "--strict", CHART, values={}).stdout


@pytest.mark.parametrize(
    ("values", "words"),
    [({"sqlite": {"existingClaim": "disk"}, "proxy": {"replicas": 2}}, "one replica"), (MIXIN, "Set app.url")],
)
def test_values_that_cannot_work_are_refused(helm, values, words):
    result = helm.helm("template", CHART, values=values, check=False)
    assert (result.returncode, words in result.stderr) == (1, True)


def test_on_sqlite_there_is_one_replica_and_no_migration(helm):
    objects = helm.render(sqlite={"existingClaim": "disk"})
    assert {kind for kind, _ in objects} == {"Deployment", "Service"}
    assert objects["Deployment", "prefixwatch-proxy"]["spec"]["replicas"] == 1


def test_the_rules_and_dashboard_are_the_mixins_with_this_apps_address(helm, tmp_path):
    app = {"url": "https://watch.example/"}
    assert "localhost" not in json.dumps(helm.render(app=app, **MIXIN)["PrometheusRule", "prefixwatch"])
    objects = helm.render(app=app, **MIXIN | {"prometheusRule": {"enabled": True, "grafanaUrl": "https://g.example/"}})

    def shipped(path):
        text = (ROOT / "grafana" / path).read_text()
        return text.replace(APP_URL, "https://watch.example").replace(GRAFANA_URL, "https://g.example")

    rules = objects["PrometheusRule", "prefixwatch"]["spec"]
    assert rules == yaml.safe_load(shipped("rules/prefixwatch.yaml"))
    dashboard = objects["ConfigMap", "prefixwatch-dashboard"]["data"]["prefixwatch.json"]
    assert json.loads(dashboard) == json.loads(shipped("dashboards/prefixwatch.json"))
    assert "localhost" not in json.dumps(rules) + dashboard
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    subprocess.run([need("promtool"), "check", "rules", tmp_path / "rules.yaml"], check=True, capture_output=True)
