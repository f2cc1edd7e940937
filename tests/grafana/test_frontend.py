"""Variables, links and the names of bars, through Grafana's own packages from npm."""

import json
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from prefixwatch.telemetry import definitions as metric
from support.programs import ROOT, need
from support.prometheus import DASHBOARD, PANELS, with_time_variables

pytestmark = pytest.mark.integration

NAMES = ["bot.v2", "bot-v2", "a|b (c) [d]+", "back\\slash", "it's & #1 é", "$model", 'say "hi"']
SPAN = 3600


@pytest.fixture(scope="module")
def grafana():
    folder = ROOT / ".envs" / "grafana-frontend"
    shutil.copytree(Path(__file__).with_name("frontend"), folder, dirs_exist_ok=True)
    install = ["install", "--silent", "--no-audit", "--no-fund", "--legacy-peer-deps", "--ignore-scripts"]
    subprocess.run([need("npm"), *install], cwd=folder, check=True)
    # Provisioning reads `$$` as `$`.
    provisioned = (ROOT / "grafana/provisioning/datasources/prometheus.yaml").read_text().replace("$$", "$")
    destinations = yaml.safe_load(provisioned)["datasources"][0]["jsonData"]["exemplarTraceIdDestinations"]

    def ask(begin, selection, results=None):
        since, until = (datetime.fromtimestamp(time, UTC).isoformat() for time in (begin, begin + SPAN))
        request = {
            "dashboard": DASHBOARD,
            "names": NAMES,
            "selection": selection,
            "range": {"from": since.replace("+00:00", "Z"), "to": until.replace("+00:00", "Z")},
            "results": results or {},
            "exemplarDestinations": destinations,
        }
        command = [need("node"), "grafana.cjs"]
        result = subprocess.run(command, input=json.dumps(request), cwd=folder, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr[-3000:]
        return json.loads(result.stdout)

    return ask


@pytest.fixture
def results_of(server, begin):
    """Integration number n has had 2**n breaks, each at message 3 and turn 3."""
    series = {frozenset({("__name__", metric.START_TIME)}): [(begin + 60, begin + 50)]}
    for number, name in enumerate(NAMES):
        dimensions = {("model", "fable"), ("account", "org"), ("integration", name)}
        kinds = [(metric.REQUESTS, "verdict", "mismatch", 1), (metric.BREAKS_BY_CAUSE, "cause", "tail_kept", 1)]
        kinds += [(f"{metric.FIRST_BREAK_TURN}_bucket", "le", le, le != "2.0") for le in ("+Inf", "10.0", "2.0", "3.0")]
        for counter, label, value, counts in kinds:
            series[frozenset({("__name__", counter), (label, value), *dimensions})] = [(begin + 60, counts * 2**number)]
    server.write(series)

    def run(answer):
        """Runs every query, and returns the result of each panel's last."""
        return {
            title: server.ask("query", query=with_time_variables(each, PANELS[title], SPAN), time=begin + SPAN)[
                "result"
            ]
            for title, queries in answer["queries"].items()
            for each in queries
        }

    return run


@pytest.mark.parametrize("chosen", [None, NAMES[:1], NAMES[2:-2]], ids=["all", "one", "several"])
def test_a_selection_filters_every_query_and_reaches_the_app(grafana, results_of, begin, chosen):
    answer = grafana(begin, {"integration": chosen} if chosen else {})
    shown = results_of(answer)["Requests by integration"]
    assert {each["metric"]["integration"] for each in shown} == set(chosen or NAMES)
    # Grafana would let the last two change the query, so they are only in All.
    assert set(answer["options"]) == set(NAMES[:-2])

    link = urlsplit(answer["link"])
    assert link[:3] == ("http", "localhost:8501", "/findings")
    assert parse_qs(link.query) == {
        "from": [str(begin * 1000)],
        "to": [str((begin + SPAN) * 1000)],
        "var-model": ["$__all"],
        "var-account": ["$__all"],
        "var-integration": chosen or ["$__all"],
    }
    assert answer["exemplarLink"] == "http://localhost:8501/conversation?id=ab12"


def test_a_bar_has_its_name_even_when_it_is_the_only_one(grafana, results_of, begin):
    selection = {"integration": [NAMES[4]]}
    results = results_of(grafana(begin, selection))
    gauges = {title: results[title] for title, panel in PANELS.items() if panel["type"] == "bargauge"}
    assert all("${__field.labels." in PANELS[title]["fieldConfig"]["defaults"]["displayName"] for title in gauges)
    bars = grafana(begin, selection, {title: result for title, result in gauges.items() if result})["bars"]
    assert bars["Causes"] == [[f"{NAMES[4]}: tail_kept", 16]]
    assert bars["Mismatches by model"] == [["fable", 16]]
    assert bars["Turn of the first break"] == [["2.0", 0], ["3.0", 16], ["10.0", 0], ["+Inf", 0]]
