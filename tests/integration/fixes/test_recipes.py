"""Each real framework makes a finding, and makes none once the printed code is executed in its place."""

import json
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from prefixwatch.recipes.fixes import fix_for
from prefixwatch.recipes.frameworks import framework_of, frameworks
from prefixwatch.testing import serve
from support.environments import environment_with
from support.fixes import StrictApi
from support.programs import ROOT, need, running

APPS = Path(__file__).with_name("apps")
REQUIREMENTS = Path(__file__).parent.with_name("requirements")
QUIET = {
    "LITELLM_LOCAL_MODEL_COST_MAP": True,
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": True,
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": 1,
}
PYTHON = {
    "langchain-anthropic": ("frameworks", "with_langchain.py"),
    "pydantic-ai": ("frameworks", "with_pydantic_ai.py"),
    "strands-agents": ("frameworks", "with_strands.py"),
    "litellm": ("openai-agents", "with_litellm.py"),
    "openai-agents": ("openai-agents", "with_openai_agents.py"),
}
NODE = {"ai-6": ("ai@6.0.347", "@ai-sdk/anthropic@3.0.146"), "ai-7": ("ai@7.1.21", "@ai-sdk/anthropic@4.0.129")}
_AI_SDK_CASES = [
    ("clock_in_the_prompt", "system_rerendered"),
    ("active_tools", "tool_set_changed"),
    ("pruning_tool_calls", "tool_call_removed"),
    ("clearing_tool_results", "tool_results_rewritten"),
    ("window", "rolling_truncation"),
    ("middle_cut", "tail_kept"),
    ("summarising", "compaction_summary"),
    ("pruning_reasoning", "thinking_stripped"),
]
CASES = {
    "langchain-anthropic": [
        ("clock_in_a_dynamic_prompt", "system_rerendered"),
        ("reminder_on_the_request", "block_removed"),
        ("summarisation", "compaction_summary"),
        ("trimming", "rolling_truncation"),
        ("middle_cut", "tail_kept"),
        ("clearing_tool_results", "tool_results_rewritten"),
        ("tools_chosen_per_call", "tool_set_changed"),
    ],
    "pydantic-ai": [
        ("clock_in_instructions", "system_rerendered"),
        ("keeping_recent_messages", "rolling_truncation"),
        ("middle_cut", "tail_kept"),
        ("summarising", "compaction_summary"),
        ("clearing_tool_returns", "tool_results_rewritten"),
        ("prepared_tool", "tool_set_changed"),
    ],
    "strands-agents": [
        ("clock_in_the_prompt", "system_rerendered"),
        ("sliding_window", "rolling_truncation"),
        ("pinned_window", "tail_kept"),
        ("summariser", "compaction_summary"),
        ("summariser", "prompt_swapped"),
        ("automatic_context", "block_inserted"),
        ("dropping_old_results", "tool_results_rewritten"),
    ],
    "litellm": [
        ("clock_in_the_prompt", "system_rerendered"),
        ("tools_by_phase", "tool_set_changed"),
        ("window", "rolling_truncation"),
        ("middle_cut", "tail_kept"),
        ("summarising", "compaction_summary"),
        ("clearing_tool_results", "tool_results_rewritten"),
        ("rebuilding_replies", "thinking_stripped"),
    ],
    "openai-agents": [("default_settings", "thinking_stripped"), ("hand_off", "prompt_swapped")],
    "ai-6": _AI_SDK_CASES,
    "ai-7": _AI_SDK_CASES,
}


def command_for(framework):
    if framework in PYTHON:
        name, program = PYTHON[framework]
        return [environment_with(name, "-r", REQUIREMENTS / f"{name}.txt") / "python", APPS / program]
    folder = ROOT / ".envs" / framework
    folder.mkdir(parents=True, exist_ok=True)
    install = [need("npm"), "install", "--silent", "--no-audit", "--prefix", folder, *NODE[framework]]
    subprocess.run(install, check=True)
    return [need("node"), shutil.copy(APPS / "with_ai_sdk.mjs", folder)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs an application, with the code if there is any, and returns the API that it talked to."""
    processes, apis = {}, []

    def run(framework, application, code="", **options):
        if framework not in processes:
            variables = QUIET | {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "x"}
            process = running(command_for(framework), variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            processes[framework] = stack.enter_context(process)
        apis.append(StrictApi(tmp_path_factory.mktemp("fixes") / "capture.jsonl", **options))
        print(json.dumps([application, code]), file=processes[framework].stdin, flush=True)
        error = json.loads(processes[framework].stdout.readline())
        assert not error, error
        return apis[-1]

    with serve(lambda *request: apis[-1].handle(*request)) as url, ExitStack() as stack:
        yield run


@pytest.mark.integration
@pytest.mark.parametrize(
    ("framework", "application", "cause"), [(name, *case) for name, cases in CASES.items() for case in cases]
)
def test_the_printed_code_removes_the_finding(run, framework, application, cause):
    broken = run(framework, application, thinking="Hmm.")
    assert cause in {found for _, found in broken.findings()}

    fix = fix_for(cause, framework_of(broken.user_agent))
    assert fix.code
    assert "upgrade first" not in fix.words
    mended = run(framework, application, fix.code)
    assert {kind for kind, _ in mended.findings()} <= ({"stripped"} if "without_reasoning" in fix.code else set())
    assert (mended.violations, mended.rejections) == ([], 0)
    assert any(block["type"] == "thinking" for block in mended.all_replayed())
    if "compact" in fix.code.lower() or "summarise" in fix.code:
        assert mended.compactions
        assert any(block["type"] == "compaction" for block in mended.all_replayed())


@pytest.mark.integration
def test_a_failed_summary_raises_under_pydantic_ai_as_the_fix_says(run):
    fix = fix_for("compaction_summary", "pydantic-ai")
    assert "raises UnexpectedModelBehavior" in fix.words
    with pytest.raises(AssertionError, match="UnexpectedModelBehavior: Anthropic returned no compaction summary"):
        run("pydantic-ai", "summarising", fix.code, summaries_fail=True)


@pytest.mark.integration
def test_a_failed_summary_is_an_edit_under_strands_as_the_fix_says(run):
    fix = fix_for("compaction_summary", "strands-agents")
    assert "still an edit" in fix.words
    api = run("strands-agents", "summariser", fix.code, summaries_fail=True)
    assert "edit" in {kind for kind, _ in api.findings()}
    assert api.violations == []


def test_all_code_has_a_case():
    cases = CASES | dict.fromkeys(("ai-sdk", "ai-sdk-anthropic"), _AI_SDK_CASES)
    cases["langchain-core"] = CASES["langchain-anthropic"]
    for name in frameworks().keys() - {"sdk"}:
        proven = {fix_for(cause, name).code for _, cause in cases.get(name, [])}
        assert [recipe.causes for recipe in frameworks()[name].fix if recipe.code.strip() not in {"", *proven}] == []
