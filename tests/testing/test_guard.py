"""The pytest fixture, the mock server and the examples."""

import json
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import suppress

import anthropic
import pytest

from prefixwatch.insights.diagnostics import finding_as_markdown
from prefixwatch.store.queries import Filter, Queries
from prefixwatch.testing import PrefixGuard, Reply, StandIn, ToolCall
from support.programs import BIN, ROOT, cli, get, running
from support.watch import DROP_BLOCK, ENFORCING_MODEL, Chat


@pytest.mark.integration
def test_the_broken_example_fails_with_the_diagnosis_and_the_mended_one_passes():
    command = [sys.executable, "-m", "pytest", "examples", "-p", "no:cacheprovider", "-o", "addopts="]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in output
    assert "FAILED examples/test_agents.py::test_the_agent_keeps_its_history[broken]" in output
    for part in ("[system_rerendered]: The system prompt changed", "examples/broken_agent.py:", "= fix: "):
        assert part in output


@pytest.mark.integration
def test_the_fixture_in_a_users_suite(pytester):
    pytester.makepyfile(
        f"""
        import sys

        def test_a_suite_that_does_not_ask_pays_nothing():
            assert not {{"anthropic", "sqlalchemy", "msgspec"}} & set(sys.modules)

        def talk(model, *systems):
            import anthropic
            client, messages = anthropic.Anthropic(), []
            for system in systems:
                messages.append({{"role": "user", "content": "Hi."}})
                reply = client.messages.create(model=model, max_tokens=9, system=system, messages=messages)
                messages.append({{"role": "assistant", "content": reply.content}})

        def test_append_only(prefix_guard):
            talk("{ENFORCING_MODEL}", "One.", " One. ")

        def test_an_expected_break(prefix_guard):
            talk("claude-opus-5-5", "One.", "Two.")
            assert prefix_guard.breaks.pop().first_edit.path == "system.0"

        def test_rejected(prefix_guard):
            talk("{ENFORCING_MODEL}", "One.", "Two.")

        def test_no_request(prefix_guard):
            pass

        def test_one_call(prefix_guard):
            talk("{ENFORCING_MODEL}", "One.")

        def test_too_shallow(prefix_guard):
            prefix_guard.require(depth=3)
            talk("{ENFORCING_MODEL}", "One.", "One.")
        """
    )
    result = pytester.runpytest_subprocess("--tb=short")
    result.assert_outcomes(passed=3, failed=4)
    result.stdout.fnmatch_lines(
        ["*error?system_rerendered?*", "*No request reached prefix_guard*", "*second turn*", "*turn 2, * depth of 3*"]
    )


def test_an_agent_that_strips_all_thinking_fails():
    guard = PrefixGuard()
    chat = Chat(guard.client())
    for _ in range(3):
        chat.turn()
        chat.strip_thinking()
    assert "strips thinking blocks" in guard.failure()


def test_the_depth_is_that_of_one_conversation():
    guard = PrefixGuard()
    guard.require(depth=3)
    chats = [Chat(guard.client()).turns(2) for _ in range(2)]
    assert "reached turn 2" in guard.failure()
    chats[0].turn()
    assert guard.failure() == ""


class Agent:
    def __init__(self, client, bug=None):
        self.chat, self.bug = Chat(client), bug

    def run(self, question):
        self.chat.messages[-1]["content"] = question
        if self.bug and len(self.chat.messages) > 7:
            self.bug(self.chat)
        self.chat.turn()


def keep_three_turns(chat):
    del chat.messages[:2]


@pytest.mark.parametrize("bug", [keep_three_turns, Chat.strip_thinking])
def test_a_findings_own_test_fails_until_the_bug_is_fixed(api, watch, bug):
    agent = Agent(api.client(), bug)
    for number in range(7):
        agent.run(f"Production {number}.")
    (finding,) = watch.report().findings
    markdown = finding_as_markdown(finding, Queries.open(str(watch.store)), Filter())
    assert ("--record FILE" in markdown) == (bug is keep_three_turns)
    source = markdown.partition("### A test")[2].split("```python\n")[1].partition("```")[0]
    assert "depth=5" in source

    def passes(bug):
        guard = PrefixGuard()
        names = {"make_agent": lambda: Agent(guard.client(), bug)}
        exec(source, names)
        with suppress(AssertionError):
            names[f"test_{finding.cause}"](guard)
            return not guard.failure()
        return False

    assert (passes(bug), passes(None)) == (False, True)


@pytest.mark.parametrize(
    ("damage", "words", "cause"),
    [
        ({"thinking": ""}, "cannot be modified", "thinking_modified"),
        ({"signature": "cut"}, "Invalid `signature`", "signature_corrupted"),
    ],
)
def test_a_corrupted_block_is_answered_with_its_400_and_fails_the_fixture(damage, words, cause):
    guard = PrefixGuard()
    guard.script(Reply(tool_calls=[ToolCall("search")], thinking="Hm."))
    chat = Chat(guard.client()).turns(1)
    chat.messages[1]["content"][0] |= damage
    with pytest.raises(anthropic.BadRequestError, match=words):
        chat.turn()
    assert [(each.kind, each.first_edit.cause) for each in guard.breaks] == [("corrupted", cause)]
    assert f"error[corrupted/{cause}]" in guard.diagnosis()


def test_the_mock_server(tmp_path):
    (tmp_path / "replies.json").write_text(
        '[{"tool_calls": [{"name": "search", "input": {"q": "x"}}]}]', encoding="utf-8-sig"
    )
    with running(
        [BIN / "prefixwatch", "mock", "--port=0", "--script", tmp_path / "replies.json"], stdout=subprocess.PIPE
    ) as mock:
        url = mock.stdout.readline().split("=")[1].split()[0]
        urllib.request.urlopen(f"{url}/mock/script", b'["Scripted."]').close()
        with pytest.raises(urllib.error.HTTPError, match="400"):
            urllib.request.urlopen(f"{url}/mock/script", b'[{"txt": "typo"}]')
        chat = Chat(anthropic.Anthropic(api_key="x", base_url=url))
        assert chat.turn().content[1].input == {"q": "x"}
        assert chat.turn(system="Be kind.").content[1].text == "Scripted."
        assert json.loads(get(f"{url}/mock/report"))["breaks"][0]["request"] == 2
        assert "system_rerendered" in mock.stdout.readline()


def test_a_bad_script_is_named(tmp_path):
    (tmp_path / "replies.json").write_text("{}")
    result = cli("mock", "--script", tmp_path / "replies.json")
    assert (result.returncode, "replies.json isn't a JSON array" in result.stderr) == (2, True)


def entries(chat, **options):
    message = chat.client.beta.messages.create(
        **chat.request(**options), betas=["thinking-binding-controls-2026-08-01"]
    )
    return [(entry.type, entry.reason) for entry in message.input_transformations]


def test_the_stand_in_applies_the_check_in_every_mode():
    api = StandIn()
    chat = Chat(api.client()).turns(1)
    assert entries(chat) == []
    assert entries(chat, system="Other.") == [("thinking_mismatch_allowed", "prefix_binding_mismatch")]
    assert entries(chat, system="Other.", thinking=DROP_BLOCK) == [("thinking_dropped", "prefix_binding_mismatch")]
    assert entries(chat, system="Other.", model="claude-opus-5") == [("thinking_dropped", "model_binding_mismatch")]
    for options in (
        {"model": ENFORCING_MODEL},
        {"thinking": {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}}},
    ):
        with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
            entries(chat, system="Other.", **options)
    with pytest.raises(anthropic.BadRequestError, match="Extra inputs"):
        chat.turn(thinking=DROP_BLOCK)
    api.organization = "another"
    assert entries(chat) == [("thinking_dropped", "organization_binding_mismatch")]
    chat.messages[1]["content"][0]["signature"] = "forged"
    with pytest.raises(anthropic.BadRequestError, match="Invalid `signature`"):
        chat.turn()
