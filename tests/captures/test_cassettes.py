"""Each recorder's way of writing the same three exchanges."""

import gzip
import json
import re

import pytest
import yaml

from support.captures import BREAK, check, edited, exchanges_in, found, lines, saved
from support.traffic import CLAUDE_API, Traffic

DATE = "Fri, 01 Jan 2027 09:00:00 GMT"


def cassetter(request, response, url=CLAUDE_API):
    return {
        "request": {"method": "POST", "uri": url, "body": {"type": "json", "content": request}},
        "response": {"status": 200, "body": {"type": "binary", "content": json.dumps(response).encode().hex()}},
        "recorded_at": "2027-01-01T09:00:00+00:00",
    }


def go_vcr(request, response):
    headers = {"User-Agent": ["Anthropic/Go 1.10.0"], "X-Claude-Code-Session-Id": ["s1"]}
    return {
        "request": {"body": json.dumps(request), "headers": headers, "url": CLAUDE_API, "method": "POST"},
        "response": {"body": json.dumps(response), "headers": {"Date": [DATE]}, "status": "200 OK", "code": 200},
    }


def langchain(pairs):
    hidden = dict.fromkeys(["Content-Encoding", "Date", "User-Agent"], "**REDACTED**")
    return {
        "requests": [{"body": json.dumps(q).encode(), "headers": hidden, "uri": CLAUDE_API} for q, _ in pairs],
        "responses": [
            {"body": {"string": gzip.compress(json.dumps(r).encode())}, "headers": hidden, "status": {"code": 200}}
            for _, r in pairs
        ],
    }


def httpmock(request, response):
    return {
        "when": {"path": "/v1/messages", "method": "POST", "header": [], "body": json.dumps(request)},
        "then": {"status": 200, "header": [{"name": "request-id", "value": "r"}], "body": json.dumps(response)},
    }


def dumped(*documents):
    return yaml.safe_dump_all(documents, sort_keys=False).encode()


CASSETTES = {
    "cassetter": lambda pairs: dumped({"version": 1, "interactions": [cassetter(*pair) for pair in pairs]}),
    "go-vcr": lambda pairs: dumped({"version": 2, "interactions": [go_vcr(*pair) for pair in pairs]}),
    "langchain": lambda pairs: gzip.compress(dumped(langchain(pairs))),
    "httpmock": lambda pairs: dumped(*(httpmock(*pair) for pair in pairs)),
}


@pytest.mark.parametrize("write", CASSETTES.values(), ids=CASSETTES)
def test_each_cassette_in_either_order(tmp_path, write):
    assert found(saved(tmp_path, write(edited()))) == [BREAK]
    assert found(saved(tmp_path, write(edited()[::-1]))) == [(1, *BREAK[1:])]


def test_headers_give_labels_and_times_unless_they_were_redacted(tmp_path):
    (go, *_), _ = exchanges_in(saved(tmp_path, CASSETTES["go-vcr"](edited())))
    assert (go.user_agent, go.session, go.started) == ("Anthropic/Go 1.10.0", "s1", 1_798_794_000)
    (redacted, *_), _ = exchanges_in(saved(tmp_path, CASSETTES["langchain"](edited())))
    assert (redacted.user_agent, redacted.client, redacted.started) == ("", "", 0)


def test_other_providers_are_passed_over(tmp_path):
    others = [
        cassetter({"input": "Hi."}, {"object": "response", "output": [{"type": "message"}]}, "https://x.ai/responses"),
        cassetter({"inputText": "Hi."}, {}, "https://bedrock-runtime.amazonaws.com/model/amazon.titan-embed/invoke"),
        {"request": {"uri": "https://example.com/"}, "response": {"status": "teapot"}},
    ]
    cassette = {"interactions": others + [cassetter(*pair) for pair in edited()]}
    result = check("--json", saved(tmp_path, dumped(cassette)))
    assert (result.exit_code, json.loads(result.stdout)["requests"]) == (1, 3)
    assert "Passed over 3 requests" in result.stderr


def test_unquoted_words_that_old_yaml_would_convert_stay_text(tmp_path):
    cassette = f"""
interactions:
- request:
    uri: {CLAUDE_API}
    body: {{type: json, content: {{messages: [no, 12:30, 2027-01-01, 010, 1.5, 7, true, null, "7"]}}}}
  response: {{status: 500, body: {{type: none}}}}
"""
    (exchange,), _ = exchanges_in(saved(tmp_path, cassette.encode()))
    assert json.loads(bytes(exchange.request))["messages"] == [
        "no",
        "12:30",
        "2027-01-01",
        "010",
        1.5,
        7,
        True,
        None,
        "7",
    ]


def test_aliases_that_multiply_are_refused(tmp_path):
    levels = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    _, (message,) = exchanges_in(saved(tmp_path, f"version: &a0 1\n{levels}".encode()))
    assert "its aliases expand too far" in message


def test_settings_files_in_a_folder_are_passed_over(tmp_path):
    saved(tmp_path, b"services:\n  app: {}\n", "compose.yaml")
    saved(tmp_path, b"[project]\nname = 'x'\n", "pyproject.toml")
    saved(tmp_path, CASSETTES["cassetter"](edited()), "test.yaml")
    assert found(tmp_path) == [BREAK]


@pytest.mark.parametrize("start", [0, 1_800_000_000])
@pytest.mark.parametrize("edits", [0, 1])
def test_cassettes_with_the_same_placeholders_are_judged_apart(tmp_path, start, edits):
    for name in "ab":
        traffic = Traffic(system=f"You serve {name}.").turns(2)
        traffic.send(system=f"You serve {name}." + "!" * edits)
        data = lines(each | {"time": start and start + n} for n, each in enumerate(traffic.captured))
        for number, signature in enumerate(dict.fromkeys(re.findall(rb"signature-\d+", data))):
            data = data.replace(signature, b"signature_REDACTED_%d" % number)
        saved(tmp_path, data, f"{name}.jsonl")
    assert found(tmp_path) == [(3, "predicted", "system_rerendered")] * 2 * edits
