"""Each insight, and a near miss that must not trigger it."""

import anthropic
import pytest
from typer.testing import CliRunner

import prefixwatch
from prefixwatch.cli.main import app
from prefixwatch.insights.excerpt import compare, excerpt_of
from prefixwatch.store.queries import Queries
from prefixwatch.testing import Reply
from support.programs import cli, reported
from support.watch import DROP_BLOCK, ENFORCING_MODEL, Chat


def notices(watch):
    return [notice.kind for notice in watch.report().notices]


def losses(watch):
    return [(each.kind, each.cause) for each in watch.report().findings]


def test_both_callers_are_named_and_what_differs_between_them(api, watch):
    def first_turn(chat):
        with prefixwatch.context(release="1"):
            chat.append(chat.client.messages.create(**chat.request()))

    def resumed_turn(chat):
        with prefixwatch.context(release="2"):
            chat.client.messages.create(**chat.request(system="Be kind.", model="claude-saga-1"))

    chat = Chat(api.client())
    first_turn(chat)
    resumed_turn(chat)
    Chat(api.client()).break_once()
    deployed, plain = watch.report().breaks
    assert deployed.produced_by.call_site.endswith(
        f"test_insights.py:{first_turn.__code__.co_firstlineno + 2} in {first_turn.__qualname__}"
    )
    assert deployed.broken_by.call_site.endswith("resumed_turn")
    assert (deployed.callers_differ_in, plain.callers_differ_in) == (["release", "model"], [])
    assert deployed.finding != plain.finding


@pytest.mark.parametrize("captures", [False, True])
def test_words_are_shown_only_with_content_capture(api, watch, captures):
    watch.start(capture_content=captures)
    Chat(api.client()).break_once()
    excerpt = excerpt_of(watch.report().breaks[0].first_edit, Queries.open(str(watch.store)), 40, 200)
    assert excerpt == (
        ([("Be ", False), ("brief", True), (".", False)], [("Be ", False), ("kind", True), (".", False)])
        if captures
        else None
    )


def test_several_changes_are_marked_word_by_word():
    before, after = compare("the quick fox jumps over the lazy dog", "the quiet fox jumps over the sleepy dog")
    assert [[text for text, changed in side if changed] for side in (before, after)] == [
        ["quick", "lazy"],
        ["quiet", "sleepy"],
    ]


def test_stripped_thinking_is_counted_once_and_apart_from_breaks(api, watch):
    api.default_reply = lambda _: Reply("Fine.", thinking="Some words.")
    chat = Chat(api.client()).turns(2)
    chat.strip_thinking()
    chat.turns(3)
    totals = watch.report().totals
    assert (totals.stripped_blocks, totals.stripped_tokens, totals.breaks, totals.conversations) == (2, 240, 0, 1)
    assert losses(watch) == [("stripped", "thinking_stripped")]


def test_a_rewind_is_not_stripping(api, watch):
    chat = Chat(api.client()).turns(3)
    del chat.messages[3:]
    chat.turns(2)
    assert (watch.report().totals.stripped_blocks, losses(watch)) == (0, [])


def test_a_serializer_that_skips_empty_blocks(api, watch):
    api.script(Reply(thinking=""), Reply(thinking="Visible."), Reply(thinking=""))
    chat = Chat(api.client())
    for _ in range(4):
        chat.turn()
        chat.strip_thinking(keep=lambda block: block["thinking"])
    assert losses(watch) == [("stripped", "empty_blocks_skipped")]


def test_dropping_old_blocks_that_happen_to_be_empty_is_no_such_serializer(api, watch):
    chat = Chat(api.client()).turns(3)
    chat.messages[1]["content"].pop(0)
    chat.turn()
    assert losses(watch) == [("stripped", "thinking_stripped")]


@pytest.mark.parametrize("recovery", ["stripped", "drop_block", ""])
def test_a_400_and_its_retry_are_one_incident(api, watch, recovery):
    chat = Chat(api.client(), ENFORCING_MODEL).turns(2)
    with pytest.raises(anthropic.BadRequestError):
        chat.turn(system="Be kind.")
    prefixwatch.flush()
    if recovery == "stripped":
        chat.strip_thinking()
    chat.turn(
        system="Be kind." if recovery else "Be brief.", **({"thinking": DROP_BLOCK} if recovery == "drop_block" else {})
    )
    report = watch.report()
    assert [each.recovery for each in report.breaks] == [recovery]
    assert (report.totals.lost_blocks, report.totals.stripped_blocks, report.totals.conversations) == (2, 0, 1)


@pytest.mark.parametrize(
    ("always", "breaks", "flagged"), [(True, True, True), (True, False, False), (False, True, False)]
)
def test_drop_block_everywhere(api, watch, always, breaks, flagged):
    for _ in range(5):
        chat = Chat(api.client()).turns(2, **({"thinking": DROP_BLOCK} if always else {}))
        chat.turn(system="Be kind." if breaks else "Be brief.", thinking=DROP_BLOCK)
    assert notices(watch) == ["drop_block_everywhere"] * flagged


@pytest.mark.parametrize("sends", [True, False])
def test_a_header_stripped_on_the_way(api, watch, sends):
    watch.start(beta_header=sends)
    handle = api.handle
    api.handle = lambda method, url, headers, body: handle(method, url, {}, body)
    Chat(api.client()).turns(5)
    assert notices(watch) == ["beta_header_stripped" if sends else "beta_header_not_sent"]
    assert CliRunner().invoke(app, ["doctor", "--store", str(watch.store)]).exit_code == sends


@pytest.mark.parametrize("host", ["gateway.invalid", "api.anthropic.com"])
def test_a_route_that_auto_leaves_with_predictions_says_how_to_get_verdicts(api, watch, monkeypatch, host):
    monkeypatch.delenv("PREFIXWATCH_BETA_HEADER")
    watch.start()
    Chat(api.client(base_url=f"https://{host}")).turns(2)
    is_gateway = host == "gateway.invalid"
    assert notices(watch) == ["beta_header_not_sent"] * is_gateway
    for command in ("doctor", "report"):
        result = CliRunner().invoke(app, [command, "--store", str(watch.store)])
        assert (result.exit_code, "PREFIXWATCH_BETA_HEADER=on" in result.stdout) == (0, is_gateway)


def test_enforcement_is_only_what_the_api_chose(api, watch):
    asked = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}}
    Chat(api.client()).break_once()
    for model, options in ((ENFORCING_MODEL, {}), ("claude-opus-5-5", {"thinking": asked})):
        with pytest.raises(anthropic.BadRequestError):
            Chat(api.client(), model, **options).break_once()
    assert [(each.seen, each.agreement) for each in watch.report().enforcement] == [
        ("not enforced", 1),
        ("enforced", 1),
        ("not seen", 1),
    ]


def test_cost_comes_from_observed_usage(api, watch):
    api.script(Reply(thinking_tokens=100), Reply(thinking_tokens=250))
    chat = Chat(api.client(), thinking=DROP_BLOCK, cache_control={"type": "ephemeral"}).turns(2)
    written = chat.turn(system="Be kind." * 500).usage.cache_creation_input_tokens
    chat.turn(system="Be kind." * 500)
    Chat(api.client(), system="Another finding.\nAllowed.", tools=[]).turns(1).turn(
        tools=[{"name": "t", "input_schema": {}}]
    )
    lost, at_risk = watch.report().findings
    assert (lost.lost_tokens, lost.at_risk_tokens, lost.cache_write_tokens) == (350, 0, written)
    assert (at_risk.lost_tokens, at_risk.at_risk_tokens) == (0, 120)


@pytest.mark.integration
def test_the_demo_shows_every_insight(demo_store):
    report, text = reported(demo_store), cli("report", "--store", demo_store).stdout
    assert report["simulated"]
    assert report["totals"]["coverage"] > 0.98
    assert {each["status"] for each in report["findings"]} >= {"new", "ongoing", "gone", "back"}
    assert any(each["across_releases"] for each in report["findings"])
    assert {each["kind"] for each in report["notices"]} == {"drop_block_everywhere", "beta_header_stripped"}
    assert {each["state"] for each in report["readiness"]} == {"ready", "not ready", "not enough evidence"}
    assert {each["outcome"] for each in report["breaks"]} == {"rejected", "dropped", "allowed", "predicted"}
    assert {each["recovery"] for each in report["breaks"]} == {"", "stripped", "drop_block"}
    for words in (
        "simulated",
        "system.0, line 2: only a time differs",
        "gone since 2.4.1",
        "in research_agent",
    ):
        assert words in text
