import re

import pytest
from playwright.sync_api import expect

import prefixwatch
from prefixwatch.testing import StandIn
from support.browser import downloaded, finished, opened, row_of
from support.watch import Chat, Watch, report_of

pytestmark = pytest.mark.integration


def search(page, text):
    finished(page)
    page.get_by_role("textbox", name="Find by").fill(text)
    page.keyboard.press("Enter")


def test_a_long_conversation_is_seen_whole_and_paged(page, site):
    main = opened(page, f"{site}/conversation?id=12", "Conversation")
    expect(main).to_contain_text("300 requests · 300 turns · 1 break")
    # Its name is 12, and it opens at its break and not at request 12.
    expect(main.get_by_role("heading", name="Request 138, turn 138")).to_be_visible()
    expect(main.locator(".pw-bar")).to_have_count(300)
    expect(main.locator(".pw-bands").first.locator("span")).to_have_text(["A", "B"])
    expect(main).to_contain_text("121 to 140 of 300")

    main.get_by_role("link", name="Next").click()
    expect(main).to_contain_text("141 to 160 of 300")
    main.get_by_title("Request 291, turn 291").click()
    expect(main.locator("tr.pw-selected td")).to_have_text(["291", "291", "B", "A", "", "137 blocks stale, allowed"])
    main.get_by_role("row").filter(has=page.get_by_label("Request 285")).click()
    expect(main.get_by_role("heading", name="Request 285, turn 285")).to_be_visible()
    rows = downloaded(page, "requests")
    assert [row["system"] for row in rows] == ["A"] * 137 + ["B"] * 163


def test_the_focus_stays_from_page_to_page(page, site):
    main = opened(page, f"{site}/conversation?id=12&at=241", "Conversation")
    main.get_by_role("link", name="Next").focus()
    for shown, focused in (("261 to 280", "Next"), ("281 to 300", "Previous"), ("261 to 280", "Previous")):
        page.keyboard.press("Enter")
        expect(main).to_contain_text(f"{shown} of 300")
        expect(main.get_by_role("link", name=focused)).to_be_focused()
        finished(page)


def test_the_focus_stays_when_a_refresh_brings_a_new_row(page, site, story):
    chat = story.chat("growing", conversation="growing").turns(2)
    story.save()
    main = opened(page, f"{site}/conversation?id=growing&refresh=5s", "Conversation")
    (link := main.get_by_role("link", name="Request 2")).focus()
    chat.turns()
    story.save()
    expect(main.get_by_role("link", name="Request 3")).to_be_visible()
    expect(link).to_be_focused()


def test_on_a_narrow_page_a_click_brings_its_request_into_view(page, site):
    page.set_viewport_size({"width": 820, "height": 900})
    main = opened(page, f"{site}/conversation?id=12", "Conversation")
    expect(main.get_by_role("heading", name="Request 138, turn 138")).not_to_be_in_viewport()
    main.get_by_role("link", name="Request 121", exact=True).click()
    expect(main.get_by_role("heading", name="Request 121, turn 121")).to_be_in_viewport()


def test_the_id_of_a_later_mismatch_leads_to_the_edit(page, site, story):
    main = opened(page, f"{site}/conversation?id={story.long.request_ids[199]}", "Conversation")
    expect(main.get_by_role("heading", name="Request 200, turn 200")).to_be_visible()
    expect(main.locator(".pw-card")).to_contain_text("system.0")
    main.get_by_role("link", name="request 138, turn 138", exact=True).click()
    expect(main.get_by_role("heading", name="Request 138, turn 138")).to_be_visible()
    main.get_by_role("link", name="See the fix").click()
    expect(main.get_by_role("heading", level=1)).to_have_text("The system prompt changed")


def test_search_names_its_hits_and_a_conversation_marks_retries_and_branches(page, site, story):
    main = opened(page, f"{site}/conversation?integration=agent", "Conversation")
    # `noisy` has the latest 59 breaks.
    expect(main.locator("tbody td:first-child")).to_have_text(["noisy", "12"])

    search(page, story.failed.request_ids[0])
    expect(main).to_contain_text("belongs to no conversation")
    expect(main.locator("tr.pw-selected")).to_contain_text("status 529")
    search(page, "nonsense")
    expect(main).to_contain_text("Nothing stored has this name or id")
    search(page, "forked")
    expect(row_of(main, "small")).to_have_text(["forked", "small", re.compile("UTC"), "1", "no break"])
    main.get_by_role("row").filter(has_text="agent").get_by_role("link").click()
    verdicts = ["no thinking", "clean", "status 529", "cleanretry of #3", "cleanbranch beside #2"]
    expect(main.locator(".pw-timeline tbody td:last-child")).to_have_text(verdicts)
    expect(main.locator(".pw-timeline tbody td:nth-child(2)")).to_have_text(["1", "2", "3", "3", "2"])


def test_a_trace_id_in_capitals_finds_its_request(page, site, story):
    Watch(story.store).start(integration="traced")
    Chat(StandIn().client()).break_once()
    assert prefixwatch.flush()
    (found,) = report_of(story.store, integration=("traced",)).breaks
    main = opened(page, f"{site}/conversation?id={found.trace_id.upper()}", "Conversation")
    expect(main.get_by_role("heading", name="Request 3, turn 3")).to_be_visible()


def test_where_text_is_kept_whole_messages_and_line_ends_have_a_before_and_after(page, site):
    main = opened(page, f"{site}/conversation", "Conversation")
    for name, before, after in (
        ("truncated", ["Hello."], []),
        ("cut", ["Question 2."], []),
        ("summarised", ["Hello."], ["In short"]),
        ("line ends", [], ["␍"]),
    ):
        search(page, name)
        expect(main.get_by_role("heading", name=name, exact=True)).to_be_visible()
        finished(page)
        expect(main.locator("del")).to_have_text(before)
        expect(main.locator("ins")).to_have_text(after)
