"""The app, in Chromium."""

import csv
import hashlib
import io
import json
import time
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from playwright.sync_api import expect

import prefixwatch
from prefixwatch.testing import StandIn
from support.browser import app, chromium, settled
from support.programs import cli
from support.traffic import Traffic
from support.watch import Chat, Watch, report_of

PAGES = {
    "": "Overview",
    "findings": "Findings",
    "conversation": "Conversation",
    "readiness": "Readiness",
    "capture": "Check a capture",
}
AWKWARD = [
    '<img src="http://127.0.0.1:1/x" onerror="alert(1)">',
    "**bold** [link](http://127.0.0.1:1) :red[x] $x$",
    "=1+1",
    "订单 a&b=c#d 'x'",
    "w" * 300,
]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Also checks that the app asks nothing of any other address, and runs nothing that it was given."""
    page = browser.new_page(viewport={"width": 1440, "height": 1000})
    hosts, dialogs = set(), []
    page.on("request", lambda request: request.url.startswith("http") and hosts.add(urlsplit(request.url).netloc))
    page.on("dialog", dialogs.append)
    yield page
    page.close()
    assert (len(hosts), dialogs) == (1, [])


@pytest.fixture(scope="module")
def demo(demo_store):
    before = hashlib.sha256(demo_store.read_bytes()).digest()
    with app("dashboard", "--store", demo_store) as url:
        yield url
    assert hashlib.sha256(demo_store.read_bytes()).digest() == before


def downloaded(page, position=0):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").nth(position).click()
    return list(csv.DictReader(io.StringIO(Path(download.value.path()).read_text("utf-8-sig"))))


def test_from_the_overview_to_the_edit_in_three_clicks(page, demo):
    page.goto(demo)
    settled(page, "Overview")
    expect(page.get_by_text("Simulated data")).to_be_visible()
    page.get_by_role("link", name="All findings").click()
    settled(page, "Findings")
    page.get_by_role("link", name="The system prompt changed", exact=True).click()
    expect(settled(page, "The system prompt changed")).to_contain_text('messages.append({"role": "system"')
    page.get_by_role("link", name="See it in its conversation").click()
    main = settled(page, "Conversation")
    expect(main).to_contain_text("system.0 line 3: only a time differs")
    expect(main).to_contain_text("input_transformations")
    for part in (".pw-version.pw-edit", ".pw-track .pw-stale", "del", "ins"):
        expect(main.locator(part).first).to_be_visible()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_page_opens_on_the_demo(page, demo, demo_store, scheme):
    page.emulate_media(color_scheme=scheme)
    findings = (
        {f"finding?id={each.id}": each.title for each in report_of(demo_store).findings} if scheme == "light" else {}
    )
    for path, heading in (PAGES | findings | {"finding?id=nonsense": "No such finding"}).items():
        page.goto(f"{demo}/{path}")
        assert settled(page, heading).inner_text()


def test_the_rate_chart_spreads_over_time(page, demo):
    page.goto(demo)
    points = settled(page, "Overview").get_by_test_id("stVegaLiteChart").first.locator(".mark-symbol path")
    expect(points.nth(20)).to_be_attached()
    assert len({round(point.bounding_box()["x"]) for point in points.all()[:40]}) > 10


def test_filters_live_in_the_url_and_follow_links(page, demo):
    page.goto(demo)
    settled(page, "Overview")
    page.get_by_role("combobox", name="Integration").click()
    page.get_by_role("option", name="tutor").click()
    page.keyboard.press("Escape")
    page.get_by_text("By model").first.click()
    expect(page.get_by_role("heading", name="By model")).to_be_visible()
    assert parse_qs(urlsplit(page.url).query) == {"integration": ["tutor"], "by": ["model"]}
    page.get_by_role("link", name="Findings").first.click()
    settled(page, "Findings")
    page.reload()
    settled(page, "Findings")
    assert [row["cause"] for row in downloaded(page)] == ["rolling_truncation"]


def test_grafanas_link_carries_its_filters_and_range(page, demo, demo_store):
    since, until = int(time.time() - 3 * 86_400), int(time.time() - 86_400)
    page.goto(
        f"{demo}/?from={since}000&to={until}000&var-model=$__all&var-account=us-prod&var-account=labs&var-integration=All"
    )
    settled(page, "Overview")
    expected = report_of(demo_store, since=since, until=until, account=("us-prod", "labs")).by["integration"]
    assert {row["Integration"]: int(row["Requests"]) for row in downloaded(page)} == {
        name: each.requests for name, each in expected.items()
    }


@pytest.mark.parametrize("by", ["model", "account", "integration"])
def test_the_apps_totals_are_the_reports(page, demo, demo_store, by):
    page.goto(f"{demo}/?from=all&by={by}")
    settled(page, "Overview")
    shown = {row[by.capitalize()]: (int(row["Requests"]), int(row["Mismatch rate: count"])) for row in downloaded(page)}
    assert shown == {name: (each.requests, each.mismatch) for name, each in report_of(demo_store).by[by].items()}


def test_a_conversation_is_found_by_any_of_its_ids(page, demo, demo_store):
    found = next(each for each in report_of(demo_store).breaks if each.response_id)
    page.goto(f"{demo}/conversation")
    for id in (found.request_id, "nonsense", found.response_id, "nonsense", found.trace_id):
        settled(page, "Conversation").get_by_role("textbox").fill(id)
        page.keyboard.press("Enter")
        expect(page.get_by_test_id("stMain")).to_contain_text(
            "No conversations have" if id == "nonsense" else found.conversation
        )


def test_an_empty_store_explains_how_to_attach_and_checks_a_capture(page, tmp_path):
    capture = tmp_path / "**mine**.jsonl"
    capture.write_text(
        "\n".join(map(json.dumps, Traffic().turns(2).send(system="Be <b>kind</b>.").captured)) + "\nnot json"
    )
    with app("dashboard", "--store", tmp_path / "store.db") as url:
        for path in ("", "findings", "finding", "conversation", "readiness"):
            page.goto(f"{url}/{path}")
            expect(settled(page, "No traffic yet")).to_contain_text("prefixwatch.instrument()")
        page.get_by_role("link", name="Check a capture", exact=False).first.click()
        settled(page, "Check a capture").locator("input[type=file]").set_input_files(capture)
        expect(page.get_by_text("**mine**.jsonl:4: this isn't JSON")).to_be_visible()
        page.get_by_role("link", name="The system prompt changed").click()
        expect(settled(page, "The system prompt changed")).to_contain_text("Be <b>kind</b>.")
        page.get_by_role("link", name="See it in its conversation").click()
        settled(page, "Conversation")
        page.get_by_role("link", name="Overview").click()
        expect(settled(page, "Overview")).to_contain_text("1 of 2 requests")
        page.get_by_role("button", name="Back to the store").click()
        settled(page, "No traffic yet")
    assert not list(tmp_path.glob("store*"))


def test_awkward_names_stay_text(page, tmp_path):
    watch = Watch(tmp_path / "store.db").start(capture_content=True)
    for name in AWKWARD:
        with prefixwatch.context(integration=name, account=name, release=name, conversation=name):
            Chat(StandIn().client(), name, system=name).turns(2).turn(
                system="x", tools=[{"name": name, "input_schema": {}}]
            )
    findings = {each.integration: each for each in watch.report().findings}
    with app("dashboard", "--store", watch.store) as url:
        for path, heading in PAGES.items():
            page.goto(f"{url}/{path}")
            main = settled(page, heading)
            for name in AWKWARD[:4] if path != "capture" else ():
                expect(main).to_contain_text(name)
        for name in AWKWARD[:2]:
            page.goto(f"{url}/finding?{urlencode({'id': findings[name].id, 'integration': name})}")
            expect(settled(page, findings[name].title)).to_contain_text(name)
            page.get_by_role("link", name="See it in its conversation").click()
            expect(settled(page, "Conversation")).to_contain_text(f"tools.{name}")
            expect(page.get_by_test_id("stSidebar")).to_contain_text(name[:20])
            expect(page.locator('img[src*="127.0.0.1:1"], a[href="http://127.0.0.1:1"]')).to_have_count(0)
        page.goto(f"{url}/?from=nonsense")
        expect(settled(page, "Overview")).to_contain_text("time range was ignored")
        assert {row["Integration"] for row in downloaded(page)} >= {"'=1+1", AWKWARD[3]}


def test_a_damaged_store_is_named(page, tmp_path):
    (tmp_path / "store.db").write_text("not a database" * 100)
    with app("dashboard", "--store", tmp_path / "store.db") as url:
        page.goto(url)
        expect(page.get_by_text("file is not a database")).to_be_visible()


def test_another_address_needs_a_login_or_a_proxy():
    result = cli("dashboard", "--host", "0.0.0.0")
    assert (result.returncode, "--behind-authenticating-proxy" in result.stderr) == (2, True)


def test_with_a_login_configured_nothing_shows_before_it(page, demo_store, tmp_path):
    (tmp_path / ".streamlit").mkdir()
    (tmp_path / ".streamlit" / "secrets.toml").write_text(
        '[auth]\nredirect_uri = "http://127.0.0.1/oauth2callback"\ncookie_secret = "x"\nclient_id = "x"\n'
        'client_secret = "x"\nserver_metadata_url = "http://127.0.0.1:1/"\n'
    )
    with app("dashboard", "--store", demo_store, cwd=tmp_path) as url:
        page.goto(f"{url}/findings")
        expect(settled(page, "prefixwatch").get_by_role("button", name="Log in")).to_be_visible()
        assert "support-bot" not in page.content()
