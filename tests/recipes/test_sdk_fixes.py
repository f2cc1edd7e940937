"""Each application has one bug. With the printed code executed in its place, `check` finds nothing."""

import base64
import copy
import json
import re
from contextlib import suppress

import anthropic
import pytest

from prefixwatch.model.causes import CAUSES, CAUSES_BY_KIND
from prefixwatch.recipes.fixes import AFTER_A_400, fix_for
from prefixwatch.testing import Reply, ToolCall
from support.fixes import StrictApi
from support.watch import MODEL

TURNS = 5
SEARCH, CALENDAR = ({"name": name, "input_schema": {"type": "object"}} for name in ("search", "calendar"))
APPLICATIONS = {}


def text(words):
    return {"type": "text", "text": words}


def result_of(call):
    return {"type": "tool_result", "tool_use_id": call.id, "content": f"The result of {call.id}."}


class App:
    """Its attributes are the variables that the printed code sees and sets."""

    def __init__(self, api, code):
        self.api, self.code, self.client = api, code, api.client(max_retries=0)
        self.model, self.system, self.tools, self.betas = MODEL, "Be brief.", [], []
        self.messages, self.conversation, self.copy, self.json = [], {}, copy, json

    def fix(self, **names):
        """Returns False where there is no code, so that the bug runs."""
        vars(self).update(names)
        exec(self.code, vars(self))
        return bool(self.code)

    def ask(self, *content):
        self.messages.append({"role": "user", "content": list(content) or self.question})

    def send(self, **options):
        request = {name: getattr(self, name) for name in ("model", "system", "tools", "messages", "betas")}
        self.response = self.client.beta.messages.create(max_tokens=1024, **request | options)

    def keep(self, content=None):
        self.messages.append({"role": "assistant", "content": content or self.response.to_dict()["content"]})

    def answer(self, **options):
        self.send(**options)
        self.keep()

    def run(self, turn):
        for self.number in range(TURNS):
            self.question = f"Question {self.number}?"
            with suppress(anthropic.BadRequestError):
                turn(self)
        return self


def makes(*causes):
    def register(turn):
        APPLICATIONS.update(dict.fromkeys(causes, turn))
        return turn

    return register


@makes("system_rerendered")
def clock(app):
    now = f"09:1{app.number}"
    if not app.fix(now=now, render_system_prompt=lambda: f"Be brief. It is {now}."):
        app.system = app.render_system_prompt()
        app.ask()
    app.answer()


@makes("tool_set_changed")
def late_tool(app):
    if not app.fix(search=SEARCH, calendar=CALENDAR, calendar_came_online=app.number == 2):
        app.tools = [SEARCH, CALENDAR] if app.number >= 2 else [SEARCH]
        app.ask()
    app.answer(tool_choice={"type": "none"})


@makes("tool_schema_changed")
def counter_in_a_description(app):
    app.current_tools = getattr(app, "current_tools", [dict(SEARCH)])
    app.current_tools[0]["description"] = f"Searches {app.number} files."
    if not app.fix():
        app.tools = app.current_tools
    app.ask()
    app.answer(tool_choice={"type": "none"})


@makes("first_message_rewritten")
def context_in_the_opening(app):
    if not app.fix(now=f"09:1{app.number}"):
        app.ask()
        app.messages[0]["content"] = f"Question 0? It is {app.now}."
    app.answer()


def shortened(shorten):
    def turn(app):
        if not app.fix(history_is_long=app.number == 3):
            app.messages = shorten(app.messages) if app.history_is_long else app.messages
            app.ask()
        app.answer()

    return turn


makes("rolling_truncation")(shortened(lambda messages: messages[2:]))
makes("tail_kept")(shortened(lambda messages: messages[:2] + messages[4:]))
makes("compaction_summary")(shortened(lambda messages: [{"role": "user", "content": "A summary."}, *messages[5:]]))


def call_a_tool(app, *calls):
    app.tools = [SEARCH]
    app.api.script(Reply("Looking.", list(calls) or [ToolCall("search", {"query": " Cats "})]))
    app.ask()
    app.send()
    app.keep(app.response.content)
    return app.response.content[2:]


@makes("tool_results_rewritten")
def clearing_results(app):
    app.ask(*map(result_of, call_a_tool(app)))
    if not app.fix():
        app.messages[2]["content"][0]["content"] = "Cleared." if app.number else "A result."
        app.send()
    app.keep()


@makes("tool_use_rewritten")
def normalising_in_place(app):
    def normalise(arguments):
        arguments["query"] = arguments["query"].strip().lower()
        return arguments

    (call,) = call_a_tool(app)
    app.ask(result_of(call))
    app.answer()
    if not app.fix(call=call, normalise=normalise):
        normalise(call.input)


@makes("tool_call_removed")
def repairing_unanswered_calls(app):
    answered, unanswered = call_a_tool(app, ToolCall("search"), ToolCall("search", {"query": "dogs"}))
    turn = app.messages[-1]["content"]
    if app.fix(results=[result_of(answered)], unanswered_calls=[unanswered]):
        return app.answer()
    app.ask(result_of(answered), result_of(unanswered))
    app.answer()
    turn.pop()
    return app.messages[-2]["content"].pop()


@makes("prompt_swapped")
def second_opinion(app):
    app.tools = [SEARCH]
    app.ask()
    if app.number != 2:
        app.answer(tool_choice={"type": "none"})
    elif not app.fix(other_system="You review answers.", other_tools=[]):
        app.answer(system=app.other_system, tools=[])


@makes("block_removed")
def context_with_each_turn(app):
    if app.fix(reminder="Cite your sources."):
        return app.answer()
    app.ask(text(app.question), text(app.reminder))
    app.answer()
    return app.messages[-2]["content"].pop()


@makes("block_inserted")
def note_in_the_past(app):
    results = [result_of(call) for call in call_a_tool(app)]
    if not app.fix(tool_results=results, your_own_note=f"Note {app.number}."):
        app.ask(*results)
        if app.number == 2:
            app.messages[2]["content"].append(text(app.your_own_note))
    app.answer()


@makes("system_message_edited")
def mode_message(app):
    if not app.fix(mode="plan" if app.number < 2 else "act", mode_changed=app.number in (0, 2)):
        app.ask()
        app.messages[1:2] = [{"role": "system", "content": f"The mode is now {app.mode}."}]
    app.answer()


@makes("media_stripped")
def dropping_old_images(app):
    if not app.fix(scaled_image=b"An image %d." % app.number):
        source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(app.scaled_image).decode()}
        app.ask({"type": "image", "source": source}, text(app.question))
        if app.number == 3:
            del app.messages[2]["content"][0]
    app.answer()


@makes("message_rewritten")
def redacting_later(app):
    if not app.fix(redact=lambda words: re.sub(r"\d", "a number that is kept secret", words)):
        app.ask()
        if app.number == 3:
            app.messages[2]["content"] = app.redact(app.messages[2]["content"])
    app.answer()


@makes("reserialized")
def saving_as_prose(app):
    app.api.script("A long enough answer,  with two spaces in it.")
    app.ask()
    app.send()
    saved = []
    if not app.fix(save=saved.append):
        app.keep()
        saved.append(json.dumps(app.messages).replace("  ", " " if app.number == 3 else "  "))
    app.messages = json.loads(saved[0])


def replaying(change, thinking=lambda number: "Hmm."):
    def turn(app):
        app.api.script(Reply(f"Reply {app.number}.", thinking=thinking(app.number)))
        app.ask()
        app.send()
        if not app.fix():
            app.keep()
            change(app.number, app.messages)

    return turn


makes("predecessor_missing")(replaying(lambda number, messages: number == 2 and messages[3]["content"].pop(0)))
makes("thinking_stripped")(replaying(lambda _, messages: messages[-1]["content"].pop(0)))
makes("empty_blocks_skipped")(
    replaying(lambda number, messages: number < 2 and messages[-1]["content"].pop(0), lambda n: "" if n < 2 else "Hmm.")
)


@makes("thinking_modified")
def emptying_the_text(app):
    app.api.script(Reply(tool_calls=[ToolCall("search")], thinking="Hmm."))
    app.tools = [SEARCH]
    app.ask()
    app.send()
    if not app.fix():
        app.keep()
        app.messages[-1]["content"][0]["thinking"] = ""
    app.ask(result_of(app.response.content[-1]))
    app.answer()


@makes("signature_corrupted")
def keeping_the_last_fragment(app):
    app.ask()
    if not app.fix():
        app.answer()
        block = app.messages[-1]["content"][0]
        block["signature"] = block["signature"][-24:]


@makes("model_binding_mismatch")
def router(app):
    if not app.fix(choose_model=lambda: "claude-sonnet-4-5" if app.number % 2 else MODEL):
        app.model = app.choose_model()
    app.ask()
    app.answer()


@makes("organization_binding_mismatch")
def balancing_accounts(app):
    if not app.fix(clients={"a": app.client, "b": app.client}, choose_account=lambda: "ab"[app.number % 2]):
        app.conversation["account"] = app.choose_account()
    app.api.organization = app.conversation["account"]
    app.ask()
    app.answer()


@pytest.mark.parametrize(
    "cause", [cause for cause in CAUSES if fix_for(cause).code and cause not in CAUSES_BY_KIND["cache"]]
)
def test_the_printed_code_removes_the_finding(cause, tmp_path):
    broken = App(StrictApi(tmp_path / "broken.jsonl"), "").run(APPLICATIONS[cause]).api
    assert cause in {found for _, found in broken.findings()}

    fix = fix_for(cause)
    mended = App(StrictApi(tmp_path / "mended.jsonl", enforce=True), fix.code).run(APPLICATIONS[cause]).api
    assert {kind for kind, _ in mended.findings()} <= ({"stripped"} if cause == "prompt_swapped" else set())
    assert (mended.violations, mended.rejections) == ([], 0)
    assert len(mended.requests) >= TURNS
    assert any(block["type"] == "thinking" for block in mended.all_replayed())


@pytest.mark.parametrize("summaries_fail", [False, True])
def test_the_history_is_replaced_only_by_a_summary(summaries_fail, tmp_path):
    api = StrictApi(tmp_path / "capture.jsonl", summaries_fail=summaries_fail, enforce=True)
    App(api, fix_for("compaction_summary").code).run(APPLICATIONS["compaction_summary"])
    assert ("Question 0?" in json.dumps(api.requests[-1])) == summaries_fail
    assert (api.findings(), api.violations, api.rejections) == (set(), [], 0)


def test_bedrock_gets_code_that_compacts_at_a_threshold(tmp_path):
    def turn(app):
        app.ask()
        app.fix()

    api = StrictApi(tmp_path / "capture.jsonl", enforce=True)
    app = App(api, fix_for("rolling_truncation", "", MODEL, "bedrock").code).run(turn).run(turn)
    assert (api.findings(), api.violations, api.rejections) == (set(), [], 0)
    assert {"compaction", "thinking"} <= {block["type"] for block in api.all_replayed()}
    assert len(app.messages) == 4 * TURNS


def test_the_advice_after_a_400_gets_past_it(api):
    api.enforce = True
    app = App(api, "")
    app.run(clock)
    with pytest.raises(anthropic.BadRequestError):
        app.send()

    outer, inner, value, beta = re.search(
        r'thinking\.(\w+)\.(\w+) to "(\w+)", with the beta ([\w-]+)', AFTER_A_400
    ).groups()
    app.send(thinking={"type": "adaptive", outer: {inner: value}}, betas=[beta])
    assert [entry.type for entry in app.response.input_transformations] == ["thinking_dropped"]
