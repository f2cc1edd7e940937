"""One conversation gives one break, however it was observed or saved."""

import base64
import gzip
import json
import os
import pty
import re
import subprocess

import anthropic
import pytest
import yaml

from prefixwatch.captures import documents, files
from prefixwatch.cli import loading
from prefixwatch.testing import StandIn, serve
from support.captures import bodies, check, exchanges_in, lines, refusal, saved
from support.clouds import to_converse
from support.programs import BIN, cli, reported
from support.proxy import proxy_to
from support.traffic import Traffic, assistant, call, listed, thinking, user
from support.watch import MODEL, Chat, Watch

EXPECTED = [("messages.3.content.0", "message_rewritten", "messages.2.content.0", "user text went from 11 to 8 bytes")]
URL = "https://api.anthropic.com/v1/messages"


def talk(client):
    chat = Chat(client).turns(2)
    with client.messages.stream(**chat.request()) as stream:
        chat.append(stream.get_final_message())
    chat.messages[2]["content"] = "Changé."
    chat.turns(2)


@pytest.fixture(scope="module")
def pairs():
    """Each request's body, and each response's text."""
    api, seen = StandIn(), []
    api.on_exchange = lambda url, headers, body, response: seen.append(
        (json.loads(body), b"".join(response.chunks).decode())
    )
    talk(api.client(default_headers={"anthropic-beta": "thinking-binding-controls-2026-08-01"}))
    return seen


def parsed(text):
    return json.loads(text) if text.startswith("{") else text


def capture(pairs):
    return [
        {"url": URL, "request": {"body": body}, "response": {"status": 200, "body": parsed(text)}}
        for body, text in pairs
    ]


def har(pairs):
    def entry(method, url, body, text):
        request = {
            "method": method,
            "url": url,
            "headers": [{"name": "User-Agent", "value": "x"}],
            "postData": {"text": body},
        }
        content = {"size": 1, "text": base64.b64encode(text.encode()).decode(), "encoding": "base64"}
        response = {"status": 200, "headers": [{"name": "content-encoding", "value": "gzip"}], "content": content}
        return {"startedDateTime": "2027-01-01T09:00:00.000Z", "time": 12.5, "request": request, "response": response}

    others = [entry("GET", "https://example.com/app.js", "", "x"), entry("OPTIONS", URL, "", "")]
    return json.dumps(
        {"log": {"entries": others + [entry("POST", URL, json.dumps(b), t) for b, t in pairs]}}, indent=2
    ).encode()


def vcrpy(pairs):
    interactions = [
        {
            "request": {"uri": URL, "method": "POST", "body": json.dumps(body), "headers": {"accept": ["*/*"]}},
            "response": {
                "status": {"code": 200},
                "body": {"string": gzip.compress(text.encode())},
                "headers": {"Content-Encoding": ["gzip"]},
            },
        }
        for body, text in pairs
    ]
    return yaml.safe_dump({"interactions": interactions, "version": 1}).encode()


def ruby_vcr(pairs):
    interactions = [
        {
            "request": {"method": "post", "uri": URL, "body": {"encoding": "UTF-8", "string": json.dumps(body)}},
            "response": {"status": {"code": 200}, "body": {"encoding": "ASCII-8BIT", "string": text.encode()}},
            "recorded_at": "Fri, 01 Jan 2027 09:00:00 GMT",
        }
        for body, text in pairs
    ]
    return (
        yaml.safe_dump({"http_interactions": interactions}, explicit_start=True).replace("!!binary", "!binary").encode()
    )


def bare_converse(pairs):
    def turn(message):
        content = message["content"]
        return message | {
            "content": [{"text": content}] if isinstance(content, str) else list(map(to_converse, content))
        }

    return lines(
        {"modelId": MODEL, "system": [{"text": b["system"]}], "messages": list(map(turn, b["messages"]))}
        for b, _ in pairs
    )


FORMATS = {
    "capture": lambda pairs: lines(capture(pairs)),
    "bodies as text": lambda pairs: lines(
        {"url": URL, "request": {"body": json.dumps(b)}, "response": {"status": "200", "body": t}} for b, t in pairs
    ),
    "request and response": lambda pairs: lines({"request": body, "response": parsed(text)} for body, text in pairs),
    "bare": lambda pairs: lines(body for body, _ in pairs),
    "wrapped": lambda pairs: lines({"request": body, "conversation_id": 7} for body, _ in pairs),
    "bare converse": bare_converse,
    "har": har,
    "har without its streams": lambda pairs: har(
        [(body, text if text.startswith("{") else "") for body, text in pairs]
    ),
    "har without any body": lambda pairs: har([(body, "") for body, _ in pairs]),
    "alternating": lambda pairs: lines(each for body, text in pairs for each in (body, {"response": parsed(text)})),
    "vcrpy": vcrpy,
    "ruby vcr": ruby_vcr,
    "array": lambda pairs: json.dumps(capture(pairs), indent=2).encode(),
    "pretty objects": lambda pairs: "\n".join(json.dumps(each, indent=2) for each in capture(pairs)).encode(),
}
SAVINGS = {
    "clean": lambda data: data,
    "bom and crlf": lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n \n" + data.replace(b"}\n", b"}\n\n") + b"\n\n",
    "no final newline": bytes.rstrip,
    "utf-16": lambda data: data.decode().encode("utf-16"),
    "gzip": gzip.compress,
}


def summary(breaks):
    return [(each["block"], *(each["edits"][0][name] for name in ("cause", "path", "detail"))) for each in breaks]


def assert_is_the_break(result):
    report = json.loads(result.stdout)
    assert summary(report["breaks"]) == EXPECTED
    assert (result.exit_code, report["requests"], report["conversations"], report["breaks"][0]["request"]) == (
        1,
        5,
        1,
        4,
    )


@pytest.mark.parametrize(
    ("format", "saving"),
    [(format, "clean") for format in FORMATS]
    + [(format, saving) for format in ("capture", "har", "vcrpy", "array") for saving in list(SAVINGS)[1:]],
)
def test_each_format_saved_each_way(pairs, tmp_path, format, saving):
    assert_is_the_break(check("--json", saved(tmp_path, SAVINGS[saving](FORMATS[format](pairs)))))


def test_the_tap_and_the_proxy_give_the_same(api, tmp_path):
    with serve(api.handle) as upstream, proxy_to(upstream, tmp_path / "proxy.db") as proxy:
        talk(anthropic.Anthropic(api_key="x", base_url=proxy.url))
    watch = Watch(tmp_path / "tap.db").start()
    talk(api.client())
    assert (
        summary(json.loads(watch.report().as_json())["breaks"])
        == summary(reported(tmp_path / "proxy.db")["breaks"])
        == EXPECTED
    )


def test_one_body_a_file_in_natural_order(pairs, tmp_path):
    for number, (body, _) in enumerate(pairs, 8):
        saved(tmp_path, json.dumps(body, indent=2).encode(), f"request-{number}.json")
    saved(tmp_path, b'{"name": "not traffic"}', "package.json")
    saved(tmp_path, b"junk", ".hidden.json")
    assert_is_the_break(check("--json", tmp_path))


def test_standard_input(pairs):
    result = subprocess.run(
        [BIN / "prefixwatch", "check", "--json", "-"], input=gzip.compress(lines(capture(pairs))), capture_output=True
    )
    assert summary(json.loads(result.stdout)["breaks"]) == EXPECTED


def test_bare_bodies_show_an_edit_on_the_second_request_and_keep_conversations_apart(tmp_path):
    broken, healthy = Traffic().send().send(system="Other."), Traffic(system="Third.").turns(2)
    records = [
        {"request": t.captured[n]["request"]["body"], "conversation_id": id(t)}
        for n in range(2)
        for t in (broken, healthy)
    ]
    report = json.loads(check("--json", saved(tmp_path, lines(records))).stdout)
    assert ([(each["request"], each["outcome"]) for each in report["breaks"]], report["conversations"]) == (
        [(3, "predicted")],
        2,
    )


def test_bare_bodies_with_some_left_out_raise_no_alarm(tmp_path):
    bodies = [each["request"]["body"] for each in Traffic().turns(7).captured]
    assert check(saved(tmp_path, lines(bodies[1::3]))).exit_code == 0


@pytest.mark.parametrize(
    "wrap",
    [
        lambda m: m,
        lambda m: {"response": m},
        lambda m: {"response": {"status": 200, "body": m}},
        lambda m: {"message": m},
    ],
)
def test_responses_alone_give_rates_but_no_edits(tmp_path, wrap):
    responses = [each["response"]["body"] for each in Traffic(entries=[]).turns(3).send(entries=listed(1)).captured]
    report = json.loads(check("--json", saved(tmp_path, lines(map(wrap, responses)))).stdout)
    assert (report["totals"]["mismatch_rate"], report["conversations"]) == (0.25, 0)
    assert [each["edits"][0]["cause"] for each in report["breaks"]] == ["unobserved"]


@pytest.mark.parametrize(("kept", "code"), [(5, 1), (3, 2)])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_last_line_is_named_and_the_rest_reported(pairs, tmp_path, kept, code, pack):
    result = check("--json", saved(tmp_path, pack(lines(capture(pairs)[:kept])[:-40])))
    assert (result.exit_code, json.loads(result.stdout)["requests"]) == (code, kept - 1)
    assert f"traffic.jsonl:{kept}: the last line is cut off" in result.stderr


def test_a_cut_array_is_named_and_the_rest_reported(pairs, tmp_path):
    data = FORMATS["array"](pairs)[:-40].rstrip()
    result = check("--json", saved(tmp_path, data))
    assert summary(json.loads(result.stdout)["breaks"]) == EXPECTED
    assert f"traffic.jsonl:{len(data.splitlines())}: the last line is cut off" in result.stderr


@pytest.mark.parametrize("kept", [5, 2])
def test_a_cut_gzip_file_is_named_and_the_rest_reported(pairs, tmp_path, kept):
    result = check("--json", saved(tmp_path, gzip.compress(lines(capture(pairs[:kept])))[:-30]))
    assert (json.loads(result.stdout)["requests"], "cut off" in result.stderr) == (kept - 1, True)


def test_a_tool_input_called_signature_is_not_taken_for_a_cut_one(tmp_path):
    use = call() | {"input": {"signature": "calculateTotalPrice(items)"}}
    assert check(saved(tmp_path, lines(Traffic().send(thinking(), use).send().captured))).exit_code == 0


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b"not json", "this isn't JSON"),
        (b'{"url": "x", "request": {', "this isn't JSON"),
        (b'{"hello": 1}', "this isn't a capture"),
        (b"42", "this isn't a capture"),
        (b'{"url": "/v1/messages", "request": 1}', "this isn't a capture"),
        (b'{"url": "/v1/messages"}', "this isn't a capture"),
        (b'{"url": "/v1/messages", "request": {}, "response": {"status": 200}}', "this exchange has neither"),
        (b'{"messages": "hello"}', "this isn't a Messages request"),
        (b'{"messages": [], "time": "yesterday"}', "the time 'yesterday' is neither"),
        (b'{"request": {"body": {"messages": [1]}}, "response": {"status": 200}}', "request 2 wasn't analysed"),
        (b'{"a": ' + b"[" * 10**5 + b"]" * 10**5 + b"}", "the JSON is nested too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_line_that_is_no_capture_is_named_and_nothing_else_is_lost(pairs, tmp_path, line, words):
    first, *rest = capture(pairs)
    result = check("--json", saved(tmp_path, lines([first]) + b"\n" + line + b"\n" + lines(rest)))
    assert f"traffic.jsonl:3: {words}" in result.stderr
    assert (result.exit_code, summary(json.loads(result.stdout)["breaks"])) == (2, EXPECTED)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "there is no request"),
        (b"[]", "there is no request"),
        (b"[\n\n{oops}]", "traffic.jsonl:3: this isn't JSON"),
        (b"interactions:\n- a: [\n", "neither JSON nor YAML"),
        (b"PK\x03\x04" + bytes(range(256)), "this is an archive"),
        (
            lines([{"url": "/v1/chat/completions", "request": {"body": {}}, "response": {"status": 200}}]),
            "such as /v1/chat/completions",
        ),
    ],
)
def test_a_file_with_no_traffic_is_never_a_pass(tmp_path, data, words):
    result = check(saved(tmp_path, data))
    assert (result.exit_code, words in result.stderr, result.stdout) == (2, True, "")


def test_the_text_shows_the_excerpt_and_stays_text(tmp_path):
    traffic = Traffic().send(then=user("Say [bold]hi[/bold] :smile: now.")).send()
    traffic.messages[2] = user("Say [bold]hi[/bold] :smile: \x1b[2Jlater.")
    output = check(saved(tmp_path, lines(traffic.send().captured))).stdout
    assert output.splitlines()[:5] == [
        "warning[message_rewritten]: An earlier message was changed",
        f"  --> {tmp_path}/traffic.jsonl:3, request 3, turn 3, {MODEL}",
        "   | messages.2.content.0: user text went from 32 to 38 bytes",
        " - | Say [bold]hi[/bold] :smile: now.",
        " + | Say [bold]hi[/bold] :smile: \\x1b[2Jlater.",
    ]
    assert "= fix: Replay each message as it was sent." in output


def test_filters(pairs, tmp_path):
    records = [each | {"time": f"2027-01-01T0{hour}:30:00+00:00"} for hour, each in enumerate(capture(pairs))]
    path = saved(tmp_path, lines(records))
    assert [
        check(path, *words).exit_code
        for words in (["--until=2027-01-01T03:00"], ["--model=other"], [f"--model={MODEL}"])
    ] == [0, 2, 1]
    assert json.loads(check("--json", path, "--since=2027-01-01T03:00").stdout)["requests"] == 2
    assert "isn't a time" in check(path, "--since=01/02/2027").stderr


def test_a_second_import_changes_nothing_and_a_retry_is_not_a_repeat(tmp_path, store):
    traffic = Traffic(entries=[]).turns(2)
    traffic.body["system"] = "Other."
    records = traffic.reject().reject().captured
    cli("import", "--store", store, saved(tmp_path, lines(records[:3])), check=True)
    cli("import", "--store", store, saved(tmp_path, lines(records)), check=True)
    before = reported(store)
    again = cli(
        "import", "--store", store, saved(tmp_path, gzip.compress(json.dumps(records, indent=1).encode()), "copy.gz")
    )
    assert "Imported 0 requests" in again.stdout
    assert reported(store) == before
    assert (before["requests"], len(before["breaks"])) == (4, 1)


def test_a_long_load_shows_progress_on_a_terminal(pairs):
    ours, theirs = pty.openpty()
    command = [BIN / "prefixwatch", "check", "--json", "-"]
    subprocess.run(
        command, input=lines(capture(pairs)), stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    )
    assert b"Reading" in os.read(ours, 65536)


def test_a_long_load_shows_progress_in_a_log(pairs, tmp_path, monkeypatch):
    path = saved(tmp_path, FORMATS["bare"](pairs))
    assert check(path).stderr == ""
    monkeypatch.setattr(loading, "SECONDS_BETWEEN_LINES", 0)
    shown = check(path).stderr.splitlines()
    assert (shown[0], shown[-1]) == ("prefixwatch: Reading: 100%", "prefixwatch: Analysing: 100%")


def cut_lines(pairs, side):
    records = capture([(json.dumps(body), text) for body, text in pairs])
    for record, (_, text) in zip(records, pairs, strict=True):
        record["response"]["body"] = text
        record[side]["body"] = record[side]["body"][:90] + "... [truncated]"
    return lines(records)


def with_signatures(pairs, signature):
    return re.sub(rb'"signature": "[^"]+"', b'"signature": "%s"' % signature, lines(capture(pairs[:2])))


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda pairs: cut_lines(pairs, "request"), ":1: the request's body was cut short"),
        (lambda pairs: cut_lines(pairs, "response"), ":1: the response's body was cut short"),
        (lambda pairs: b"".join(line[:200] + b"\n" for line in lines(capture(pairs)).splitlines()), "cut short"),
        (lambda pairs: re.sub(rb'"postData"', b'"other"', har(pairs[:2])), "recorded without its body"),
        (lambda pairs: lines({"input": b, "response": parsed(t)} for b, t in pairs), "somewhere that isn't read"),
        (lambda pairs: lines({"request": {"json": b}, "response": parsed(t)} for b, t in pairs), "isn't read"),
        (lambda pairs: lines({"request": {"body": None}, "response": parsed(t)} for _, t in pairs), "without its body"),
        (lambda pairs: lines({"request": repr(b), "response": parsed(t)} for b, t in pairs), "other than JSON"),
        (lambda pairs: with_signatures(pairs, b"[REDACTED]"), "the signatures were redacted"),
        (lambda pairs: with_signatures(pairs, b"EqQBCkYIChgCKkDv... (300 more)"), "long strings were cut short"),
        (lambda pairs: b"name,city\n" + b"Ada,London\n" * 5000, "the file is neither JSON nor a cassette"),
        (lambda pairs: b"# Notes\n\nSome words.\n", "the file is neither JSON nor a cassette"),
        (lambda pairs: lines([{"level": "info"}] * 50), "this isn't a capture"),
    ],
)
def test_what_cannot_be_judged_gets_one_message(pairs, tmp_path, write, words):
    result = check(saved(tmp_path, write(pairs)))
    (message,) = [line for line in result.stderr.splitlines() if "Passed over" not in line]
    assert (result.exit_code, words in message, "unobserved" in result.stdout) == (2, True, False), message


@pytest.mark.parametrize("size", [50, 333])
@pytest.mark.parametrize("write", [lines, lambda r: json.dumps(r).encode(), lambda r: json.dumps(r, indent=1).encode()])
def test_long_lines_and_arrays_are_read_in_pieces(pairs, tmp_path, monkeypatch, size, write):
    for module in (files, documents):
        monkeypatch.setattr(module, "PIECE_BYTES", size)
    records = capture(pairs)
    exchanges, messages = exchanges_in(saved(tmp_path, write(records[:2]) + b"\n" + write(records[2:])))
    assert ([json.loads(bytes(each.request)) for each in exchanges], messages) == ([body for body, _ in pairs], [])


def test_many_bad_lines_are_counted_and_the_rest_is_still_read(pairs, tmp_path):
    data = b"".join(b"INFO sending\n" * 20 + lines([each]) for each in capture(pairs))
    assert refusal(saved(tmp_path, data)).endswith("The same goes for 99 more.")
    assert summary(json.loads(check("--json", tmp_path).stdout)["breaks"]) == EXPECTED


def test_bare_bodies_with_a_side_call_a_branch_and_a_compaction_raise_no_alarm(tmp_path):
    traffic = Traffic().turns(4)
    trunk = list(traffic.messages)
    traffic.messages[4:] = [user("Another way.")]
    traffic.turns(2).body["messages"] = trunk
    summary = {"type": "compaction", "content": "Summary.", "signature": "signed"}
    traffic.send().send(summary, messages=trunk[:3], compaction={"type": "summarize"})
    trunk[:] = [assistant(summary), *trunk[3:-2]]
    first, *rest = bodies(traffic.turns(2))
    title = bodies(Traffic(system="Write a title.", messages=[user("What is this about?")]).send())
    report = json.loads(check("--json", saved(tmp_path, lines([first, *title, *rest]))).stdout)
    assert (report["breaks"], report["totals"]["unknown"]) == ([], 0)


@pytest.mark.parametrize("wrap", [lambda body: {"body": body}, json.dumps])
def test_a_400_saved_without_its_status(tmp_path, wrap):
    records = [each | {"response": wrap(each["response"]["body"])} for each in Traffic().send().reject().captured]
    assert json.loads(check("--json", saved(tmp_path, lines(records))).stdout)["breaks"][0]["outcome"] == "rejected"


def test_a_response_that_cannot_be_read_is_never_a_pass(pairs, tmp_path):
    result = check(saved(tmp_path, lines(capture([(body, "Message(id='msg_1')") for body, _ in pairs]))))
    assert (result.exit_code, "traffic.jsonl:1: request 1 has a response that is neither" in result.stderr) == (2, True)


def test_a_folder_has_its_rotated_files_read_once_and_its_others_named(pairs, tmp_path):
    saved(tmp_path, b"", "app.log")
    result = check("--json", tmp_path, saved(tmp_path, lines(capture(pairs)), "traffic.jsonl.1"))
    assert_is_the_break(result)
    assert "app.log" in result.stderr


def test_importing_a_log_of_bare_bodies_as_it_grows(pairs, tmp_path):
    for length in (2, 5):
        cli("import", "--store", tmp_path / "store.db", saved(tmp_path, FORMATS["bare"](pairs[:length])), check=True)
    assert reported(tmp_path / "store.db")["requests"] == 5
