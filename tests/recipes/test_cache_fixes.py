"""Each application misses the stand-in's prompt cache for one reason. The printed fix restores its hit rate."""

import copy
import json

import pytest

from prefixwatch.insights.report import build_report
from prefixwatch.model.causes import CAUSES_BY_KIND
from prefixwatch.model.exchange import Exchange
from prefixwatch.recipes.fixes import fix_for
from prefixwatch.runtime.loader import Loader
from prefixwatch.store.queries import Filter, Queries
from prefixwatch.testing import Reply, StandIn, ToolCall
from prefixwatch.testing.prompt_cache import PromptCache
from support.traffic import CLAUDE_API, text, tool
from support.watch import MODEL

TURNS = 12
APPLICATIONS = {}


class App:
    """Its attributes are the variables that the printed code sees and sets."""

    def __init__(self, code=""):
        self.code, self.time, self.exchanges = code, 1_800_000_000, []
        self.model, self.tools, self.options, self.cache_control = MODEL, [], {}, {"type": "ephemeral"}
        self.messages, self.marked, self.conversation, self.copy, self.json = [], None, {}, copy, json
        self.client = self.connect()

    def connect(self, organization="acme"):
        api = StandIn(organization=organization)
        api.prompt_cache, api.on_exchange = PromptCache(lambda: self.time), self.note
        api.default_reply = lambda request: Reply(f"Reply {len(request['messages'])}. " * 9, self.calls, thinking=None)
        self.calls = []
        return api.client()

    def note(self, url, headers, body, response):
        sent = [(name.encode(), value.encode()) for name, value in response.headers.items()]
        exchange = Exchange(url=CLAUDE_API, request=body, status=200, response=response.chunks[0], started=self.time)
        exchange.response_headers, exchange.betas = sent, headers.get("anthropic-beta", "")
        self.exchanges.append(exchange)

    def fix(self, **names):
        vars(self).update(names)
        exec(self.code, vars(self))

    def send(self, max_tokens=1024):
        request = {"model": self.model, "tools": self.tools, "cache_control": self.cache_control} | self.options
        return self.client.beta.messages.create(max_tokens=max_tokens, messages=self.marked or self.messages, **request)

    def run(self, turn):
        for self.number in range(TURNS):
            self.time += 20
            self.messages.append({"role": "user", "content": [text(f"Question {self.number}? " * 500)]})
            turn(self)
            self.messages.append({"role": "assistant", "content": self.send().to_dict()["content"]})
        loader = Loader.temporary()
        loader.load(self.exchanges)
        return build_report(Queries(loader.database), Filter(), 0)


def makes(cause):
    return lambda turn: APPLICATIONS.setdefault(turn.__name__, (cause, turn))[1]


@makes("tools_reordered")
def servers_answer_in_any_order(app):
    app.fix(tools=[tool("a"), tool("b")][:: 1 if app.number % 2 else -1])


@makes("keys_reordered")
def schema_from_a_set(app):
    properties = {name: {"type": "string"} for name in ("ab" if app.number % 2 else "ba")}
    app.fix(tools=[{"name": "a", "input_schema": {"type": "object", "properties": properties}}])


@makes("keys_reordered")
def inputs_from_a_map(app):
    app.calls = [ToolCall("a", {"x": 1, "y": 2})]
    for message in app.messages[1::2]:
        message["content"][-1]["input"] = {"x": 1, "y": 2} if app.number % 2 else {"y": 2, "x": 1}
    app.fix(tools=[tool("a")])


@makes("parameter_changed")
def effort_by_question(app):
    app.fix(options={"output_config": {"effort": "low" if app.number % 3 else "max"}})


@makes("parameter_changed")
def tools_switched_off(app):
    app.fix(tools=[tool("a")], options={"tool_choice": {"type": "none" if app.number % 3 else "auto"}})


@makes("parameter_changed")
def betas_by_question(app):
    app.fix(options={"betas": ["context-1m-2025-08-07"] if app.number % 3 else ["fast-mode-2026-02-01"]})


@makes("model_changed")
def router(app):
    model = "claude-opus-5-5" if app.number % 3 else MODEL
    app.fix(model=model, choose_model=lambda: model)


@makes("account_changed")
def balanced_accounts(app):
    clients = vars(app).get("clients") or [app.connect(name) for name in "abc"]
    app.fix(clients=clients, client=clients[app.number % 3], choose_account=lambda: app.number % 3)


@makes("unexplained")
def balanced_back_ends(app):
    clients = vars(app).get("clients") or [app.connect() for _ in range(3)]
    app.fix(clients=clients, client=clients[app.number % 3], choose_back_end=lambda: app.number % 3)


@makes("marker_out_of_reach")
def many_attachments(app):
    app.messages[-1]["content"] += [text(f"File {number}.") for number in range(25)]
    app.fix()


@makes("history_unmarked")
def no_markers(app):
    app.fix(cache_control=None)


@makes("expired")
def slow_replies(app):
    app.time += 400
    app.fix()


def test_every_cause_has_an_application():
    assert {cause for cause, _ in APPLICATIONS.values()} == set(CAUSES_BY_KIND["cache"])


@pytest.mark.parametrize(("cause", "turn"), APPLICATIONS.values(), ids=APPLICATIONS)
def test_the_printed_code_restores_the_hit_rate(cause, turn):
    healthy, broken = App().run(lambda app: None).totals, App().run(turn)
    assert [(each.kind, each.cause) for each in broken.findings] == [("cache", cause)]
    assert broken.findings[0].wasted_usd > 0
    assert broken.totals.cache_hit_rate < healthy.cache_hit_rate - 0.05

    mended = App(fix_for(cause).code).run(turn)
    assert (mended.findings, mended.totals.unattributed_cache_tokens) == ([], 0)
    assert mended.totals.cache_hit_rate == pytest.approx(healthy.cache_hit_rate, abs=0.01)


def keeping_alive(app):
    question = app.messages.pop()
    if app.messages:
        reply = app.messages.pop()
        app.time += 240
        assert app.send(max_tokens=0).content == []
        app.time += 200
        app.messages.append(reply)
    app.messages.append(question)


def effort_in_a_system_message(app):
    app.options = {"betas": ["mid-conversation-output-config-2026-07-01"]}
    effort = {"effort": "low" if app.number % 3 else "max"}
    app.messages.append({"role": "system", "content": "Mind the effort.", "output_config": effort})


@pytest.mark.parametrize("turn", [keeping_alive, effort_in_a_system_message])
def test_the_other_ways_in_the_words_keep_the_cache_too(turn):
    report = App().run(turn)
    assert (report.findings, report.totals.unattributed_cache_tokens) == ([], 0)
    assert report.totals.cache_hit_rate > 0.8


@pytest.mark.parametrize(("slow_turns", "is_cheaper"), [(range(TURNS), True), ([1], False)])
def test_the_verdict_on_one_hour_entries_is_what_they_then_cost(slow_turns, is_cheaper):
    def turn(app):
        app.time += 400 * (app.number in slow_turns)
        app.fix()

    def bill(totals):
        """Fable 5.1's dollars for a million tokens."""
        short = totals.cache_creation_tokens - totals.cache_creation_1h_tokens
        return (0.25 * totals.cache_read_tokens + 12.5 * short + 20 * totals.cache_creation_1h_tokens) / 1e6

    before, after = App().run(turn), App(fix_for("expired").code).run(turn)
    entry = before.findings[0].hour_entry
    assert (entry.is_cheaper, entry.saving_usd) == (is_cheaper, pytest.approx(bill(before.totals) - bill(after.totals)))
