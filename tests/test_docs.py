"""The docs say what the code does."""

import inspect
import re

import pytest
import typer

import prefixwatch
from prefixwatch.cli.main import app
from prefixwatch.model.causes import CAUSES
from prefixwatch.settings import Settings
from prefixwatch.telemetry.definitions import METRICS
from prefixwatch.testing import PrefixGuard
from support.programs import ROOT, cli
from support.watch import MODEL

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = typer.main.get_command(app).commands


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("causes", CAUSES),
        ("telemetry", METRICS),
        ("configuration", Settings.__struct_fields__),
        ("configuration", COMMANDS),
    ],
)
def test_everything_is_listed(page, names):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    assert [name for name in names if not re.search(rf"`{name}[` ]", text)] == []


def test_every_setting_is_an_argument():
    assert set(Settings.__struct_fields__) <= inspect.signature(prefixwatch.instrument).parameters.keys()


def anchors(page):
    """As GitHub makes them."""
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    titles = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_options_exist(page):
    for command, rest in re.findall(r"^prefixwatch (\w+)(.*)", "\n".join(blocks(page, "sh")), re.MULTILINE):
        known = {name for parameter in COMMANDS[command].params for name in parameter.opts}
        assert set(re.findall(r"--[\w-]+", rest)) <= known


# The quick start's need agno, and have a test of their own.
@pytest.mark.parametrize(
    "source", [block for page in PAGES if page.stem != "quickstart" for block in blocks(page, "python")]
)
def test_python_examples_run(source):
    guard = PrefixGuard()
    names = {
        "prefix_guard": guard,
        "client": guard.client(),
        "model": MODEL,
        "messages": [{"role": "user", "content": "Hi."}],
    }
    exec(source.replace("9464", "0"), names)
    assert guard.requests == source.count("messages.create")


def test_the_readmes_output_is_real():
    (shown,) = blocks(ROOT / "README.md", "console")
    command, _, output = shown.partition("\n")
    pattern = ".*".join(map(re.escape, output.split("…")))
    assert re.fullmatch(pattern, cli(*command.split()[2:], cwd=ROOT).stdout, re.DOTALL)
