import json
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from support.browser import downloaded, opened, settled, tile
from support.story import AWKWARD
from support.traffic import Traffic
from support.watch import report_of

pytestmark = pytest.mark.integration

# What sticks out of its column, or needs to be scrolled sideways. Only code may.
OVERFLOWING = """main => [...main.querySelectorAll(".pw-root, .pw-scroll, .pw-finding, .pw-tile")]
    .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.innerText.slice(0, 80))"""


@pytest.mark.parametrize(("width", "scheme"), [(820, "dark"), (1360, "light")])
def test_awkward_and_long_names_stay_text_and_push_nothing_off_the_page(page, site, story, width, scheme):
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(color_scheme=scheme)
    main = opened(page, f"{site}/?{urlencode({'integration': AWKWARD}, doseq=True)}", "Overview")
    for name in ("Findings", "Readiness", "Conversation", "Overview"):
        page.get_by_test_id("stSidebar").get_by_role("link", name=name).click()
        for text in AWKWARD:
            expect(settled(page, name)).to_contain_text(text)
        assert settled(page, name).evaluate(OVERFLOWING) == [], name
    assert {row["integration"] for row in downloaded(page, "integration")} >= {"'=1+1", AWKWARD[3]}

    for text in (AWKWARD[0], AWKWARD[4]) if width == 820 else AWKWARD[1:2]:
        finding = next(each for each in report_of(story.store, integration=(text,)).findings if "system" in each.cause)
        expect(opened(page, f"{site}/finding?id={finding.id}", finding.title).locator("del")).to_have_text(text)
        assert main.evaluate(OVERFLOWING) == []
        main.get_by_role("link", name="See it in its conversation").click()
        expect(settled(page, "Conversation")).to_contain_text(f"tools.{text}")
        assert main.evaluate(OVERFLOWING) == []
        expect(page.locator('img[src*="127.0.0.1:1"], a[href="http://127.0.0.1:1"]')).to_have_count(0)
        timeline, edit = (main.locator(each).first.bounding_box() for each in (".pw-timeline", ".pw-card"))
        assert timeline["x"] + timeline["width"] <= edit["x"] or timeline["y"] + timeline["height"] <= edit["y"]


def test_on_a_phone_the_sidebar_closes_once_a_page_is_chosen(browser, site):
    # A context of its own, since Streamlit remembers whether the sidebar was open.
    with browser.new_context(viewport={"width": 390, "height": 844}) as context:
        page = context.new_page()
        sidebar = page.get_by_test_id("stSidebar")
        assert opened(page, f"{site}/conversation?id=12", "Conversation").evaluate(OVERFLOWING) == []
        for leave in (sidebar.get_by_role("link", name="Findings").click, page.reload):
            page.get_by_test_id("stExpandSidebarButton").click()
            expect(sidebar).to_have_attribute("data-collapsed", "false")
            leave()
            settled(page, "Findings")
            expect(sidebar).to_have_attribute("data-collapsed", "true")


def test_an_upload_shows_its_file_and_line_and_no_invented_time(page, site, tmp_path):
    between = "Keep to the point. " * 200
    traffic = Traffic(system=f"Be brief. {between}Today is Monday.").turns(2)
    traffic.send(system=f"Be <b>kind</b>. {between}Today is Friday.")
    capture = tmp_path / "**mine**.jsonl"
    capture.write_text("\n".join(map(json.dumps, traffic.captured)) + "\nnot json")
    main = opened(page, f"{site}/capture", "Check a capture")
    main.locator("input[type=file]").set_input_files(capture)
    expect(main).to_contain_text("**mine**.jsonl:4")
    expect(main.locator(".pw-finding")).to_contain_text("**mine**.jsonl:3")

    main.get_by_role("link", name="The system prompt changed").click()
    expect(settled(page, "The system prompt changed").locator("ins")).to_have_text(["<b>kind</b>", "Friday"])
    expect(main).not_to_contain_text("UTC")
    main.get_by_role("link", name="See it in its conversation").click()
    expect(settled(page, "Conversation")).to_contain_text("**mine**.jsonl:3")
    expect(main).not_to_contain_text("UTC")
    page.get_by_role("link", name="Overview").click()
    expect(tile(settled(page, "Overview"), "Predicted rate")).to_have_text(["50.0%", "1 of 2 requests"])
    expect(main.get_by_test_id("stVegaLiteChart")).to_have_count(0)
    page.get_by_role("button", name="Back to the store").click()
    expect(main).to_contain_text("checkout")
