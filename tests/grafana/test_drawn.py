"""What a person reads on the dashboard, in Chromium against a real Prometheus.

With PICTURES=FOLDER, each view is saved there, in the theme THEME.
"""

import os
import re
from itertools import count, cycle, product
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from support.browser import chromium
from support.fleet import Process, adds_a_tool, has_a_clock, history, meets_enforcement, strips_thinking
from support.prometheus import PANELS, prometheus
from support.viewer import CAUSES_PANEL, View, add_viewer

pytestmark = pytest.mark.integration

# Of this much history, the dashboard shows the last hour.
MINUTES = 103
CULPRIT = "checkout-assistant-europe"
BY_INTEGRATION = "Mismatch rate by integration (dashed: predicted)"
HEADLINE = [title for title, panel in PANELS.items() if panel["type"] == "stat"]


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    add_viewer(folder := tmp_path_factory.mktemp("drawn"))
    with prometheus(folder) as server, chromium() as browser:
        yield browser, server, count(1_760_000_400, 3 * 86_400)


@pytest.fixture
def draw(stage, request):
    """Gives the view of these processes, and the alerts that they fired."""
    browser, server, begins = stage

    def drawn(*processes, **variables):
        begin = next(begins)
        end = begin + 60 * MINUTES
        if processes:
            server.write(history(processes, begin, MINUTES))
        alerts = server.run_rules(range(begin, end, 60))
        query = {f"var-{name}": value for name, value in variables.items()} | {"theme": os.getenv("THEME", "dark")}
        view = View(browser, server, end, urlencode(query, doseq=True))
        if folder := os.getenv("PICTURES"):
            view.page.wait_for_timeout(1000)  # For the icons.
            view.page.screenshot(path=f"{folder}/{request.node.name}.png")
        return view, alerts

    yield drawn
    for context in browser.contexts:
        context.close()


def headline(view):
    return [view.text(title) for title in HEADLINE]


def percent(text):
    return float(text.split()[-1].removesuffix("%"))


def test_a_healthy_service(draw):
    view, alerts = draw(Process("support-bot", per_minute=11 / 4))
    assert headline(view) == ["0.0%", "0.0%", "None", "None", "Lost None At risk None", "100.0%", "1"]
    assert view.rows(BY_INTEGRATION) == [["support-bot", "0%", "0%"]]
    assert (view.text(CAUSES_PANEL), alerts) == ("No causes reported", set())


def test_a_bad_deploy_among_24_integrations(draw):
    names = map("-".join, product(("billing", "docs", "hr", "legal", "ops"), ("agent", "bot", "chat", "search")))
    models = cycle(("claude-sonnet-5-5", "claude-opus-5-5", "claude-fable-5-1"))
    culprit = Process(CULPRIT, "claude-fable-5-1", "eu-prod", 24, enforced=True)
    view, alerts = draw(
        *(Process(*each, per_minute=2) for each in zip(names, models, cycle(("us-prod", "eu-prod")))),
        Process("research-agent", "claude-opus-5-5", "labs", 20, adds_a_tool, 0.08),
        Process("sales-assistant", "claude-sonnet-5-5", "us-prod", 30, has_a_clock, 0.1, beta_header="off"),
        Process("mobile-chat", "claude-sonnet-5-5", "us-prod", 3, strips_thinking),
        culprit._replace(minutes=(-600, 72)),
        culprit._replace(minutes=(72, None), fault=has_a_clock),
    )
    assert view.rows(BY_INTEGRATION)[0] == [CULPRIT, "100%", "100%"]
    causes = view.rows(CAUSES_PANEL)
    assert causes[0][:3] == [CULPRIT, "The system prompt changed", "system_rerendered"]
    assert [row[0] for row in causes[1:]] == ["sales-assistant", "research-agent", "mobile-chat"]
    assert [int(causes[0][3]), int(view.text("Failed requests"))] == pytest.approx([24 * 31] * 2, rel=0.1)
    assert re.fullmatch(r"1,\d{3}", view.text("Breaks"))
    for panel, text in [(BY_INTEGRATION, CULPRIT), *((CAUSES_PANEL, cell) for cell in causes[0][:3])]:
        assert view.is_readable(panel, text)
    assert view.is_readable("Mismatch rate by model (dashed: predicted)", "claude-fable-5-1")
    assert ("PrefixwatchRequestsRejected", CULPRIT) in alerts
    for mark in (f"{CULPRIT} started", "PrefixwatchRequestsRejected"):
        expect(view.panel(BY_INTEGRATION).get_by_test_id("annotations")).to_contain_text(mark)

    view.open_rows()
    assert [title for title in PANELS if view.text(title).startswith(("No ", "Too little"))] == []


def test_predictions_only(draw):
    view, _ = draw(Process("support-bot", per_minute=11 / 4, fault=adds_a_tool, faulty_share=0.5, beta_header="off"))
    assert view.text("Mismatch rate").startswith("API No API verdict Predicted ")
    assert percent(view.text("Mismatch rate")) == pytest.approx(33, abs=5)
    # 11 requests a minute don't swing to 100%.
    ((name, most, _),) = view.rows(BY_INTEGRATION)
    assert (name, percent(most) < 55) == ("support-bot", True)
    assert view.rows(CAUSES_PANEL)[0][2] == "tool_set_changed"


def test_a_dead_exporter(draw):
    view, alerts = draw(Process("support-bot", minutes=(-600, 70), dies=True))
    assert headline(view) == [*["No data"] * 6, "Reporting 0 Silent 1"]
    assert alerts == {("PrefixwatchSilent", "support-bot")}


def test_an_empty_prometheus(draw):
    view, alerts = draw()
    assert (headline(view), alerts) == ([*["No data"] * 6, "0"], set())


def test_allowed_thinking_that_is_later_rejected(draw):
    view, alerts = draw(Process("support-bot", fault=meets_enforcement))
    ((*_, cause, failed, breaks, _),) = view.rows(CAUSES_PANEL)
    assert (cause, failed) == ("tool_set_changed", breaks)
    assert int(view.text("Failed requests")) == pytest.approx(6 * 60, rel=0.15)
    assert "None" not in view.text("Thinking tokens")
    assert {"PrefixwatchRequestsRejected", "PrefixwatchBreaksEscalating"} <= {name for name, *_ in alerts}


def test_names_from_traffic_stay_text_in_queries_and_links(draw):
    chosen = ["bot.v2", "a|b (c) [d]+", "back\\slash", "it's & #1 <b>é"]
    others = ["bot-v2", "$model", 'say "hi"']
    view, _ = draw(*(Process(name, fault=adds_a_tool) for name in chosen + others), integration=chosen)
    assert {row[0] for row in view.rows(CAUSES_PANEL)} == set(chosen)

    def integrations_of(link):
        return parse_qs(urlsplit(link.get_attribute("href")).query)["var-integration"]

    for name in chosen:
        assert integrations_of(view.panel(CAUSES_PANEL).get_by_role("link").filter(has_text=name)) == [name]
    assert integrations_of(view.page.get_by_role("link", name="Exact figures and fixes")) == chosen
