"""A conversation's page says what happened to each request, and its search takes the ids that logs carry."""

import gzip
import json
import re
import sqlite3
from base64 import b64encode
from pathlib import Path

import pytest
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased
from typer.testing import CliRunner

import prefixwatch
from prefixwatch.cli.main import app
from prefixwatch.store import conversations
from prefixwatch.store.database import Database
from prefixwatch.store.location import Location
from prefixwatch.store.request_detail import RequestDetail
from support.captures import edited, lines, saved
from support.history import History
from support.pages import text_in
from support.watch import DROP_BLOCK, ENFORCING_MODEL, MODEL, Chat, Watch, report_of

RELEASED = Path(__file__).parents[1] / "store" / "released"
TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


def results(page):
    """The last cell of each row, with the findings that it links to."""
    body = page.markup.partition("pw-timeline")[2].partition("<tbody>")[2].partition("</tbody>")[0]
    cells = [row.rpartition("<td>")[2] for row in body.split("</tr>")[:-1]]
    return [(text_in(cell.replace("<div", ", <div")), *re.findall(r"finding\?id=(\w+)", cell)) for cell in cells]


@pytest.fixture
def timeline(visit, history):
    def timeline(**parameters):
        history.save()
        return visit(history.store, "conversation", **{"id": "c"} | parameters)

    return timeline


def only_finding(history):
    (finding,) = report_of(history.store).findings
    return finding.id


def test_each_request_shows_what_became_of_its_stale_thinking(history, timeline):
    chat = history.chat(conversation="c").turns(2).turns(2, system="Be kind.")
    chat.turns(2, model=ENFORCING_MODEL).turns(thinking=DROP_BLOCK)
    page, finding = timeline(at="6"), only_finding(history)
    assert results(page) == [
        ("no thinking",),
        ("clean",),
        ("break · 2 blocks stale, allowed", finding),
        ("2 blocks stale, allowed", finding),
        ("400: stale thinking", finding),
        ("400: stale thinking, retry of #5", finding),
        ("2 blocks dropped, retry of #6", finding),
    ]
    assert "1 break 2 got a 400 1 lost thinking" in page.text
    assert "This began at request 3, turn 3." in page.text
    assert "let it through" not in page.text


def test_only_the_retry_that_set_drop_block_is_said_to_have(history, timeline):
    history.chat(conversation="c", model=ENFORCING_MODEL).turns(2).turns(2, system="Be kind.").turns(
        thinking=DROP_BLOCK
    )
    assert "drop_block" not in timeline(at="4").text
    assert "retry of #4, retried with drop_block" in timeline(at="5").text


@pytest.mark.parametrize("has_old_rows", [False, True])
def test_requests_that_keep_losing_thinking_to_routing_are_never_clean(history, timeline, monkeypatch, has_old_rows):
    pack = RequestDetail.pack

    def as_released(detail, patterns):
        detail.shape.routed_blocks = detail.shape.replayed = 0
        return pack(detail, patterns)

    if has_old_rows:
        monkeypatch.setattr(RequestDetail, "pack", as_released)
    history.chat(conversation="c").turns(2).turns(3, model="claude-sonnet-5")
    page = timeline()
    assert results(page)[2:] == [("2 blocks lost to routing", only_finding(history))] * 3
    assert "3 lost thinking" in page.text


def test_a_routing_loss_that_the_api_didnt_report_is_called_predicted(history, timeline):
    history.chat(conversation="c", beta=False).turns(2).turns(2, model="claude-sonnet-5")
    assert results(timeline())[2:] == [("2 blocks lost to routing, predicted", only_finding(history))] * 2


@pytest.mark.parametrize("revision", ["0001", "0002"])
def test_the_rows_of_released_versions_show_their_breaks(visit, tmp_path, revision):
    store = tmp_path / "store.db"
    store.write_bytes(gzip.decompress((RELEASED / revision / "store.db.gz").read_bytes()))
    Database.at(Location(str(store))).open_for_writing().close()
    breaks = report_of(store).breaks
    assert breaks
    for found in breaks:
        rows = results(visit(store, "conversation", id=found.id))
        words = "400: stale thinking" if found.outcome == "rejected" else found.outcome
        assert any(row[0].startswith("break") and words in row[0] and found.finding in row for row in rows), rows
        assert not any("branch" in row[0] for row in rows)


def test_thinking_that_stays_stripped_shows_on_every_request(history, timeline):
    chat = history.chat(conversation="c").turns()
    del chat.messages[1]["content"][0]
    chat.turns(3)
    assert results(timeline())[1:] == [("1 block stripped", only_finding(history))] * 3


def test_a_conversation_stuck_on_corrupted_thinking_says_so(history, timeline):
    chat = history.chat(conversation="c").turns()
    chat.messages[1]["content"][0]["signature"] = ""
    chat.turns(2)
    history.chat("other", conversation="c").turns()
    assert "corrupted 2 got a 400" in timeline().text
    page, finding = timeline(id=chat.request_ids[2]), only_finding(history)
    assert results(page)[1:] == [
        ("400: corrupted thinking", finding),
        ("400: corrupted thinking, retry of #2", finding),
    ]
    assert "corrupted 2 got a 400" in page.text
    assert not re.search("no break|0 breaks", page.text)


def test_unrelated_calls_under_one_name_are_neither_retries_nor_branches(history, timeline):
    for number, topic in enumerate(("Hello.", "Hello.", "Bye.", "Again.")):
        chat = history.chat(conversation="c", minutes_ago=10 - number)
        chat.messages[0]["content"] = topic
        chat.fail(529) if topic == "Bye." else chat.turns(2)
    assert [words for (words,) in results(timeline())] == [
        *["no thinking", "clean"] * 2,
        "status 529",
        *["no thinking", "clean"],
    ]


def test_a_break_in_a_later_part_is_counted_and_opened(history, timeline, monkeypatch):
    monkeypatch.setattr(conversations, "MAX_REQUESTS", 20)
    history.chat(conversation="c").turns(22).turns(2, system="Be kind.")
    assert "Request 23, turn 23" in timeline().text
    first_part = timeline(at="1").text
    assert "24 requests · showing 1 to 20 · 1 break" in first_part
    assert "Breaks at turn 23" in first_part


def test_stale_thinking_whose_break_has_aged_out_isnt_called_unbroken(history, timeline):
    history.chat(conversation="c").turns(2).turns(2, system="Be kind.")
    history.save()
    with sqlite3.connect(history.store) as connection:
        connection.executescript("DELETE FROM breaks; DELETE FROM requests WHERE id < 4")
    text = timeline().text
    assert "4 turns · stale thinking" in text
    assert "The request at which this began isn't in the store." in text


def test_postgresql_searches_and_filters_the_same(run, postgres, monkeypatch):
    monkeypatch.setattr(conversations, "MAX_REQUESTS", 2)
    history = History(postgres)
    chat = history.chat(conversation="Mine", account="mine", minutes_ago=9).turns(2).turns(system="Be kind.")
    history.chat(account="theirs").turns().turns(system="Be kind.")
    history.save()
    assert "showing 1 to 2 · 1 break" in run(postgres, "conversation", id=chat.request_ids[0].upper())
    assert "Request 3, turn 3" in run(postgres, "conversation", id="mine")
    assert report_of(postgres, account=("mine",)).findings[0].example.conversation_name == "Mine"


def test_search_forgives_quotes_and_letter_case(history, timeline):
    chat = history.chat(conversation="Ticket-7").turns(3)
    request = chat.request_ids[1]
    for text in (f'"{request}",', f"\u201c{request}\u201d", request.upper(), f" `{request.title()}` "):
        assert "Request 2, turn 2" in timeline(id=text).text, text
    assert "3 requests" in timeline(id="'ticket-7'").text
    assert "Nothing stored" in timeline(id='""').text


def test_an_unsampled_trace_is_found_and_so_is_the_trace_of_its_break(api, run, tmp_path):
    watch = Watch(tmp_path / "store.db", TraceIdRatioBased(0)).start()
    tracer, chat = watch.provider.get_tracer("app"), Chat(api.client()).turns(1)
    with tracer.start_as_current_span("healthy") as healthy:
        chat.turn()
    with tracer.start_as_current_span("broken") as broken:
        chat.turn(system="Be kind.")
    assert prefixwatch.flush()
    (own,) = watch.spans
    for span, number in ((healthy, 2), (broken, 3), (own, 3)):
        trace = f"{span.get_span_context().trace_id:032x}"
        assert f"Request {number}, turn {number}" in run(watch.store, "conversation", id=trace)


def as_spans(write_id):
    def span(number, request, response):
        values = {"openinference.span.kind": "LLM", "llm.model_name": MODEL}
        values |= {"input.value": json.dumps(request), "output.value": json.dumps(response)}
        ids = {"traceId": write_id(TRACE), "spanId": write_id(SPAN)} if number == 2 else {}
        attributes = [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]
        return ids | {"startTimeUnixNano": str((1_790_000_000 + number) * 10**9), "attributes": attributes}

    spans = [span(number, *each) for number, each in enumerate(edited(), 1)]
    return [{"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}]


def as_litellm_logs():
    return [
        {"call_type": "anthropic_messages", "startTime": 1_790_000_000 + number, "model": MODEL}
        | {"messages": request["messages"], "model_parameters": request, "response": response}
        | ({"trace_id": TRACE, "litellm_call_id": SPAN} if number == 2 else {})
        for number, (request, response) in enumerate(edited(), 1)
    ]


@pytest.mark.parametrize(
    "records",
    [as_spans(str.upper), as_spans(lambda id: b64encode(bytes.fromhex(id)).decode()), as_litellm_logs()],
    ids=["hex", "base64", "litellm"],
)
def test_the_ids_of_imported_spans_and_logs_are_found(run, tmp_path, records):
    store, capture = tmp_path / "store.db", saved(tmp_path, lines(records))
    assert CliRunner().invoke(app, ["import", "--store", str(store), str(capture)]).exit_code == 0
    for id in (TRACE, SPAN.upper()):
        assert "Request 2, turn 2" in run(store, "conversation", id=id)
