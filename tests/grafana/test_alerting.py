"""From traffic, through Prometheus and Alertmanager, to a notification whose links open the right pages."""

import json
import subprocess
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml
from playwright.sync_api import expect

import prefixwatch
from prefixwatch.cli.bundle import grafana
from prefixwatch.model.causes import CAUSES
from prefixwatch.testing import serve
from prefixwatch.testing.standin import Response
from support.browser import app, chromium, settled
from support.programs import eventually, free_port, get, need, running
from support.prometheus import prometheus
from support.viewer import CAUSES_PANEL, View, add_viewer
from support.watch import Chat

INTEGRATION = "R&D bot #1"
TOOL = {"name": "find", "input_schema": {"type": "object"}}


@contextmanager
def alertmanager(folder, webhook):
    program, address = need("prometheus-alertmanager", "alertmanager"), f"127.0.0.1:{free_port()}"
    config = {
        "route": {"receiver": "webhook", "group_by": ["..."], "group_wait": "0s"},
        "receivers": [{"name": "webhook", "webhook_configs": [{"url": webhook}]}],
    }
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
    options = ["--config.file=alertmanager.yml", "--storage.path=alerts", "--cluster.listen-address="]
    with running([program, *options, f"--web.listen-address={address}"], cwd=folder, stderr=subprocess.DEVNULL):
        eventually(lambda: get(f"http://{address}/-/ready"), 60)
        yield address


@pytest.mark.integration
def test_a_first_break_reaches_a_webhook_whose_links_lead_to_its_finding(api, watch, tmp_path):
    port, received = free_port(), {}
    watch.start(metrics_port=port)
    with prefixwatch.context(integration=INTEGRATION):
        Chat(api.client()).break_once()
        Chat(api.client()).turns(2).turn(tools=[TOOL])
    with prefixwatch.context(integration="another"):
        Chat(api.client()).turns(2).turn(tools=[TOOL])
    assert prefixwatch.flush()

    def webhook(method, url, headers, body):
        for alert in json.loads(body)["alerts"]:
            received[tuple(map(alert["labels"].get, ("alertname", "integration", "cause")))] = alert["annotations"]
        return Response(200, {}, [])

    with app("dashboard", "--store", watch.store) as app_url, serve(webhook) as url, alertmanager(tmp_path, url) as at:
        grafana(tmp_path / "bundle", app_url=app_url)
        add_viewer(tmp_path, tmp_path / "bundle")
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "2s"},
            "rule_files": ["bundle/rules/*.yaml"],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [at]}]}]},
            "scrape_configs": [{"job_name": "app", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}],
        }
        with prometheus(tmp_path, **config) as server, chromium() as browser:
            eventually(lambda: len(received) == 3, 120)
            links = received["PrefixwatchNewCause", INTEGRATION, "tool_set_changed"]

            page = browser.new_page()
            page.goto(links["app_url"])
            assert_shows_only_that_finding(page)
            page.goto(links["runbook_url"])
            expect(page.locator("#" + links["runbook_url"].partition("#")[2])).to_contain_text("PrefixwatchNewCause")

            view = View(browser, server, query=urlsplit(links["dashboard_url"]).query)
            assert (view.text("Breaks"), [row[0] for row in view.rows(CAUSES_PANEL)]) == ("2", [INTEGRATION] * 2)
            with view.page.expect_popup() as popup:
                view.panel(CAUSES_PANEL).get_by_text(CAUSES["tool_set_changed"].title).click()
            assert_shows_only_that_finding(popup.value)
            address = parse_qs(urlsplit(popup.value.url).query)
            assert int(*address["to"]) - int(*address["from"]) == 6 * 3600 * 1000


def assert_shows_only_that_finding(page):
    findings = settled(page, "Findings")
    expect(findings).to_contain_text(INTEGRATION)
    expect(findings).to_contain_text(CAUSES["tool_set_changed"].title)
    expect(findings).not_to_contain_text(CAUSES["system_rerendered"].title)
    expect(findings).not_to_contain_text("another")
