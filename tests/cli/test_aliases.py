"""A user's own name for a model, given to each way of running."""

import json

import anthropic
import pytest

import prefixwatch
from prefixwatch.insights.prices import prices_of
from prefixwatch.testing import serve
from prefixwatch.wire.models import model_of, use_aliases
from support.programs import cli, reported
from support.proxy import proxy_to
from support.traffic import Traffic
from support.watch import Chat, Watch


@pytest.fixture(autouse=True)
def no_aliases_afterwards():
    yield
    use_aliases("")


def saved(traffic, folder):
    path = folder / "capture.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in traffic.captured))
    return path


def test_check_gives_an_alias_its_models_rules(tmp_path):
    capture = saved(Traffic(model="smart").send().send(model="Fast", system="Its own prompt."), tmp_path)
    assert cli("check", capture).returncode == 1
    aliases = {"PREFIXWATCH_MODEL_ALIASES": "smart=claude-opus-5-6, fast = anthropic/claude-5.5-haiku@1/7,"}
    result = cli("check", "--json", capture, env=aliases)
    (finding,) = json.loads(result.stdout)["findings"]
    assert (result.returncode, finding["cause"]) == (0, "model_binding_mismatch")
    assert "predicted: this model can't read" in cli("check", capture, env=aliases).stdout
    assert finding["lost_usd"] == pytest.approx(100 * 7 / 1e6)


def test_report_prices_what_was_stored_before_the_alias_was_known(tmp_path):
    store, capture = tmp_path / "store.db", saved(Traffic(model="smart").send().reject(), tmp_path)
    cli("import", "--store", store, capture, check=True)

    def lost(aliases):
        result = cli("report", "--json", "--store", store, env={"PREFIXWATCH_MODEL_ALIASES": aliases})
        return json.loads(result.stdout)["findings"][0]["lost_usd"]

    assert lost("") is None
    assert lost("smart=claude-opus-5-5") == pytest.approx(100 * prices_of("claude-opus-5-5").output)


def test_instrument_takes_aliases(api, tmp_path):
    watch = Watch(tmp_path / "store.db").start(beta_header="off", model_aliases="a=claude-opus-5-6,b=claude-fable-5-2")
    chat = Chat(api.client())
    chat.turn(model="a")
    chat.turn(model="b", system="Its own prompt.")
    assert [finding.kind for finding in watch.report().findings if finding.kind != "cache"] == ["routing"]


def test_the_proxy_takes_aliases(api, tmp_path):
    env = {"PREFIXWATCH_MODEL_ALIASES": "a=claude-opus-5-6,b=claude-fable-5-2", "PREFIXWATCH_BETA_HEADER": "off"}
    with serve(api.handle) as upstream, proxy_to(upstream, tmp_path / "store.db", env=env) as proxy:
        chat = Chat(anthropic.Anthropic(api_key="stand-in", base_url=proxy.url))
        chat.turn(model="a")
        chat.turn(model="b", system="Its own prompt.")
    assert [each["kind"] for each in reported(tmp_path / "store.db")["findings"]] == ["routing"]


def test_the_app_and_notebooks_find_aliases_in_the_environment(monkeypatch):
    monkeypatch.setenv("PREFIXWATCH_MODEL_ALIASES", "clever=claude-opus-5-5")
    monkeypatch.setattr("prefixwatch.wire.models._aliases", None)  # As in a new process.
    assert prices_of("clever") == prices_of("claude-opus-5-5") is not None


def test_an_own_price_scales_the_caches_prices():
    listed = prices_of("claude-opus-5-5")
    use_aliases(f"us.anthropic.claude-opus-9-v1:0=claude-opus-5-5@{listed.input * 2e6:f}/30")
    assert prices_of("claude-opus-9") == pytest.approx([2 * each for each in listed[:-1]] + [30 / 1e6])


@pytest.mark.parametrize(
    ("aliases", "words"),
    [("smart", "NAME=MODEL"), ("smart=claude-opus-5-5@5", "INPUT/OUTPUT"), ("smart=gpt", "no model that")],
)
def test_a_bad_alias_stops_a_command_and_is_logged_in_an_application(aliases, words, tmp_path, caplog):
    result = cli("check", saved(Traffic().send(), tmp_path), env={"PREFIXWATCH_MODEL_ALIASES": aliases})
    assert (result.returncode, words in result.stderr) == (2, True)
    prefixwatch.instrument(store=tmp_path / "store.db", model_aliases=aliases)
    prefixwatch.uninstrument()
    assert (words in caplog.text, model_of("smart").name) == (True, "")
