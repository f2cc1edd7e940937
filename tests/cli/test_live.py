"""`probe` and `check --verify`, against the stand-in and gateways in front of it."""

import json
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from prefixwatch.cli.main import app
from prefixwatch.testing import Reply, serve
from prefixwatch.testing.standin import Response
from support.programs import cli
from support.watch import ENFORCING_MODEL, MODEL, Chat

BOUND = "messages.1.content.0: Invalid `signature`. The block is bound to a different conversation."


def error(status, message, **headers):
    return Response(status, headers, [json.dumps({"type": "error", "error": {"message": message}}).encode()])


class Route:
    """What ANTHROPIC_BASE_URL leads to. `gateway` may change the headers or the body, or answer by itself."""

    def __init__(self, api):
        self.api, self.seen = api, []
        self.gateway = lambda headers, body: None

    def handle(self, method, url, headers, body):
        fields = json.loads(body)
        self.seen.append((url, dict(headers), json.loads(body)))
        return self.gateway(headers, fields) or self.api.handle(method, url, headers, json.dumps(fields).encode())

    def run(self, *arguments, answer=None):
        result = CliRunner().invoke(app, [*map(str, arguments), *["--yes"] * (answer is None)], input=answer)
        assert "SECRET" not in result.output
        assert isinstance(result.exception, SystemExit | None), result.exception
        return result.exit_code, " ".join(result.output.split())


@pytest.fixture
def route(api, monkeypatch):
    route = Route(api)
    with serve(route.handle) as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "SECRET")
        yield route


def plain(headers, body):
    pass


def strips_the_beta(headers, body):
    headers.pop("anthropic-beta", None)


def refuses_the_beta(headers, body):
    return error(400, "invalid beta flag") if "anthropic-beta" in headers else None


def strips_thinking(headers, body):
    for message in body["messages"][1::2]:
        message["content"] = [block for block in message["content"] if block["type"] != "thinking"]


def edits_the_prompt(headers, body):
    body["system"] += str(len(body["messages"]))


def drops_blocks(headers, body):
    body["thinking"]["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}


@pytest.mark.parametrize(
    ("model", "gateway", "answers", "requests", "code", "setting"),
    [
        (MODEL, plain, ("yes", "yes", "allowed"), 3, 0, "on"),
        (ENFORCING_MODEL, plain, ("yes", "yes", "rejected"), 3, 0, "on"),
        (MODEL, drops_blocks, ("yes", "yes", "dropped"), 3, 0, "on"),
        (MODEL, strips_the_beta, ("can't tell", "no", "can't tell"), 3, 2, "auto"),
        (MODEL, refuses_the_beta, ("no", "no", "can't tell"), 4, 2, "off"),
        (ENFORCING_MODEL, refuses_the_beta, ("no", "no", "rejected"), 4, 2, "off"),
        (ENFORCING_MODEL, strips_thinking, ("yes", "yes", "can't tell: the array was empty"), 3, 2, "on"),
        (ENFORCING_MODEL, edits_the_prompt, ("yes", "yes", "can't tell: the block failed even"), 2, 2, "on"),
    ],
)
def test_the_probes_answers(route, model, gateway, answers, requests, code, setting):
    route.gateway = gateway
    result, output = route.run("probe", "--model", model)
    assert (result, len(route.seen), output.split()[-1]) == (code, requests, f"beta_header={setting}")
    for question, answer in zip(("pass?", "arrive?", "mismatch?"), answers, strict=True):
        assert f"{question} {answer}" in output


@pytest.mark.parametrize(("silent", "code", "words"), [(1, 0, "allowed"), (2, 2, "can't tell: the replies held no")])
def test_a_reply_with_no_thinking_gets_one_more_question(route, silent, code, words):
    route.api.script(*[Reply("4.", thinking=None)] * silent)
    result, output = route.run("probe", "--model", MODEL)
    assert (result, f"mismatch? {words}" in output) == (code, True)


@pytest.mark.parametrize(
    ("response", "words"),
    [
        (error(401, "SECRET is no key"), "401: *** is no key"),
        (error(404, "no such model\x1b[2J"), "404: no such model\\x1b[2J"),
        (error(307, "moved", location="/elsewhere"), "307"),
        (error(429, "spent", **{"retry-after": "86400"}), "429: spent"),
        (Response(200, {}, [b"<html>Log in</html>"]), "gave no message"),
    ],
)
def test_a_route_that_does_not_work_is_no_answer(route, response, words):
    route.gateway = lambda headers, body: response
    code, output = route.run("probe", "--model", MODEL)
    assert (code, words in output, "beta_header" in output) == (2, True, False)
    assert all(url.endswith("/v1/messages") for url, _, _ in route.seen)


def test_a_token_serves_for_a_key_and_one_of_them_is_needed(route, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert "Set ANTHROPIC_API_KEY" in route.run("probe", "--model", MODEL)[1]
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "SECRET")
    assert route.run("probe", "--model", MODEL, answer="y\n")[0] == 0
    assert {(sent.get("x-api-key"), sent["authorization"]) for _, sent, _ in route.seen} == {(None, "Bearer SECRET")}


@pytest.fixture
def record(api, tmp_path):
    """Runs conversations against the stand-in, and returns their capture, whose own address is a closed port."""

    def record(*conversations, with_headers=True):
        def save(url, headers, body, response):
            sent = {"headers": response.headers if with_headers else {}, "body": json.loads(response.chunks[0])}
            line = {"url": "http://127.0.0.1:9/v1/messages", "response": sent}
            lines.append(line | {"request": {"headers": {"anthropic-beta": "other-2026"}, "body": json.loads(body)}})

        lines, api.on_exchange = [], save
        for conversation in conversations:
            conversation(Chat(api.client()))
        api.on_exchange = None
        path = tmp_path / "capture.jsonl"
        path.write_text("\n".join(map(json.dumps, lines)))
        return path

    return record


def healthy(chat):
    for _ in range(16):
        marked = {"type": "text", "text": "Go on.", "cache_control": {"type": "ephemeral"}}
        chat.messages[-1]["content"] = [marked]
        chat.turn()
        del marked["cache_control"]


def broken(chat):
    chat.turns(4)
    for minute in range(4):
        chat.turn(system=f"PRIVATE 09:0{minute}")


@pytest.mark.parametrize("answer", ["n\n", ""])
def test_nothing_is_sent_without_a_yes(route, record, answer):
    for command in (["probe", "--model", MODEL], ["check", "--verify", record(healthy)]):
        code, output = route.run(*command, answer=answer)
        assert (code, route.seen, "to http://127.0.0.1:" in output, "Nothing was sent" in output) == (2, [], True, True)


def test_the_question_is_seen_when_the_result_is_piped_and_a_piped_capture_is_no_yes(route, record):
    capture = record(healthy)
    asked = cli("check", "--verify", capture, input="n\n")
    assert ("Send them?" in asked.stderr, "--verify sends" in asked.stdout) == (True, False)
    piped = cli("check", "--verify", "-", input=capture.read_text())
    assert (piped.returncode, "give --yes" in piped.stderr, route.seen) == (2, True, [])


@pytest.mark.parametrize(
    ("name", "value", "answer"),
    [("SSL_CERT_FILE", "missing.pem", "y\n"), ("ANTHROPIC_BASE_URL", "http://127.0.0.1:99999", "n\n")],
)
def test_a_variable_that_cannot_be_used_is_named(route, monkeypatch, name, value, answer):
    monkeypatch.setenv(name, value)
    code, output = route.run("probe", "--model", MODEL, answer=answer)
    assert (code, name in output, route.seen) == (2, True, [])


def test_ctrl_c_keeps_what_was_settled(route, record, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    capture = record(broken, broken)
    route.gateway = lambda headers, body: error(429, "slow down") if route.seen[1:] else None
    monkeypatch.setattr("prefixwatch.cli.live.api.time", SimpleNamespace(sleep=interrupt))
    assert "it was interrupted. The API agrees on the rest." in route.run("check", "--verify", capture)[1]


def test_a_healthy_conversation_takes_its_last_request_and_one_deliberate_edit(route, record):
    code, output = route.run("check", "--verify", record(healthy))
    assert (code, "The API agrees with prefixwatch" in output) == (0, True)
    assert [len(body["messages"]) for _, _, body in route.seen] == [31, 31]
    url, headers, body = route.seen[0]
    assert (url.endswith("/count_tokens"), set(body)) == (True, {"model", "system", "messages", "thinking"})
    assert headers["anthropic-beta"] == "other-2026,thinking-binding-controls-2026-08-01"


def test_a_break_that_repeats_is_asked_about_once_and_rate_limits_are_waited_out(route, record):
    limits = [error(429, "slow down", **{"retry-after": "0"})] * 2
    route.gateway = lambda headers, body: limits and limits.pop()
    code, output = route.run("check", "--verify", record(broken))
    assert (code, "The API agrees with prefixwatch. Sent 3 requests." in output, len(route.seen)) == (1, True, 5)


def test_a_break_that_we_missed_is_traced_to_its_first_request(route, record):
    route.gateway = lambda headers, body: error(400, BOUND) if len(body["messages"]) >= 11 else None
    code, output = route.run("check", "--verify", record(healthy))
    assert (code, "differ in 1 place" in output, len(route.seen)) == (1, True, 5)
    assert f"request 6, turn 6, {MODEL}: prefixwatch says predicted_clean, and the API rejects messages.1." in output


def test_a_break_that_the_api_accepts_is_listed_with_no_text_even_behind_an_earlier_one(route, record):
    def two_edits(chat):
        chat.turns(2).turns(2, system="PRIVATE").turn(system="PRIVATE", tools=[{"name": "PRIVATE", "input_schema": {}}])

    route.gateway = lambda headers, body: body.pop("tools", None) and None
    code, output = route.run("check", "--verify", record(two_edits))
    report = output.partition("For a bug report")[2]
    assert (code, "PRIVATE" in report, report.count("prefixwatch says")) == (1, False, 1)
    assert "request 5, turn 5" in report
    assert "tool_set_changed at tools" in report


@pytest.mark.parametrize(("with_headers", "requests"), [(True, 1), (False, 2)])
def test_another_organisations_key_settles_nothing(route, record, with_headers, requests):
    capture = record(broken, healthy, broken, with_headers=with_headers)
    route.api.organization = "another"
    code, output = route.run("check", "--verify", capture)
    assert (code, len(route.seen), "another organisation's" in output) == (1, requests, True)  # 1 is for the breaks.
    assert ("agrees" in output, "differ in" in output) == (False, False)


@pytest.mark.parametrize(
    ("gateway", "words"),
    [
        (strips_the_beta, "removes the beta"),
        (refuses_the_beta, "invalid beta flag"),
        (strips_thinking, "accepted a deliberate edit"),
        (lambda headers, body: Response(200, {}, [b"OK"]), "answered 200: OK"),
        (lambda headers, body: error(429, "slow down", **{"retry-after": "0"}), "429: slow down"),
    ],
)
def test_a_route_that_does_not_check_is_no_agreement(route, record, gateway, words):
    route.gateway = gateway
    code, output = route.run("check", "--verify", record(healthy))
    assert (code, "Can't tell" in output, words in output, "agrees" in output) == (2, True, True, False)


def test_a_route_with_no_count_tokens_is_sent_one_request(route, record):
    route.gateway = lambda headers, body: error(404, "not found")
    code, output = route.run("check", "--verify", record(healthy, healthy))
    assert (code, len(route.seen), "Can't tell for 2 requests" in output) == (2, 1, True)


def test_only_what_the_filters_leave_is_sent(route, record):
    capture = record(broken, lambda chat: chat.turns(3, model=ENFORCING_MODEL))
    assert route.run("check", "--verify", "--model", ENFORCING_MODEL, capture)[0] == 0
    assert {body["model"] for _, _, body in route.seen} == {ENFORCING_MODEL}
