"""Responses and times, wherever a log keeps them: each is read, or a message says that it wasn't."""

import gzip
import json

import pytest

from prefixwatch.testing.events import events_of
from support.captures import BREAK, breaks, check, edited, exchanges_in, found, lines, refusal, saved
from support.traffic import CLAUDE_API

START = 1_798_794_000


def events(response):
    return list(events_of(response | {"stop_reason": "end_turn", "stop_sequence": None}))


def written(folder, record):
    return saved(folder, lines(record(request, response) for request, response in edited()))


def with_fields(folder, fields):
    return written(folder, lambda request, response: {"request": request, "response": response} | fields)


def test_claude_trace(tmp_path):
    def pair(request, response):
        stream = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events(response))
        return {
            "request": {"timestamp": START + 0.5, "method": "POST", "url": CLAUDE_API, "body": request},
            "response": {"timestamp": START + 3, "status_code": 200, "body_raw": stream},
            "logged_at": "2027-01-01T09:00:04.000Z",
        }

    path = written(tmp_path, pair)
    exchanges, messages = exchanges_in(path)
    assert (found(path), messages) == ([BREAK], [])
    assert (exchanges[0].started, exchanges[0].ended) == (START + 0.5, START + 3)


def test_a_response_that_is_an_array_of_events(tmp_path):
    path = written(tmp_path, lambda request, response: {"request": request, "response": events(response)})
    assert found(path) == [BREAK]


@pytest.mark.parametrize(
    "rest",
    [
        lambda response: {"reply": response},
        lambda response: {"response": {"status": 200, "json": response}},
        lambda response: {"response": {"status": 400, "text": json.dumps(response)}},
    ],
)
def test_a_response_under_another_key_is_an_error_and_its_request_is_still_judged(tmp_path, rest):
    path = written(tmp_path, lambda request, response: {"request": request} | rest(response))
    assert "the response is somewhere that isn't read" in check(path).stderr
    assert breaks(check("--json", path)) == [(3, "predicted", "system_rerendered")]


def test_a_damaged_event_in_a_stream_is_named_and_is_no_edit(tmp_path):
    def pair(request, response):
        data = [json.dumps(each) for each in events(response)]
        stream = "".join(f"data: {each[:-9] if 'text_delta' in each else each}\n\n" for each in data)
        return {"request": request, "response": stream}

    result = check("--json", written(tmp_path, pair))
    assert "an event in the response's stream isn't JSON" in result.stderr
    assert breaks(result) == [(3, "predicted", "system_rerendered")]


@pytest.mark.parametrize(("status", "words"), [(200, "its outcome is predicted"), (400, "whether it is a break")])
def test_a_response_with_no_body_gets_a_note(tmp_path, status, words):
    entries = [{"request": {"body": request}, "response": {"status": status}} for request, _ in edited()]
    exchanges, (note,) = exchanges_in(saved(tmp_path, {"log": {"entries": entries}}))
    assert (len(exchanges), words in note, "2 more" in note) == (3, True, True)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"ts": START}, '"ts"'),
        ({"@timestamp": "2027-01-01T09:00:00Z"}, '"@timestamp"'),
        ({"meta": {"createdAt": "1/1/2027 09:00"}}, '"createdAt"'),
        ({"response": {"status": 429, "headers": {"Date": "Fri, 01 Jan 2027 09:00:00 GMT"}}}, "the Date"),
    ],
)
def test_a_time_that_is_not_read_gets_a_note(tmp_path, fields, words):
    _, (note,) = exchanges_in(with_fields(tmp_path, fields))
    assert words in note


def test_a_duration_is_no_time(tmp_path):
    assert exchanges_in(with_fields(tmp_path, {"elapsed_time": 812.5}))[1] == []


def deliveries(prefix=""):
    messages = [prefix + json.dumps({"request": request, "response": response}) for request, response in edited()]
    return [json.dumps({"logEvents": [{"timestamp": START * 1000, "message": each}]}).encode() for each in messages]


@pytest.mark.parametrize(
    "join",
    [
        b"".join,
        lambda parts: b"".join(map(gzip.compress, parts)),
        lambda parts: gzip.compress(b"".join(map(gzip.compress, parts))),
        lambda parts: parts[0] + b"\n" + parts[1] + parts[2] + b"\n",
    ],
)
def test_firehose_joins_its_deliveries_and_an_event_dates_a_record(tmp_path, join):
    path = saved(tmp_path, join(deliveries()))
    assert (found(path), exchanges_in(path)[0][0].started) == ([BREAK], START)


def test_joined_objects_that_are_cut_off(tmp_path):
    exchanges, (message,) = exchanges_in(saved(tmp_path, b"".join(deliveries())[:-50]))
    assert (len(exchanges), "cut off" in message) == (2, True)


def test_a_record_behind_a_loggers_prefix_is_named(tmp_path):
    path = saved(tmp_path, b"\n".join([*deliveries()[:2], deliveries("INFO ")[2]]))
    assert "an entry can't be read" in refusal(path)


def test_an_export_dates_its_records(tmp_path):
    records = [lines([{"request": request, "response": response}]) for request, response in edited()]
    exchanges, _ = exchanges_in(saved(tmp_path, b"".join(b"2027-01-01T09:00:00.000Z " + each for each in records)))
    assert [each.started for each in exchanges] == [START] * 3
