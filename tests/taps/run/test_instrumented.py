"""Instrumenting with no change to the code."""

import subprocess
import sys
import textwrap
import venv

import pytest

from prefixwatch.testing import serve
from support.programs import BIN, cli, environment, python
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


def test_the_programs_own_sitecustomize_still_runs_and_nothing_heavy_loads(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('theirs')")
    program = "import sys; print({'sqlalchemy', 'msgspec', 'opentelemetry'} & set(sys.modules), sys.argv[1:])"
    result = cli("run", "--", sys.executable, "-c", program, "--store", env={"PYTHONPATH": tmp_path})
    assert result.stdout.endswith("theirs\nset() ['--store']\n")


def test_a_python_without_prefixwatch_runs_as_usual(tmp_path):
    venv.create(tmp_path, symlinks=True)
    program = "import sys; print('sitecustomize' in sys.modules, [p for p in sys.path if 'startup' in p])"
    command = [tmp_path / "bin" / "python", "-c", program]
    result = cli("run", "--", *command)
    assert (result.stdout, result.stderr) == (subprocess.check_output(command, text=True), "")


@pytest.mark.parametrize(("command", "words"), [(["app.py"], "no such program"), (["./broken"], "Exec format error")])
def test_what_cannot_be_started_is_refused(command, words, tmp_path):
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
