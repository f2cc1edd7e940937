"""The package as users get it, away from the checkout."""

import json
import subprocess
import time

import pytest
import yaml

from prefixwatch.testing import serve
from support.browser import app, chromium, settled
from support.environments import environment_with
from support.programs import BIN, ROOT, free_port, need
from support.traffic import Traffic
from support.watch import Chat, report_of

pytestmark = pytest.mark.integration

RECORDING = ROOT.parent / "shared" / "recordings" / "live-pa-fable52-system-400-then-drop-stream.jsonl"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_check_and_demo(tmp_path, source):
    where = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([BIN / "uv", "build", "-q", "--out-dir", tmp_path, ROOT], check=True)
        where = next(tmp_path.glob("*.whl")).as_uri()
    need("git")
    program = environment_with(tmp_path / "env", f"prefixwatch @ {where}") / "prefixwatch"

    def run(*arguments):
        return subprocess.run([program, *arguments], cwd=tmp_path, capture_output=True, text=True)

    own = tmp_path / "own.jsonl"
    own.write_text("\n".join(map(json.dumps, Traffic().send().send(system="Other.").captured)))
    for capture in filter(lambda path: path.exists(), (own, RECORDING)):
        result = run("check", capture)
        assert (result.returncode, "[system_rerendered]" in result.stdout) == (1, True)
    assert "needs the `demo` extra" in run("demo").stderr
    assert "needs the `proxy` extra" in run("proxy").stderr

    # The demo is installed the way that the compose file's image installs it.
    assert run("grafana", "out").returncode == 0
    context = yaml.safe_load((tmp_path / "out" / "compose.yaml").read_text())["services"]["demo"]["build"]["context"]
    image = environment_with(tmp_path / "image", f"{tmp_path / 'out' / context}[demo]")
    subprocess.run(
        [image / "python", "-c", "import prefixwatch.demo.run, prefixwatch_dashboard.shell"], check=True, cwd="/"
    )

    environment_with(tmp_path / "env", "--compile-bytecode", f"prefixwatch[demo] @ {where}")
    with chromium() as browser:
        page, started = browser.new_page(), time.monotonic()
        with app("demo", f"--metrics-port={free_port()}", program=program, cwd=tmp_path) as url:
            page.goto(url)
            assert "What to fix first" in settled(page, "Overview").inner_text()
            print(f"The demo's page from a {source} was whole after {time.monotonic() - started:.1f} s.")


def test_the_base_install_adds_no_sdk_and_observes_without_one(api, tmp_path):
    programs, store = environment_with(tmp_path / "env", ROOT), tmp_path / "store.db"

    def run(*command):
        env = {"PREFIXWATCH_STORE": str(store), "PATH": str(programs), "HOME": str(tmp_path)}
        return subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)

    assert "No module named 'anthropic'" in run("python", "-c", "import anthropic").stderr
    said = run("prefixwatch", "doctor").stdout
    assert "no Claude client is installed" in said
    assert "NOTHING was observed" in said
    stand_in = run("python", "-c", "from prefixwatch.testing import StandIn; StandIn().client()")
    assert "pip install anthropic" in stand_in.stderr
    with serve(api.handle) as url:
        program = f"import httpx2; httpx2.post('{url}/v1/messages', json={Chat(None).request()}).raise_for_status()"
        result = run("prefixwatch", "run", "--", "python", "-c", program)
    assert (result.returncode, result.stderr) == (0, "")
    assert report_of(store).totals.requests == 1
