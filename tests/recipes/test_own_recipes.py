"""A team's own recipe files, and what a finding says of the library that made the call."""

import json
import re

import pytest

from prefixwatch.errors import SettingsError
from prefixwatch.recipes.fixes import fix_for
from prefixwatch.recipes.frameworks import framework_of, frameworks, use_recipes
from prefixwatch.testing import serve
from support.programs import ROOT, cli, python
from support.watch import MODEL

EXAMPLE = re.search(r"```toml\n(.*?)```", (ROOT / "docs" / "fixes.md").read_text(), re.DOTALL)[1]
HARNESS = """
import anthropic

def chat(client, model="claude-fable-5-1"):
    messages = []
    for number in range(3):
        messages.append({"role": "user", "content": f"Question {number}?"})
        reply = client.messages.create(model=model, max_tokens=64, messages=messages[-3:])
        messages.append({"role": "assistant", "content": reply.content})
"""


@pytest.fixture(autouse=True)
def _built_in_afterwards():
    yield
    use_recipes("")


@pytest.fixture
def file(tmp_path):
    (tmp_path / "acme-agents.toml").write_text(EXAMPLE)
    return tmp_path / "acme-agents.toml"


def report_on(api, tmp_path, call, folder, recipes=""):
    (tmp_path / folder / "acme_agents").mkdir(parents=True)
    (tmp_path / folder / "acme_agents" / "__init__.py").write_text(HARNESS)
    (tmp_path / folder / "acme_agents-2.4.0.dist-info").mkdir()
    store = tmp_path / "store.db"

    def handle(method, _, headers, body):
        """Bedrock's path too."""
        return api.handle(method, "/v1/messages", headers, json.dumps({"model": MODEL} | json.loads(body)).encode())

    with serve(handle) as url:
        python(
            f"""
            import anthropic, acme_agents, prefixwatch
            prefixwatch.instrument(store={str(store)!r}, recipes={str(recipes)!r})
            url = {url!r}
            {call}
            """,
            PYTHONPATH=tmp_path / folder,
        )
    return " ".join(cli("report", "--store", store, env={"PREFIXWATCH_RECIPES": recipes}, check=True).stdout.split())


CHAT = "acme_agents.chat(anthropic.Anthropic(base_url=url, api_key='x'))"


@pytest.mark.parametrize("folder", ["site-packages", "src"])
def test_the_docs_example_gives_an_in_house_harness_its_own_fix(api, tmp_path, file, folder):
    report = report_on(api, tmp_path, CHAT, folder, file)
    assert "sent by: Acme Agents 2.4.0, called from <string>:5 in <module>" in report
    assert "fix for Acme Agents 2.4.0: Replace the sliding window" in report
    assert 'history="compact"' in report


def test_a_library_with_no_recipe_is_named_and_gets_no_code(api, tmp_path):
    report = report_on(api, tmp_path, CHAT, "site-packages")
    assert "sent by: acme_agents 2.4.0, called from <string>:5 in <module>" in report
    assert "acme_agents 2.4.0 builds these requests" in report
    assert "messages.append" not in report


def test_a_call_to_bedrock_gets_code_that_works_there(api, tmp_path):
    client = "anthropic.AnthropicBedrock(base_url=url, aws_access_key='x', aws_secret_key='x', aws_region='us-east-1')"
    report = report_on(api, tmp_path, f"acme_agents.chat({client}, 'us.anthropic.claude-fable-5-1')", "src")
    assert "compact_20260112" in report
    assert "compact-2026-09-04" not in report


def test_a_folder_adds_to_the_built_in_files_and_can_replace_one(file):
    file.with_name("agno.toml").write_text('title = "Our agno"\nextends = "litellm"')
    use_recipes(str(file.parent))
    assert framework_of("litellm/1.2 acme-agents/2.4") == "acme-agents/2.4"
    assert fix_for("tail_kept", "agno").made_by == "Our agno"
    assert fix_for("tail_kept", "agno").code == fix_for("tail_kept", "litellm").code != ""


def test_an_application_from_an_index_can_take_its_frameworks_fixes(file):
    file.write_text('title = "Billing"\nextends = "langchain-anthropic"')
    use_recipes(str(file))
    for cause in ("tail_kept", "block_removed"):
        assert fix_for(cause, "acme-agents/0.1").code == fix_for(cause, "langchain-anthropic").code != ""


def test_a_file_saved_on_windows_reads_the_same(file):
    use_recipes(str(file))
    clean = frameworks()["acme-agents"]
    file.write_text(EXAMPLE, "utf-8-sig", newline="\r\n")
    use_recipes(str(file))
    assert frameworks()["acme-agents"] == clean


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("title = ", "Invalid value"),
        ("", "missing required field `title`"),
        ('title = "A"\nmodule = ["a"]', "unknown field `module`"),
        ('title = "A"\nmodules = "a"', "Expected `array`, got `str` - at `$.modules`"),
        ('title = "A"\nextends = "acme-agents"', "can't extend 'acme-agents'"),
        ('title = "A"\nextends = "langchain"', "It can extend agent-framework, agno,"),
        ('title = "A"\n[[fix]]\ncauses = ["window"]\nwords = "No."', "fix 1 names 'window'. The causes are system_"),
        ('title = "A"\n[[fix]]\ncauses = ["tail_kept"]', "fix 1 needs a cause, and words or code"),
        ('title = "A"\n[[fix]]\ncauses = ["tail_kept"]\nneeds = ["speed"]', "'speed' - at `$.fix[0].needs[0]`"),
        ('title = "\udcff"', "it isn't UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_its_fault(file, text, problem):
    file.write_text(text, errors="surrogateescape")
    with pytest.raises(SettingsError, match=f"acme-agents.toml.*{re.escape(problem)}"):
        use_recipes(str(file))


def test_the_general_advice_cant_be_replaced(file):
    with pytest.raises(SettingsError, match="that name is taken"):
        use_recipes(str(file.rename(file.with_name("general.toml"))))


def test_a_missing_file_stops_a_command_and_not_an_application(tmp_path):
    missing = tmp_path / "missing.toml"
    result = cli("check", ROOT / "examples" / "capture.jsonl", env={"PREFIXWATCH_RECIPES": missing})
    assert (result.returncode, result.stdout) == (2, "")
    assert f"The recipe file {missing} can't be used: No such file" in result.stderr

    source = "import prefixwatch as p; p.instrument(); print(p.taps.in_process.session is not None)"
    result = python(source, PREFIXWATCH_RECIPES=missing, PREFIXWATCH_STORE=tmp_path / "store.db")
    assert (result.stdout, result.stderr.count("Only the built-in recipes apply")) == ("True\n", 1)


def test_a_programs_own_frames_arent_said_to_call_it(api, tmp_path):
    client = "anthropic.Anthropic(base_url=url, api_key='x')"
    call = f"import threading; (run := threading.Thread(target=acme_agents.chat, args=[{client}])).start(); run.join()"
    report = report_on(api, tmp_path, call, "site-packages")
    assert "sent by: acme_agents 2.4.0, at acme_agents/__init__.py:8 in chat" in report
