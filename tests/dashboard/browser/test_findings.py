import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from support.browser import downloaded, finished, opened, row_of, settled, tile
from support.programs import cli, eventually
from support.story import FRAMES
from support.watch import report_of

pytestmark = pytest.mark.integration

CLOCK, TOOL = "The system prompt changed", "A tool was added or removed"


def test_a_finding_opens_at_its_top_and_back_returns_to_the_same_place(page, site):
    page.set_viewport_size({"width": 1360, "height": 800})
    main = opened(page, f"{site}/?integration=checkout", "Overview")
    page.get_by_role("link", name="By model").click()
    expect(main.get_by_role("heading", name="By model")).to_be_attached()
    settled(page, "Overview").evaluate("main => main.scrollTop = 400")
    main.get_by_role("link", name=CLOCK).click()
    settled(page, CLOCK)
    for part in (main.locator("h1"), main.locator(".pw-card"), main.get_by_role("heading", name="The fix")):
        expect(part).to_be_in_viewport()

    expect(tile(main, "Conversations")).to_have_text(["25", "25 breaks (25 rejected)"])
    expect(tile(main, "Failed requests").first).to_have_text("25")
    expect(tile(main, "Thinking tokens lost").first).to_have_text("3,000")  # 25 blocks of 120.
    expect(main).to_contain_text(", called from ".join(FRAMES))
    expect(row_of(main, "system.0, line 1")).to_have_text(["system.0, line 1", "25"])
    expect(main).to_contain_text("No text is stored for this edit")
    expect(main.locator("pre code:visible").last).to_contain_text("prefix_guard.require(depth=")
    assert main.locator("pre code:visible").first.evaluate("code => getComputedStyle(code).whiteSpace") == "pre"
    assert len(downloaded(page, "examples")) == 25

    page.go_back()
    expect(main.get_by_role("heading", name="By model")).to_be_attached()
    expect(settled(page, "Overview")).to_have_js_property("scrollTop", 400)
    for name in ("Findings", "Overview"):
        page.get_by_test_id("stSidebar").get_by_role("link", name=name).click()
        settled(page, name)
    expect(main.get_by_role("heading", name="By model")).to_be_attached()


def test_each_kind_has_its_row_and_page_and_the_list_can_be_sorted(page, site):
    main = opened(page, f"{site}/findings?integration=losses", "Findings")
    kinds = main.locator(".pw-finding .pw-chip.pw-blue")
    # Two failed requests, then 360 tokens lost, then 120, then none.
    expect(kinds).to_have_text(["corrupted", "stripped", "routing", "latent"])
    main.get_by_role("link", name="By reasoning lost").click()
    expect(kinds.first).to_have_text("stripped")
    assert [row["lost_tokens"] for row in downloaded(page, "findings")] == ["360", "120", "120", "0"]
    main.get_by_role("link", name="By money").click()
    expect(kinds.first).to_have_text("latent")

    repeats = {"Stripped": 3, "Corrupted": 2}
    for kind, words in {
        "Latent": re.compile(r"Cache wasted\$0\.\d\d"),
        "Stripped": "The fix, for CrewAI 1.0.0",
        "Routing": "from claude-fable-5-1 to claude-sonnet-5",
        "Corrupted": "Failed requests2",
    }.items():
        main.get_by_role("link", name=f"{kind} 1").click()
        expect(kinds).to_have_text([kind.lower()])
        main.locator(".pw-title").click()
        expect(main).to_contain_text(words)
        main.get_by_role("link", name="See it in its conversation").click()
        expect(settled(page, "Conversation").locator("tr.pw-selected")).to_contain_text(kind.lower())
        # Each later request that shows it is marked too.
        expect(main.locator(".pw-timeline").get_by_text(kind.lower())).to_have_count(repeats.get(kind, 1))
        page.get_by_test_id("stSidebar").get_by_role("link", name="Findings").click()


def test_an_alerts_link_shows_only_its_causes(page, site):
    main = opened(
        page, f"{site}/findings?from=24h&integration=checkout&cause=tail_kept&cause=tool_set_changed", "Findings"
    )
    expect(main.locator(".pw-title")).to_have_text([TOOL])
    main.get_by_role("link", name="Clear").click()
    expect(main.locator(".pw-title")).to_have_text([CLOCK, TOOL])


def test_readiness_is_of_the_running_release_and_its_csv_says_the_same(page, site):
    main = opened(page, f"{site}/readiness?integration=checkout&integration=small&integration=losses", "Readiness")
    expect(row_of(main, "checkout")).to_have_text(["checkout", "1.10", "not ready", "100.0% 25 of 25", CLOCK])
    expect(row_of(main, "small")).to_have_text(["small", "no label", "not ready", "too few 5 of 5", CLOCK])
    expect(row_of(main, "losses").nth(2)).to_contain_text("1 latent edit")
    expect(main.get_by_role("heading", name="Latent edits")).to_be_visible()
    fields = ("release", "would_be_rejected", "judged_conversations", "share")
    rows = [[row[field] for field in fields] for row in downloaded(page, "readiness") if row["integration"] != "losses"]
    assert rows == [["1.10", "25", "25", "1.0"], ["", "5", "5", ""]]


def test_a_finding_is_copied_as_the_markdown_that_report_prints(page, site, story):
    (finding,) = report_of(story.store, integration=("small",)).findings
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    opened(page, f"{site}/finding?from=all&id={finding.id}", CLOCK)
    page.get_by_role("button", name="Copy as Markdown").click()
    popover = page.get_by_test_id("stPopoverBody")
    expect(popover.locator("pre code")).to_contain_text(finding.id)
    popover.get_by_role("button", name="Copy", exact=True).click()
    copied = eventually(lambda: page.evaluate("navigator.clipboard.readText()"))
    printed = cli("report", "--store", story.store, "--integration=small", f"--finding={finding.id}", "--markdown")
    assert copied.strip() == printed.stdout.strip()


def test_an_ignored_finding_leaves_the_list_and_stays_in_the_rates(page, site, story):
    (finding,) = report_of(story.store, integration=("small",)).findings
    sidebar = page.get_by_test_id("stSidebar")
    main = opened(page, f"{site}/finding?integration=small&id={finding.id}", CLOCK)
    page.get_by_role("button", name="Ignore").click()
    page.get_by_role("button", name="Ignore this finding").click()
    expect(main).to_contain_text("Give a reason")
    finished(page)
    page.get_by_role("textbox", name="Until").fill(f"{(until := datetime.now(UTC) + timedelta(days=14)):%Y-%m-%d}")
    page.get_by_role("textbox", name="Reason").click()
    page.get_by_role("textbox", name="Reason").fill("The vendor's <b>bug</b>")
    page.get_by_role("button", name="Ignore this finding").click()
    expect(main.locator(".pw-banner")).to_contain_text(f"until {until:%Y-%m-%d} 00:00 UTC: The vendor's <b>bug</b>")
    assert report_of(story.store, integration=("small",)).findings[0].status == "ignored"

    sidebar.get_by_role("link", name="Overview").click()
    expect(tile(settled(page, "Overview"), "Mismatch rate")).to_have_text(["100.0%", "5 of 5 requests"])
    expect(main.locator(".pw-finding")).to_have_count(0)
    sidebar.get_by_role("link", name="Readiness").click()
    expect(row_of(settled(page, "Readiness"), "small").nth(2)).to_have_text("not enough evidence")
    sidebar.get_by_role("link", name="Findings").click()
    expect(main).to_contain_text("Every finding in this range is ignored")
    main.get_by_role("link", name="Ignored 1").click()
    main.get_by_role("link", name=CLOCK).click()
    page.get_by_role("button", name="Unignore").click()
    expect(main.locator(".pw-chip").first).to_have_text("new")
