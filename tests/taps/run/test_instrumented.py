"""Instrumenting with no change to the code."""

import subprocess
import sys
import textwrap
import venv

import pytest

from prefixwatch.testing import serve
from support.programs import BIN, cli, environment, python, running
from support.watch import report_of

APP = """
    import subprocess, sys
    import anthropic

    client, messages = anthropic.Anthropic(), []
    for system in ("One.", "Two."):
        messages.append({"role": "user", "content": "Hi."})
        reply = client.messages.create(model="claude-fable-5-1", max_tokens=9, system=system, messages=messages)
        messages.append({"role": "assistant", "content": reply.content})
    if "--child" not in sys.argv:
        subprocess.run([sys.executable, __file__, "--child"], check=True, cwd="/")
        sys.exit(3)
"""
WITH_OTEL = [pytest.param(each, marks=pytest.mark.integration) for each in (["otel"], ["run", "otel"], ["otel", "run"])]


@pytest.mark.parametrize("launchers", [["run"], *WITH_OTEL], ids=" ".join)
@pytest.mark.integration
def test_a_program_and_its_children_are_observed_once(api, tmp_path, launchers):
    (tmp_path / "billing.py").write_text(textwrap.dedent(APP))
    words = {"run": [BIN / "prefixwatch", "run", "--"], "otel": [BIN / "opentelemetry-instrument"]}
    command = [*(word for name in launchers for word in words[name]), sys.executable, "billing.py"]
    with serve(api.handle) as url:
        store = "store.db" if launchers == ["run"] else tmp_path / "store.db"
        env = environment(ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="x", PREFIXWATCH_STORE=store)
        result = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 3, result.stderr
    report = report_of(tmp_path / "store.db")
    assert (report.totals.requests, report.totals.breaks) == (4, 2)
    assert report.breaks[0].integration == "billing"
    assert report.breaks[0].broken_by.call_site == "billing.py:8 in <module>"
    assert result.stderr.count("Fix:") == 2
    assert "nothing was observed" not in result.stderr


def test_the_programs_own_sitecustomize_still_runs_and_nothing_heavy_loads(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('theirs')")
    program = "import sys; print('sqlalchemy' in sys.modules, sys.argv[1:])"
    result = cli("run", "--", sys.executable, "-c", program, "--store", env={"PYTHONPATH": tmp_path})
    assert result.stdout.endswith("theirs\nFalse ['--store']\n")


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return folder / "bin" / "python"


def test_a_child_without_prefixwatch_prints_nothing_and_the_user_is_told(bare_python):
    child = "import sys; print('sitecustomize' in sys.modules, [p for p in sys.path if 'startup' in p])"
    result = cli("run", "--", "sh", "-c", 'exec "$0" -c "$1" 2>&1', bare_python, child)
    assert result.stdout == subprocess.check_output([bare_python, "-c", child], text=True)
    assert f"nothing was observed. Install prefixwatch for {bare_python}" in result.stderr


def test_a_command_without_prefixwatch_is_named_while_it_runs(bare_python):
    command = [BIN / "prefixwatch", "run", "--", bare_python, "-c", "input()"]
    with running(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert "NOT observing this command" in process.stderr.readline()
        assert process.poll() is None


@pytest.mark.parametrize(
    ("command", "why"),
    [
        (["true"], "No Python process loaded the start-up hook"),
        ([sys.executable, "-c", "pass"], "No Claude request was made"),
        ([sys.executable, "-c", "import claude_agent_sdk"], "The Claude Agent SDK"),
        (["env", sys.executable, "-uI", "-c", "pass"], "Python's -I skips"),
    ],
)
def test_a_run_that_observed_nothing_says_why_and_leaves_no_file(command, why, tmp_path):
    (tmp_path / "claude_agent_sdk.py").touch()
    (tmp_path / "tmp").mkdir()
    result = cli("run", "--", *command, env={"TMPDIR": tmp_path / "tmp"}, cwd=tmp_path)
    assert result.returncode == 0
    assert result.stderr.startswith(f"prefixwatch: nothing was observed. {why}")
    assert not list((tmp_path / "tmp").iterdir())


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["app.py"], "no such program"),
        ([sys.executable, "-u", "-I", "x"], "skips the start-up hook"),
        (["./broken"], "Exec format error"),
    ],
)
def test_what_cannot_be_observed_is_refused(command, words, tmp_path):
    (tmp_path / "broken").touch(0o755)
    result = cli("run", "--", *command, cwd=tmp_path)
    assert (result.returncode, words in result.stderr, result.stderr.count("\n")) == (2, True, 1)


def test_the_base_install_loads_nothing_that_it_does_not_need():
    python(
        """
        import sys, prefixwatch
        assert not {"msgspec", "anthropic", "opentelemetry"} & set(sys.modules)
        import anthropic
        theirs = set(sys.modules)
        prefixwatch.instrument()
        assert not {"pandas", "streamlit", "aiohttp", "alembic", "botocore"} & (set(sys.modules) - theirs)
        """
    )
