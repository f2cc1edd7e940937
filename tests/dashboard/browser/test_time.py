import re
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

import prefixwatch
from prefixwatch.testing import StandIn
from support.browser import downloaded, finished, opened, settled, tile
from support.story import history_of_this_minute, write_incident
from support.watch import Chat, Watch

pytestmark = pytest.mark.integration


def clock(story, minutes_ago, written="%Y-%m-%dT%H:%M"):
    return datetime.fromtimestamp(story.now - 60 * minutes_ago, UTC).strftime(written)


def choose(page, box, option):
    finished(page)
    page.get_by_role("combobox", name=box).click()
    page.get_by_role("option", name=option).click()


def test_each_range_counts_what_its_label_says(page, site, story):
    # Written only now, since these ranges move with the clock.
    write_incident(story := history_of_this_minute(story.store), "recent")
    story.save()
    main = opened(page, f"{site}/?integration=recent&from=30m", "Overview")
    expect(tile(main, "Mismatch rate")).to_have_text(["100.0%", "25 of 25 requests"])
    # The 25 one-shot calls beside them can't break.
    expect(tile(main, "Conversations broken")).to_have_text(["100.0%", "25 of 25 judged"])
    choose(page, "Time range", "Last hour")
    expect(tile(main, "Mismatch rate")).to_have_text(["45.5%", "25 of 55 requests"])
    choose(page, "Time range", "Last 6 hours")
    expect(tile(main, "Mismatch rate")).to_have_text(["49.2%", "29 of 59 requests"])

    choose(page, "Time range", "Custom range")
    for box, minutes_ago in (("From", 100), ("To", 60)):
        field = page.get_by_role("textbox", name=f"{box} (UTC)")
        expect(field).to_be_visible()
        finished(page)
        field.fill(clock(story, minutes_ago))
        page.keyboard.press("Enter")
        expect(main.locator(".pw-freshness")).to_contain_text(clock(story, minutes_ago, "%Y-%m-%d %H:%M"))
    expect(tile(main, "Mismatch rate")).to_have_text(["100.0%", "4 of 4 requests"])


def test_the_chart_steps_at_the_release_and_a_drag_zooms(page, site, story):
    link = f"{site}/?integration=checkout&from={clock(story, 60)}&to={clock(story, 0)}"
    main = opened(page, link, "Overview")
    expect(main.get_by_role("heading", name="Predicted rate")).to_have_count(0)
    chart = main.get_by_test_id("stVegaLiteChart").first
    expect(chart.locator(".role-axis-title")).to_have_text("UTC")
    expect(chart.locator(".mark-text.role-mark")).to_have_text("1.10")
    ticks = [text for text in chart.locator(".role-axis-label text").all_text_contents() if ":" in text]
    assert ticks
    assert set(ticks) <= {clock(story, minutes_ago, "%H:%M") for minutes_ago in range(61)}
    # Two flat strokes of a minute each, at 0% and at 100%, with nothing drawn between them.
    line = chart.locator(".mark-line path").get_attribute("d")
    strokes = [[float(number) for number in re.split("[,L]", stroke)] for stroke in line.split("M")[1:]]
    assert [(y1 == y2, y1 == 0) for _, y1, _, y2 in strokes] == [(True, False), (True, True)]

    box = chart.bounding_box()
    page.mouse.move(box["x"] + 0.15 * box["width"], box["y"] + 80)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 80, steps=5)
    page.mouse.up()
    expect(tile(main, "Mismatch rate")).to_have_text(["0.0%", "0 of 30 requests"])
    zoomed = parse_qs(urlsplit(page.url).query)
    assert clock(story, 60) < zoomed["from"][0] < clock(story, 45) < zoomed["to"][0] < clock(story, 20)
    finished(page)  # Until then the old chart is there, and still holds the drag.
    page.go_back()
    expect(tile(main, "Mismatch rate")).to_have_text(["45.5%", "25 of 55 requests"])


def test_predictions_get_a_chart_only_where_it_has_something_to_show(page, site):
    titles = re.compile("Mismatch rate|Predicted rate")
    for filters, charts in {
        "integration=gateway": ["Predicted rate"],
        "integration=gateway&integration=small": ["Mismatch rate", "Predicted rate"],
        "integration=calm-gateway&integration=small": ["Mismatch rate"],
    }.items():
        main = opened(page, f"{site}/?{filters}", "Overview")
        expect(main.get_by_role("heading", name=titles)).to_have_text(charts)
    expect(tile(main, "Predicted rate")).to_have_text(["0.0%", "0 of 2 requests"])


def test_an_open_page_follows_live_traffic_and_keeps_the_readers_place(page, site, story):
    Watch(story.store).start(integration="live")
    chat = Chat(StandIn().client()).turns(4)
    assert prefixwatch.flush()
    main = opened(page, f"{site}/?integration=live&from=15m&refresh=5s", "Overview")
    expect(tile(main, "Mismatch rate")).to_have_text(["0.0%", "0 of 3 requests"])
    expect(main.locator(".pw-freshness")).to_contain_text(re.compile(r"latest request .* updated \d\d:\d\d:\d\d UTC"))
    main.evaluate("main => main.scrollTop = 150")

    chat.turn(system="Be kind.")
    expect(tile(main, "Mismatch rate")).to_have_text(["25.0%", "1 of 4 requests"])
    expect(main.get_by_role("link", name="The system prompt changed")).to_be_attached()
    assert settled(page, "Overview").evaluate("main => main.scrollTop") == 150

    page.get_by_role("link", name="Conversation").click()
    typed = settled(page, "Conversation").get_by_role("textbox")
    typed.fill("half an i")
    expect(main.locator(".pw-freshness")).not_to_have_text(main.locator(".pw-freshness").inner_text())
    expect(typed).to_have_value("half an i")


def test_grafanas_link_carries_its_filters_and_one_back_leaves_it(page, site, story):
    since, until = (int(story.now - 60 * minutes_ago) * 1000 for minutes_ago in (100, 40))
    filters = "var-model=$__all&var-account=All&var-integration=checkout&var-integration=small"
    opened(page, f"{site}/?from={since}&to={until}&{filters}", "Overview")
    rows = [(row["integration"], row["requests"], row["mismatch"]) for row in downloaded(page, "integration")]
    assert rows == [("checkout", "68", "4"), ("small", "11", "5")]
    page.go_back()
    assert page.url == "about:blank"


@pytest.mark.parametrize("bounds", ["from=0001-01-01", "from=1h&to=2h", "from=now"])
def test_a_range_that_cant_be_is_named_and_ignored(page, site, bounds):
    main = opened(page, f"{site}/?integration=small&{bounds}", "Overview")
    expect(main).to_contain_text("The time range was ignored")
    expect(tile(main, "Mismatch rate")).to_have_text(["100.0%", "5 of 5 requests"])
