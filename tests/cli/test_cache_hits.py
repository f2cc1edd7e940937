"""The prompt cache's hit rate and findings, through the commands."""

import json

import pytest
from typer.testing import CliRunner

from prefixwatch import frames
from prefixwatch.cli.main import app
from support.traffic import Traffic, tool


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def saved(path, *conversations):
    path.write_text("".join(json.dumps(line) + "\n" for traffic in conversations for line in traffic.captured))
    return path


def reordering():
    """It reads 3,000 of 12,000 tokens."""
    traffic = Traffic(tools=[tool("a"), tool("b")])
    traffic.send(usage={"cache_creation_input_tokens": 3000})
    traffic.send(usage={"cache_read_input_tokens": 3000, "cache_creation_input_tokens": 1000})
    traffic.send(usage={"cache_creation_input_tokens": 5000}, tools=[tool("b"), tool("a")])
    traffic.captured[-1]["response"]["body"]["diagnostics"] = {"cache_miss_reason": {"type": "tools_changed"}}
    return traffic


def test_a_miss_is_shown_beside_the_apis_reason_and_fails_nothing(tmp_path):
    result = run("check", saved(tmp_path / "capture.jsonl", reordering()))
    assert result.exit_code == 0
    for words in ("cache/tools_reordered", "API's cache miss reason: tools_changed", "Cache hit rate: 25.0%"):
        assert words in result.stdout


def test_misses_pass_the_gate_and_rank_after_lost_reasoning(tmp_path):
    capture = saved(tmp_path / "capture.jsonl", *[reordering() for _ in range(20)])
    assert run("check", capture, "--fail-over", "0%").exit_code == 0
    saved(capture, reordering(), Traffic().turns(2).send(system="Other."))
    assert [each["kind"] for each in json.loads(run("check", capture, "--json").stdout)["findings"]] == [
        "edit",
        "cache",
    ]


@pytest.mark.parametrize(("least", "code"), [("25%", 0), ("0.26", 1), ("80", 2)])
def test_the_hit_rate_is_a_gate(least, code, tmp_path):
    capture, store = saved(tmp_path / "capture.jsonl", reordering()), tmp_path / "store.db"
    run("import", capture, "--store", store)
    assert run("check", capture, "--min-cache-hits", least).exit_code == code
    assert run("report", "--store", store, "--min-cache-hits", least).exit_code == code
    assert json.loads(run("report", "--store", store, "--json").stdout)["by_model"][0]["cache_hit_rate"] == 0.25
    assert list(frames.rates("account", store=store)["cache_hit_rate"]) == [0.25]


def test_no_usage_is_never_a_pass(tmp_path):
    traffic = Traffic()
    traffic.exchange(traffic.body, 200, {"type": "message", "content": []})
    assert run("check", saved(tmp_path / "capture.jsonl", traffic), "--min-cache-hits", "0%").exit_code == 2
    assert run("report", "--store", tmp_path / "none.db", "--min-cache-hits", "0%").exit_code == 2
