"""The dashboard in Chromium, drawn by Grafana's own packages from npm."""

import shutil
import subprocess
from urllib.parse import urlencode

from support.programs import ROOT, need

# Of a screen of 900 pixels, Grafana's own bars take about 80.
SCREEN = {"width": 1440, "height": 820}
_DRAWN = """() => {
  const panels = [...document.querySelectorAll('[data-testid="data-testid panel content"]')];
  const cells = document.querySelectorAll("[data-griditem-key]");
  const rows = document.querySelectorAll('[aria-label$=" row"]');
  const isWhole = panels.length && panels.length === cells.length - rows.length;
  return isWhole && panels.every((each) => each.innerText) && window.__grafanaRunningQueryCount === 0;
}"""


def built_viewer():
    """The folder to serve. The install is 620 MB, so it is kept between runs."""
    source, folder = ROOT / "tests" / "grafana" / "viewer", ROOT / ".envs" / "grafana-viewer"
    shutil.copytree(source, folder, dirs_exist_ok=True)
    install = ["install", "--silent", "--no-audit", "--no-fund", "--legacy-peer-deps", "--ignore-scripts"]
    subprocess.run([need("npm"), *install], cwd=folder, check=True)
    subprocess.run([need("node"), "build.mjs"], cwd=folder, check=True)
    return folder / "site"


class View:
    """The dashboard as it would have been at the time `now`."""

    def __init__(self, browser, server, now, **parameters):
        self.page = browser.new_context(viewport=SCREEN, timezone_id="UTC", locale="en-US").new_page()
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(error.stack))
        self.page.clock.set_system_time(now)
        self.page.goto(f"{server.url}/user/?{urlencode(parameters, doseq=True)}")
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

    def open_rows(self):
        self.page.set_viewport_size(SCREEN | {"height": 3200})
        while (closed := self.page.get_by_role("button", name="Expand row")).count():
            closed.last.click()
        self.wait()
