"""The dashboard in Chromium, drawn by Grafana's own packages from npm."""

import shutil
import subprocess
from functools import cache

from support.programs import ROOT, need

# Of a screen of 900 pixels, Grafana's own bars take about 80.
SCREEN = {"width": 1440, "height": 820}
CAUSES_PANEL = "Causes (a row opens the edit and its fix)"
_DRAWN = """() => {
  const panels = [...document.querySelectorAll('[data-testid="data-testid panel content"]')];
  const cells = document.querySelectorAll("[data-griditem-key]");
  const rows = document.querySelectorAll('[aria-label$=" row"]');
  const isWhole = panels.length && panels.length === cells.length - rows.length;
  return isWhole && panels.every((each) => each.innerText) && window.__grafanaRunningQueryCount === 0;
}"""
_IS_READABLE = """(element) => {
  const range = new Range();
  range.selectNodeContents(element);
  const { left, right, top, bottom } = range.getBoundingClientRect();
  return [left + 1, right - 1].every((x) => element.contains(document.elementFromPoint(x, (top + bottom) / 2)));
}"""


@cache
def _built():
    """The install is 620 MB, so it is kept between runs."""
    source, folder = ROOT / "tests" / "grafana" / "viewer", ROOT / ".envs" / "grafana-viewer"
    shutil.copytree(source, folder, dirs_exist_ok=True)
    install = ["install", "--silent", "--no-audit", "--no-fund", "--legacy-peer-deps", "--ignore-scripts"]
    subprocess.run([need("npm"), *install], cwd=folder, check=True)
    subprocess.run([need("node"), "build.mjs"], cwd=folder, check=True)
    return folder / "site"


def add_viewer(folder, grafana_files=ROOT / "grafana"):
    """For a Prometheus in this folder to serve."""
    shutil.copytree(_built(), folder / "site")
    shutil.copy(grafana_files / "dashboards" / "prefixwatch.json", folder / "site" / "dashboard.json")


class View:
    """The dashboard now, or as it would have been at the time `now`."""

    def __init__(self, browser, server, now=None, query=""):
        self.page = browser.new_context(viewport=SCREEN, timezone_id="UTC", locale="en-US").new_page()
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(error.stack))
        if now:
            self.page.clock.set_system_time(now)
        self.page.goto(f"{server.url}/user/?{query}")
        self.wait()

    def wait(self):
        self.page.wait_for_function(_DRAWN)
        assert not self.errors

    def panel(self, title):
        return self.page.get_by_test_id(f"data-testid Panel header {title}")

    def text(self, title):
        return " ".join(self.panel(title).get_by_test_id("data-testid panel content").inner_text().split())

    def rows(self, title):
        """Of a table or a legend, each as a list of the texts of its cells."""
        rows = [row.get_by_role("cell").all_inner_texts() for row in self.panel(title).get_by_role("row").all()]
        return [row for row in rows if row]

    def is_readable(self, title, text):
        """Whether the panel shows this text whole, with no scrolling."""
        return self.panel(title).get_by_text(text, exact=True).first.evaluate(_IS_READABLE)

    def open_rows(self):
        self.page.set_viewport_size(SCREEN | {"height": 3600})
        while (closed := self.page.get_by_role("button", name="Expand row")).count():
            closed.last.click()
        self.wait()
