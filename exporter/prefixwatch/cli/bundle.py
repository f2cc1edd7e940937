"""Writes out the files that Grafana and Prometheus need."""

import json
import re
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from prefixwatch.errors import PrefixwatchError
from prefixwatch.telemetry.runbook import APP_URL, GRAFANA_URL, RUNBOOK_URL, grafana_folder

_PACKAGES = ("prefixwatch", "prefixwatch_dashboard")
_PARTS = ("compose.yaml", "Dockerfile", "prometheus.yml", "runbook.md", "dashboards", "provisioning", "rules")
# Only characters that mean nothing to JSON, YAML, Grafana's variables or Prometheus's templates.
_ADDRESS = re.compile(r"https?://(\[[0-9a-f:]+\]|[\w.-]+)(:\d+)?(/[\w.~%+@=/-]*)?", re.ASCII | re.IGNORECASE)
_ADDRESS_WITH_QUERY = re.compile(rf"{_ADDRESS.pattern}(\?[\w.~%+@=/&-]*)?", _ADDRESS.flags)


def grafana(
    folder: Annotated[Path, Argument(help="Where to write them.")] = Path("prefixwatch-grafana"),
    app_url: Annotated[str, Option(help="The app's address, for the links in alerts and the dashboard.")] = APP_URL,
    runbook_url: Annotated[str, Option(help="Where you publish runbook.md, if not the app's own copy.")] = "",
    grafana_url: Annotated[str, Option(help="Grafana's address, for the links in alerts.")] = GRAFANA_URL,
    force: Annotated[bool, Option("--force", help="Replace files that are there.")] = False,
) -> None:
    """Write out the Grafana dashboard, Prometheus rules, provisioning and a compose file."""
    app_url = _checked("--app-url", app_url, _ADDRESS).rstrip("/")
    runbook_url = _checked("--runbook-url", runbook_url or f"{app_url}/runbook", _ADDRESS_WITH_QUERY)
    grafana_url = _checked("--grafana-url", grafana_url, _ADDRESS).rstrip("/")
    written = write_bundle(folder, {RUNBOOK_URL: runbook_url, APP_URL: app_url, GRAFANA_URL: grafana_url}, force)
    print(f"Wrote {written} files to {folder}. Alerts link to {app_url}, {grafana_url} and {runbook_url}.")


def _checked(option: str, address: str, form: re.Pattern[str]) -> str:
    if not form.fullmatch(address.strip()):
        raise PrefixwatchError(
            f"{option} must be an absolute address such as https://example.com/prefixwatch, with no password or "
            "fragment, and with special characters percent-encoded."
        )
    return address.strip()


def write_bundle(folder: Path, addresses: dict[str, str], force: bool) -> int:
    """`addresses` maps each default to its replacement. Returns the number of files, apart from the demo's source."""
    source = grafana_folder()
    files = [
        path.relative_to(source)
        for part in _PARTS
        for path in (source / part, *(source / part).rglob("*"))
        if path.is_file()
    ]
    if not force and (taken := next((path for path in (*files, Path("demo")) if (folder / path).exists()), None)):
        raise PrefixwatchError(f"{folder / taken} exists. Choose another folder, or replace it with --force.")
    defaults = re.compile("|".join(map(re.escape, addresses)))
    try:
        for path in files:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            text = (source / path).read_text("utf-8")
            if path.parts[0] in ("dashboards", "provisioning", "rules"):
                text = defaults.sub(lambda default: addresses[default[0]], text)
            (folder / path).write_text(text, "utf-8")
        _write_demo_source(folder)
    except OSError as error:
        raise PrefixwatchError(f"Can't write to {folder}: {error.strerror}.") from None
    return len(files)


def _write_demo_source(folder: Path) -> None:
    """The demo's image is built from a checkout. With none at hand, this installation is laid out as one."""
    from importlib.metadata import distribution

    project = folder / "demo"
    for name in _PACKAGES:
        (origin,) = find_spec(name).submodule_search_locations  # type: ignore[union-attr,misc]
        shutil.copytree(origin, project / name, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
    installed = distribution("prefixwatch")
    needs = [
        need.partition(";")[0].strip() for need in installed.requires or () if "extra" not in need or "demo'" in need
    ]
    (project / "pyproject.toml").write_text(
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n\n'
        f'[project]\nname = "prefixwatch"\nversion = "{installed.version}"\n\n'
        f"[project.optional-dependencies]\ndemo = {json.dumps(needs)}\n\n"
        f"[tool.hatch.build.targets.wheel]\npackages = {json.dumps(_PACKAGES)}\n"
    )
    compose = folder / "compose.yaml"
    compose.write_text(
        compose.read_text().replace("context: ..\n", "context: demo\n").replace("grafana/Dockerfile", "../Dockerfile")
    )
