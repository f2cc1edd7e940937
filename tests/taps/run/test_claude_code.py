"""The real Claude Code CLI and Agent SDK against the stand-in, with an empty environment and a HOME of their own."""

import subprocess
from pathlib import Path

import pytest

from prefixwatch.testing import Reply, ToolCall, serve
from support.environments import environment_with
from support.programs import BIN, ROOT, need
from support.watch import MODEL, first_edits, report_of

pytestmark = pytest.mark.integration

AGENT = f"""
import asyncio
from claude_agent_sdk import ClaudeAgentOptions, query

async def main():
    async for message in query(prompt="What do my notes say?", options=ClaudeAgentOptions(model="{MODEL}")):
        pass
    print(message.result)

asyncio.run(main())
"""


@pytest.fixture
def run(api, tmp_path):
    """Runs a conversation of three requests, with the store in `store.db`."""
    home = tmp_path / "home"
    home.mkdir()
    (home / "notes.txt").write_text("Buy milk.\n")
    read = Reply(tool_calls=[ToolCall("Read", {"file_path": str(home / "notes.txt")})])

    def run(*command):
        api.script(read, read, "It says to buy milk.")
        env = {
            "PATH": f"{Path(need('node')).parent}:/usr/bin:/bin",
            "HOME": str(home),
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": upstream,
            "PREFIXWATCH_STORE": str(tmp_path / "store.db"),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        result = subprocess.run(command, env=env, cwd=home, input="", capture_output=True, text=True, timeout=180)
        assert (result.returncode, result.stdout) == (0, "It says to buy milk.\n"), result.stderr
        return result.stderr

    with serve(api.handle) as upstream:
        yield run


def test_claude_code_is_diagnosed(run, tmp_path):
    folder, package = ROOT / ".envs" / "claude-code", "@anthropic-ai/claude-code@2.1.358"
    subprocess.run([need("npm"), "install", "--silent", "--no-audit", "--prefix", folder, package], check=True)
    claude = [folder / "node_modules" / ".bin" / "claude", "--model", MODEL, "-p", "What do my notes say?"]
    summary = run(BIN / "prefixwatch", "run", "--proxy", "--", *claude)
    assert "3 requests observed" in summary
    report = report_of(tmp_path / "store.db", integration=("claude-cli",))
    assert (report.totals.requests, report.totals.conversations) == (3, 1)
    # Behind a base URL, this version removes a reminder from an earlier system message.
    assert [cause for cause, _ in first_edits(report.breaks)] == ["system_message_edited"]


def test_the_agent_sdk_is_observed(run):
    requirements = ROOT / "tests" / "integration" / "requirements" / "agent-sdk.txt"
    programs = environment_with("agent-sdk", "-r", requirements, "-e", f"{ROOT}[proxy]")
    agent = ["--", programs / "python", "-c", AGENT]
    assert "3 requests observed" in run(programs / "prefixwatch", "run", "--proxy", *agent)
