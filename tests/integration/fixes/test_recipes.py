"""Each real framework makes a finding, and makes none once the printed code is executed in its place."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from prefixwatch.recipes.fixes import fix_for
from prefixwatch.recipes.frameworks import framework_of, frameworks
from prefixwatch.testing import serve
from support.environments import environment_with, isolated, python_3_12
from support.fixes import StrictApi, blocks
from support.programs import ROOT, need

APPS = Path(__file__).with_name("apps")
REQUIREMENTS = Path(__file__).parent.with_name("requirements")
PYTHON = {
    "langchain-anthropic": ("frameworks", "with_langchain.py"),
    "pydantic-ai": ("frameworks", "with_pydantic_ai.py"),
    "strands-agents": ("frameworks", "with_strands.py"),
    "agno": ("frameworks", "with_agno.py"),
    "google-adk": ("frameworks", "with_adk.py"),
    "agent-framework": ("frameworks", "with_agent_framework.py"),
    "llama-index": ("frameworks", "with_llama_index.py"),
    "haystack": ("frameworks", "with_haystack.py"),
    "openhands": ("openhands", "with_openhands.py"),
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
    "agno": [
        ("default_history", "rolling_truncation"),
        ("own_compaction", "rolling_truncation"),
        ("compressed_results", "tool_results_rewritten"),
        ("few_tool_calls", "compaction_summary"),
        ("clock_in_the_prompt", "system_rerendered"),
    ],
    "google-adk": [
        ("compaction_by_interval", "prompt_swapped"),
        ("compaction_by_tokens", "compaction_summary"),
        ("context_filter", "rolling_truncation"),
        ("clock_in_the_instruction", "system_rerendered"),
        ("clock_beside_a_static_instruction", "block_removed"),
    ],
    "agent-framework": [
        ("sliding_window", "rolling_truncation"),
        ("summariser", "compaction_summary"),
        ("few_tool_calls", "tail_kept"),
        ("clock_in_the_options", "system_rerendered"),
    ],
    "llama-index": [
        ("default_thinking", "empty_blocks_skipped"),
        ("small_memory", "rolling_truncation"),
        ("memory_in_the_prompt", "system_rerendered"),
        ("memory_in_the_question", "block_removed"),
    ],
    "haystack": [
        ("pruning", "tool_results_rewritten"),
        ("sliding_window", "compaction_summary"),
        ("summariser", "compaction_summary"),
    ],
    "openhands": [("condenser", "compaction_summary"), ("async_condenser", "compaction_summary")],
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

CACHING = [name for name in CASES if name in NODE or fix_for("history_unmarked", name).code]


def command_for(framework):
    if framework in PYTHON:
        name, program = PYTHON[framework]
        python = python_3_12() if name == "openhands" else sys.executable
        programs = environment_with(name, "-r", REQUIREMENTS / f"{name}.txt", "-e", ROOT, python=python)
        return [programs / "python", APPS / program]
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
            home, pipes = tmp_path_factory.mktemp("home"), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = subprocess.Popen(command_for(framework), env=isolated(home, url), cwd=home, text=True, **pipes)
            processes[framework] = stack.enter_context(process)
            stack.callback(process.kill)
        apis.append(StrictApi(tmp_path_factory.mktemp("fixes") / "capture.jsonl", **options))
        print(json.dumps([application, code]), file=processes[framework].stdin, flush=True)
        error, apis[-1].sites = json.loads(processes[framework].stdout.readline())
        assert not error, error
        return apis[-1]

    with serve(lambda *request: apis[-1].handle(*request)) as url, ExitStack() as stack:
        yield run


@pytest.mark.integration
@pytest.mark.parametrize(
    ("framework", "application", "cause"), [(name, *case) for name, cases in CASES.items() for case in cases]
)
def test_the_printed_code_removes_the_finding(run, framework, application, cause):
    # Recent models give thinking no text unless they are asked to. LlamaIndex's bug shows only then.
    broken = run(framework, application, thinking="" if cause == "empty_blocks_skipped" else "Hmm.")
    assert cause in {found for _, found in broken.findings()}

    (made_by,) = {name for name, _ in broken.sites} or {framework_of(broken.user_agent)}
    assert framework in NODE or made_by.startswith(f"{framework}/")
    # ADK makes most requests in a task that nothing waits for, and no frame of its own may pass for the application's.
    assert all(frame.startswith(str(APPS)) or (framework, frame) == ("google-adk", "") for _, frame in broken.sites)
    fix = fix_for(cause, made_by)
    assert fix.code
    assert "upgrade first" not in fix.words
    mended = run(framework, application, fix.code)
    # Strands adds its beta when it first compacts, which may miss the cache.
    left = {kind for kind, _ in mended.findings() - {("cache", "parameter_changed")}}
    assert left <= ({"stripped"} if "costs that reasoning" in fix.words else set())
    assert (mended.violations, mended.rejections) == ([], 0)
    assert any(block["type"] == "thinking" for block in mended.all_replayed())
    if any(name in fix.code for name in ("compact_2", "NativeCompaction", "Offload.summarize")):
        assert mended.compactions
        assert any(block["type"] == "compaction" for block in mended.all_replayed())


@pytest.mark.integration
@pytest.mark.parametrize("framework", CACHING)
def test_the_printed_code_marks_the_end_of_every_request(run, framework):
    api = run(framework, "cached", fix_for("history_unmarked", "ai-sdk" if framework in NODE else framework).code)
    assert len(api.requests) == 12
    assert all("cache_control" in each or "cache_control" in blocks(each["messages"][-1])[-1] for each in api.requests)
    assert (api.findings(), api.violations, api.rejections) == (set(), [], 0)


@pytest.mark.integration
@pytest.mark.parametrize("cause", ["rolling_truncation", "tool_results_rewritten"])
def test_agnos_classes_for_the_clouds_pass_on_the_printed_setting(run, cause):
    """The application asserts that, and sends nothing."""
    assert run("agno", "on_the_clouds", fix_for(cause, "agno", platform="bedrock").code).requests == []


@pytest.mark.integration
def test_agnos_one_setting_is_enough_on_a_model_with_no_compaction(run):
    api = run("agno", "default_history", fix_for("rolling_truncation", "agno", "claude-haiku-4-5").code)
    assert (api.findings(), api.violations, api.compactions) == (set(), [], 0)
    assert "Question 0?" in json.dumps(api.requests[-1])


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
        if name in (*CACHING, "ai-sdk"):
            proven.add(fix_for("history_unmarked", name).code)
        proven.add(fix_for("rolling_truncation", "agno", "claude-haiku-4-5").code)
        assert [recipe.causes for recipe in frameworks()[name].fix if recipe.code.strip() not in {"", *proven}] == []
