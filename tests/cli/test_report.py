"""`report`, its gate, and `ignore`."""

import json
import re

import psycopg
import pytest
from sqlalchemy import make_url
from typer.testing import CliRunner

from prefixwatch.cli.main import app
from prefixwatch.errors import StoreError
from prefixwatch.model.exchange import CallSite
from prefixwatch.store import ignoring
from prefixwatch.store.queries import Queries
from support.history import History
from support.reports import command, one_line, saved_report, serve
from support.watch import DROP_BLOCK, ENFORCING_MODEL

TOOLS = [{"name": "search", "input_schema": {}}]


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "store.db")


def ids(history):
    return {each.cause: each.id for each in saved_report(history).findings}


def test_what_to_fix_comes_first(history):
    serve(history, "1", 10, healthy=1, broken=1)
    lines = command(history, "report").stdout.splitlines()
    assert lines[2].startswith("warning[system_rerendered]")
    assert "not ready: app, release 1" in lines


def test_an_upgrade_that_fails_what_was_allowed_ranks_first_and_says_how_to_recover(history):
    history.chat("forgetting", thinking=DROP_BLOCK).turns(5).turns(system="Be kind.")
    history.chat("upgraded").turns(2).turns(2, system="Be kind.").turns(3, model=ENFORCING_MODEL)
    text = one_line(command(history, "report").stdout).split("error[")[1]
    for words in ("in upgraded", "has since been rejected with a 400", "3 requests failed", "= recover: "):
        assert words in text
    assert "reasoning: an estimated 240 tokens lost" in text
    assert "tokens at risk" not in text


def test_a_finding_that_is_gone_stays_first_while_its_conversations_fail(history):
    chat = history.chat(minutes_ago=60, release="1").turns(2).turns(system="Be kind.")
    serve(history, "2", 50, 10, healthy=20)
    assert "[system_rerendered]" not in command(history, "report").stdout
    chat.labels, chat.time = history.chat(release="2").labels, history.now - 60
    chat.turns(model=ENFORCING_MODEL)
    assert "status: gone since 2, but requests still fail" in command(history, "report").stdout


def test_without_a_store_it_says_so_and_makes_none(tmp_path):
    result = CliRunner().invoke(app, ["report", "--store", str(tmp_path / "none.db")])
    assert (result.exit_code, "There is no store" in result.stderr, list(tmp_path.glob("none*"))) == (0, True, [])


def test_a_filter_that_matches_nothing_lists_what_is_there(history):
    serve(history, "1", 5, healthy=1)
    assert "--integration matches none of these: app." in command(history, "report", "--integration=ap").stdout


def test_an_ignored_finding_leaves_the_gate_and_readiness_but_hides_no_other(store):
    history = History(store)
    serve(history, "1", 10, broken=20)
    history.chat(release="1").turns(2).turns(system="Be brief.\nBe kind.", tools=TOOLS)
    vendors, own = ids(history)["system_rerendered"], ids(history)["tool_set_changed"]

    assert command(history, "ignore", vendors.upper(), "--reason=Theirs.", "--until=7d").exit_code == 0
    report = saved_report(history)
    assert [(each.id, each.status) for each in report.findings] == [(own, "new"), (vendors, "ignored")]
    assert report.totals.broken_share == 1
    assert [(each.would_be_rejected, each.fix_first) for each in report.readiness] == [(1, [own])]
    result = command(history, "report", "--fail-over=5%")
    assert (result.exit_code, "Theirs." in result.stdout, "21 conversations" in result.stderr) == (0, True, True)

    command(history, "ignore", own, "--reason=Later.")
    (row,) = saved_report(history).readiness
    assert (row.state, vendors in row.notes[0], own in row.notes[0]) == ("ready", True, True)
    assert "no longer" in command(history, "unignore", vendors).stdout
    assert "wasn't ignored" in command(history, "unignore", vendors).stdout
    assert command(history, "report", "--fail-over=5%").exit_code == 1


def test_ignoring_ends_at_its_date(history, monkeypatch):
    serve(history, "1", 10, broken=1)
    (finding,) = ids(history).values()
    command(history, "ignore", finding, "--reason=For now.", "--until=1h")
    monkeypatch.setattr("time.time", lambda: history.now + 7200)
    assert saved_report(history).findings[0].status == "new"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["ignore", "0123456789abcdef", "--reason=x"], "There is no finding"),
        (["unignore", "typo"], "There is no finding"),
        (["report", "--finding=typo"], "There is no finding"),
        (["ignore", "ID", "--reason= "], "Give a reason"),
        (["ignore", "ID", "--reason=x", "--until=2020-01-01"], "already passed"),
        (["report", "--finding", "ID", "--since=2m"], "didn't occur"),
    ],
)
def test_refusals(history, arguments, words):
    serve(history, "1", 10, broken=1)
    (finding,) = ids(history).values()
    result = command(history, *[finding if each == "ID" else each for each in arguments])
    assert (result.exit_code, words in result.stderr) == (2, True)


def test_a_reader_role_can_ignore_once_it_is_granted_that_table(postgres):
    history = History(postgres)
    serve(history, "1", 10, broken=1)
    (finding,) = ids(history).values()
    role = f"reader_{make_url(postgres).database}"
    with psycopg.connect(postgres, autocommit=True) as owner:
        owner.execute(f"CREATE ROLE {role} LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
        queries = Queries.open(make_url(postgres).set(username=role).render_as_string(hide_password=False))
        assert not ignoring.can_ignore(queries)
        with pytest.raises(StoreError, match="permission denied"):
            ignoring.ignore(queries, finding, "Theirs.")
        owner.execute(f"GRANT INSERT, UPDATE, DELETE ON ignored TO {role}")
    assert ignoring.can_ignore(queries)
    ignoring.ignore(queries, finding, "Theirs.")
    assert list(queries.ignored()) == [finding]


@pytest.mark.parametrize(("order", "first"), [("harm", "failing"), ("money", "wasting"), ("reasoning", "forgetting")])
def test_orders(history, order, first):
    history.chat("failing", model=ENFORCING_MODEL).turns().turns(system="Be kind.")
    history.chat("wasting", system="a" * 40_000, cache_control={"type": "ephemeral"}).turns().turns(system="b" * 40_000)
    history.chat("forgetting", thinking=DROP_BLOCK).turns(5).turns(system="Be kind.")
    report = json.loads(command(history, "report", "--json", f"--sort={order}").stdout)
    assert report["findings"][0]["integration"] == first


def test_one_finding_is_printed_with_its_own_edit_its_ids_and_one_location(history):
    site = CallSite(frames=("llm.py:3 in ask", "agent.py:9 in step"))
    history.chat(call_site=site, conversation="ticket-7").turns(2).turns(system="Be brief.\nBe kind.", tools=TOOLS)
    report = saved_report(history)
    for cause, path, other in (("system_rerendered", "system.0", "tools."), ("tool_set_changed", "tools.", "system.0")):
        text = one_line(command(history, "report", "--finding", ids(history)[cause]).stdout)
        assert f"| {path}" in text
        assert other not in text.partition("= fix")[0]
        assert f"conversation {report.breaks[0].conversation}, named ticket-7" in text
        assert f"finding: {ids(history)[cause]}" in text
        assert text.count("llm.py:3 in ask, called from agent.py:9 in step") == 1
    listed = json.loads(command(history, "report", "--json", "--finding", report.findings[1].id).stdout)
    assert ([each["id"] for each in listed["findings"]], len(listed["breaks"])) == ([report.findings[1].id], 1)


def test_markdown_keeps_text_from_traffic_in_its_code_block(history):
    name = "``` @team ![x](y) <b>"
    serve(history, name, 10, broken=1, integration=name)
    (finding,) = saved_report(history).findings
    text = command(history, "report", "--markdown", "--finding", finding.id).stdout
    before, facts, after = re.split(r"(?m)^````(?:text)?$", text)
    assert before.startswith("## The system prompt changed\n")
    assert ("@team" in facts, "@team" in before + after) == (True, False)
    assert f"{finding.fix}\n\n```python\n{finding.fix_code}\n```" in after
