"""Real frameworks, instrumentors and SDK versions, each installed apart and run against the stand-in."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from prefixwatch.testing import Reply, ToolCall, serve
from support.clouds import ACCESS_KEY, SECRET_KEY, Cloud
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

    run.store, run.cloud = tmp_path / "store.db", Cloud(api)
    with serve(run.cloud.handle) as run.url:
        yield run


def run_observed(run, name, app, *arguments, **variables):
    programs = installed(name, "-e", ROOT)
    run(programs / "prefixwatch", "run", "--", programs / "python", app, *arguments, **variables)
    return report_of(run.store)


@pytest.mark.parametrize(
    ("app", "edit"),
    [
        ("pydantic_ai_agent.py", ("system_rerendered", "system.0")),
        ("langchain_trimmed.py", ("rolling_truncation", "messages.0")),
    ],
)
def test_python_frameworks(run, app, edit):
    report = run_observed(run, "frameworks", app)
    assert first_edits(report.breaks) == [edit]
    assert report.breaks[0].broken_by.call_site.startswith(app)
    assert report.totals.conversations == 1


@pytest.mark.parametrize("refuses", [False, True])
def test_litellm(api, run, refuses):
    api.refuse_beta = refuses
    api.default_reply = lambda request: Reply("Done.", thinking="Hm.")
    report = run_observed(run, "openai-agents", "litellm_late_tool.py")
    assert first_edits(report.breaks) == [("tool_set_changed", "tools.plot")]
    assert report.breaks[0].outcome == ("predicted" if refuses else "allowed")
    assert (report.totals.requests, report.totals.conversations, run.cloud.requests) == (4, 1, 4 + refuses)


def test_the_openai_agents_sdk_over_litellm(api, run):
    api.script(*[Reply("Searching.", [ToolCall("search", {"query": query})], "Hm.") for query in "ab"], "Done.")
    report = run_observed(run, "openai-agents", "openai_agents_instructions.py")
    assert first_edits(report.breaks) == [("system_rerendered", "system.0")]
    assert (report.totals.requests, report.breaks[0].outcome) == (3, "allowed")


def test_doctor_says_which_of_litellms_calls_are_not_covered(api, run):
    programs = installed("openai-agents", "-e", ROOT)
    program = """
import asyncio, litellm, prefixwatch
prefixwatch.instrument()
request = dict(model="anthropic/claude-fable-5-1", max_tokens=9, messages=[dict(role="user", content="Hi.")])
asyncio.run(litellm.anthropic.messages.acreate(**request))
"""
    run(programs / "python", "-c", program)
    said = run(programs / "prefixwatch", "doctor").stdout
    assert run.cloud.requests == 1
    assert "NOT for `anthropic.messages`" in said
    assert "NOTHING was observed" in said


def test_anthropic_0(api, run):
    report = run_observed(run, "sdk-0", "sdk_0.py")
    assert first_edits(report.breaks) == [("system_rerendered", "system.0")]
    assert (report.totals.requests, report.breaks[0].outcome) == (3, "allowed")
    assert report.breaks[0].broken_by.call_site.startswith("sdk_0.py")
    assert "0.125.0 is covered, by the tap on httpx" in run(installed("sdk-0") / "prefixwatch", "doctor").stdout


@pytest.mark.parametrize(
    ("refuses", "backend", "operations"),
    [
        (False, "aiohttp", ["invoke", "invoke_raw", "invoke_streaming", "converse", "converse_streaming"]),
        (True, "aiohttp", ["invoke_streaming", "converse"]),
        (True, "httpx", ["invoke"]),
        (False, "httpx", ["invoke", "converse"]),
    ],
)
def test_aiobotocore(api, run, refuses, backend, operations):
    api.refuse_beta, count = refuses, len(operations)
    keys = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
    report = run_observed(run, "aiobotocore", "aiobotocore_turns.py", backend, *operations, **keys)
    assert first_edits(report.breaks) == [("system_rerendered", "system.0")] * count
    assert {each.outcome for each in report.breaks} == {"predicted" if refuses else "allowed"}
    assert (report.totals.requests, run.cloud.signed) == (3 * count, (3 + refuses) * count)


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
