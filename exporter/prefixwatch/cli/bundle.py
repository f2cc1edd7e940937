"""Writes out the files that Grafana and Prometheus need."""

import json
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from prefixwatch.errors import PrefixwatchError

_PACKAGE = Path(__file__).parent.parent
_PACKAGES = ("prefixwatch", "prefixwatch_dashboard")
_PARTS = ("compose.yaml", "Dockerfile", "prometheus.yml", "runbook.md", "dashboards", "provisioning", "rules")


def grafana(
    folder: Annotated[Path, Argument(help="Where to write them.")] = Path("prefixwatch-grafana"),
    force: Annotated[bool, Option("--force", help="Replace files that are there.")] = False,
) -> None:
    """Write out the Grafana dashboard, Prometheus rules, provisioning and a compose file."""
    print(f"Wrote {write_bundle(folder, force)} files to {folder}.")


def write_bundle(folder: Path, force: bool) -> int:
    """Returns how many files were written, not counting the demo's source."""
    # A wheel carries the files inside the package. In a checkout they are at the top.
    source = next(path for path in (_PACKAGE / "grafana", _PACKAGE.parent.parent / "grafana") if path.is_dir())
    files = [
        path.relative_to(source)
        for part in _PARTS
        for path in (source / part, *(source / part).rglob("*"))
        if path.is_file()
    ]
    if not force and (taken := next((path for path in (*files, Path("demo")) if (folder / path).exists()), None)):
        raise PrefixwatchError(f"{folder / taken} exists. Choose another folder, or replace it with --force.")
    try:
        for path in files:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / path, folder / path)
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
        need.partition(";")[0].strip()
        for need in installed.requires or ()
        if "extra" not in need or "dashboard'" in need
    ]
    (project / "pyproject.toml").write_text(
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n\n'
        f'[project]\nname = "prefixwatch"\nversion = "{installed.version}"\n\n'
        f"[project.optional-dependencies]\ndashboard = {json.dumps(needs)}\n\n"
        f"[tool.hatch.build.targets.wheel]\npackages = {json.dumps(_PACKAGES)}\n"
    )
    compose = folder / "compose.yaml"
    compose.write_text(
        compose.read_text().replace("context: ..\n", "context: demo\n").replace("grafana/Dockerfile", "../Dockerfile")
    )
