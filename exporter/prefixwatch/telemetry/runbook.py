"""Finds the Grafana files, and reads the runbook among them for the app."""

import re
from pathlib import Path

# The addresses in the shipped dashboard and rules. `prefixwatch grafana` and the Helm chart replace them.
APP_URL = "http://localhost:8501"
GRAFANA_URL = "http://localhost:3000"
RUNBOOK_URL = f"{APP_URL}/runbook"


def grafana_folder() -> Path:
    """A wheel carries the files inside the package. In a checkout they are at the top."""
    package = Path(__file__).parent.parent
    return next(path for path in (package / "grafana", package.parent.parent / "grafana") if path.is_dir())


def runbook_sections() -> list[tuple[str, str]]:
    """Each heading with its Markdown: first the introduction, and then one for each alert."""
    _, *parts = re.split(r"^#+ (.*)$", (grafana_folder() / "runbook.md").read_text("utf-8"), flags=re.MULTILINE)
    return list(zip(parts[::2], parts[1::2], strict=True))
