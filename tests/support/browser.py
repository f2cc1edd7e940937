import csv
import io
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from support.programs import BIN, free_port, need, running

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    program = need("chromium", "chromium-browser", "google-chrome")
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=flags)
        yield browser
        browser.close()


@contextmanager
def app(*arguments, program=BIN / "prefixwatch", port=None, **options):
    """Runs `dashboard` or `demo`, and yields its address once it answers."""
    port = port or free_port()
    with running([program, *arguments, f"--port={port}"], stdout=subprocess.PIPE, **options) as process:
        assert any(line.startswith("App:") for line in process.stdout)
        yield f"http://127.0.0.1:{port}"


def finished(page):
    expect(page.locator('[data-test-script-state="notRunning"]')).to_be_attached()
    expect(page.locator('[data-stale="true"]')).to_have_count(0)


def settled(page, heading):
    """Waits for the page with this heading to finish, and checks that nothing on it failed."""
    expect(page.get_by_role("heading", name=heading, level=1)).to_be_visible()
    finished(page)
    expect(page.get_by_test_id("stException")).to_have_count(0)
    return page.get_by_test_id("stMain")


def opened(page, url, heading):
    """Refreshing is off unless the address asks for it, since a redraw in the middle of a click would lose it."""
    address = urlsplit(url)
    query = address.query if "refresh=" in address.query else f"{address.query}&refresh=off".lstrip("&")
    page.goto(address._replace(query=query).geturl())
    return settled(page, heading)


def tile(main, label):
    """Its figure, and the counts behind it."""
    return main.locator(".pw-tile").filter(has_text=label).locator("div:not(:first-child)")


def row_of(main, text):
    """The cells of the first row that has this text."""
    return main.get_by_role("row").filter(has_text=text).first.get_by_role("cell")


def downloaded(page, table):
    finished(page)  # The button is among the last things to be drawn.
    with page.expect_download() as download:
        page.locator(f".st-key-download-{table}").get_by_role("button", name="Download CSV").click()
    return list(csv.DictReader(io.StringIO(Path(download.value.path()).read_text("utf-8-sig"))))
