"""Real frameworks, instrumentors and SDK versions, each installed apart and run against the stand-in."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from prefixwatch.testing import serve
from support.environments import environment_with
from support.programs import ROOT, environment, need
from support.proxy import proxy_to
from support.watch import first_edits, report_of

pytestmark = pytest.mark.integration

APPS = Path(__file__).with_name("apps")


def installed(name, *more):
    return environment_with(name, "-r", Path(__file__).with_name("requirements") / f"{name}.txt", *more)


@pytest.fixture
def run(api, tmp_path):
    def run(*command, **variables):
        quiet = {
            "LITELLM_LOCAL_MODEL_COST_MAP": True,
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": True,
            "LANGSMITH_TRACING": "false",
        }
        env = environment(
            ANTHROPIC_BASE_URL=run.url, ANTHROPIC_API_KEY="x", PREFIXWATCH_STORE=run.store, **quiet, **variables
        )
        result = subprocess.run(command, env=env, cwd=APPS, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
        assert "internal error" not in result.stderr
        return result

    run.store = tmp_path / "store.db"
    with serve(api.handle) as run.url:
        yield run


@pytest.mark.parametrize(
    ("app", "edit"),
    [
        ("pydantic_ai_agent.py", ("system_rerendered", "system.0")),
        ("langchain_trimmed.py", ("rolling_truncation", "messages.0")),
    ],
)
def test_python_frameworks(run, app, edit):
    programs = installed("frameworks", "-e", ROOT)
    run(programs / "prefixwatch", "run", "--", programs / "python", app)
    report = report_of(run.store)
    assert first_edits(report.breaks) == [edit]
    assert report.breaks[0].broken_by.call_site.startswith(app)
    assert report.totals.conversations == 1


def test_litellm_through_the_proxy(run):
    with proxy_to(run.url, run.store) as proxy:
        run(installed("litellm") / "python", "litellm_late_tool.py", PROXY_URL=proxy.url)
    breaks = report_of(run.store, integration=("litellm-app",)).breaks
    assert first_edits(breaks) == [("tool_set_changed", "tools.plot")]


def test_the_typescript_sdk_through_the_proxy(run, tmp_path):
    subprocess.run(
        [need("npm"), "install", "--silent", "--no-audit", "--prefix", tmp_path, "@anthropic-ai/sdk@1.25.0"], check=True
    )
    with proxy_to(run.url, run.store) as proxy:
        run(need("node"), shutil.copy(APPS / "typescript_sdk.mjs", tmp_path), PROXY_URL=proxy.url)
    breaks = report_of(run.store, integration=("Anthropic/JS",)).breaks
    assert first_edits(breaks) == [("first_message_rewritten", "messages.0.content.0")]


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("instrumentors", "opentelemetry.instrumentation.anthropic"),
        ("instrumentors", "openinference.instrumentation.anthropic"),
        ("official", "opentelemetry.instrumentation.genai.anthropic"),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_beside_another_instrumentor(run, name, module, order):
    result = run(installed(name, "-e", ROOT) / "python", "beside_instrumentor.py", *["prefixwatch", module][::order])
    scopes = [scope for _, scope in json.loads(result.stdout)]
    assert scopes.count("prefixwatch") == report_of(run.store).totals.requests == 3
    assert len([scope for scope in scopes if scope.startswith(module.partition(".")[0])]) >= 3
    assert first_edits(report_of(run.store).breaks) == [("system_rerendered", "system.0")]


def test_the_taps_own_tests_pass_on_the_oldest_sdk():
    programs = installed("sdk-oldest", "-e", f"{ROOT}[postgres]", "pytest", "hypothesis")
    tests = [f"tests/taps/test_{name}.py" for name in ("sdk", "beta", "clouds", "batches")]
    newer_features = "not thread_helper and not bedrocks_count_tokens"
    result = subprocess.run(
        [programs / "pytest", "-q", "--tb=short", "-k", newer_features, *tests],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-6000:]


def test_an_unsupported_sdk_is_said_so_and_still_works(run):
    program = (
        "import anthropic, prefixwatch; prefixwatch.instrument(); anthropic.Anthropic().messages.create(**REQUEST)"
    )
    request = "REQUEST = dict(model='claude-fable-5-1', max_tokens=9, messages=[dict(role='user', content='Hi.')]); "
    result = run(installed("sdk-unsupported", "-e", ROOT) / "python", "-c", request + program)
    assert "anthropic 0.125.0 is unsupported" in result.stderr
