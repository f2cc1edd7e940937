"""Each producer of a format writes a fresh file against the stand-in, and `check` finds the edit in it."""

import json
import subprocess
from pathlib import Path

import pytest

from prefixwatch.testing import Reply, ToolCall, serve
from support.captures import BREAK, check, exchanges_in, found, lines, saved
from support.environments import environment_with
from support.programs import ROOT, need
from support.watch import ENFORCING_MODEL, MODEL, Chat

pytestmark = pytest.mark.integration

REJECTED = (3, "rejected", "system_rerendered")
QUIET = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LANGSMITH_TRACING": "false",
    "DO_NOT_TRACK": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_AUTOUPDATER": "1",
}


@pytest.fixture
def run(api, tmp_path):
    home = tmp_path / ".home"
    home.mkdir()

    def run(*command, **variables):
        env = QUIET | {"HOME": str(home), "ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"} | variables
        result = subprocess.run(command, env=env, cwd=home, stdin=subprocess.DEVNULL, capture_output=True, timeout=300)
        assert result.returncode == 0, result.stderr[-3000:]

    with serve(api.handle) as url:
        yield run


def producer(name, requirements):
    here = Path(__file__).parent
    programs = environment_with(requirements, "-r", here / "requirements" / f"{requirements}.txt")
    return programs / "python", here / "producers" / f"with_{name}.py"


@pytest.mark.parametrize(
    ("name", "file", "model", "expected"),
    [
        ("cassetter", "cassette.yaml", MODEL, BREAK),
        ("cassetter", "cassette.toml", ENFORCING_MODEL, REJECTED),
        ("langchain", "cassette.yaml.gz", MODEL, BREAK),
        ("openinference", "spans.json", MODEL, BREAK),
        ("openinference", "spans.json", ENFORCING_MODEL, REJECTED),
    ],
)
def test_recorders_of_the_sdk(run, tmp_path, name, file, model, expected):
    run(*producer(name, "recorders"), tmp_path / file, model)
    assert found(tmp_path / file) == [expected]


def test_litellm(run, api, tmp_path):
    looking = Reply("Looking.", [ToolCall("lookup", {"key": "a"})], thinking="Hm.")
    api.default_reply = lambda request: looking if len(request["messages"]) == 1 else Reply("Done.")
    run(*producer("litellm", "litellm"), tmp_path, MODEL, ENFORCING_MODEL)
    assert {log.stem: found(log) for log in tmp_path.glob("*.jsonl")} == {
        **{f"{call}-{MODEL}-{stream}": [BREAK] for call in ("completion", "messages_api") for stream in (True, False)},
        f"completion-{ENFORCING_MODEL}-False": [REJECTED],
        # LiteLLM hides this 400 by stripping the thinking and retrying.
        f"messages_api-{ENFORCING_MODEL}-False": [(3, "predicted", "system_rerendered")],
    }


def test_a_message_batch_for_each_turn(api, tmp_path):
    client = api.client(default_headers={"anthropic-beta": "thinking-binding-controls-2026-08-01"})
    chat = Chat(client)
    for folder, system in zip("cba", ["Be brief.", "Be brief.", "Be kind."], strict=True):
        requests = [{"custom_id": "only", "params": chat.request(system=system)}]
        (result,) = client.messages.batches.results(client.messages.batches.create(requests=requests).id)
        saved(tmp_path / folder, lines(requests), "requests.jsonl")
        saved(tmp_path / folder, result.to_json(indent=None).encode(), "results.jsonl")
        chat.append(result.result.message)
    assert found(tmp_path) == [(1, "dropped", "system_rerendered")]


def test_claude_code(run, api, tmp_path):
    folder, package = ROOT / ".envs" / "claude-code", "@anthropic-ai/claude-code@2.1.358"
    subprocess.run([need("npm"), "install", "--silent", "--no-audit", "--prefix", folder, package], check=True)
    sent = []
    api.on_exchange = lambda url, headers, body, response: sent.append(url.partition("?")[0].endswith("/messages"))
    notes = saved(tmp_path / ".home", b"Buy milk.\n", "notes.txt")
    api.script(Reply("", [ToolCall("Read", {"file_path": str(notes)})]), "Milk.", "Nothing else.")
    claude = [folder / "node_modules" / ".bin" / "claude", "--model", MODEL]
    variables = {"PATH": f"{Path(need('node')).parent}:/usr/bin:/bin", "OTEL_LOG_RAW_API_BODIES": f"file:{tmp_path}"}
    run(*claude, "-p", "What do my notes say?", **variables)
    transcript = next((tmp_path / ".home").rglob("projects/*/*.jsonl"))
    transcript.write_text(transcript.read_text().replace("Buy milk.", "Buy oats."))
    run(*claude, "--continue", "-p", "Anything else?", **variables)

    report = json.loads(check("--json", tmp_path).stdout)
    assert (report["requests"], report["conversations"]) == (sum(sent), 1)
    assert "tool_results_rewritten" in [edit["cause"] for each in report["breaks"] for edit in each["edits"]]
    exchanges, messages = exchanges_in(tmp_path)
    assert ({(each.session, each.user_agent) for each in exchanges}, messages) == (
        {(transcript.stem, "claude-cli/2.1.358")},
        [],
    )
    assert "a Claude Code transcript" in check(transcript).stderr
