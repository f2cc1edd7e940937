"""A body is kept, digested while the model works, or at worst streamed through."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import anthropic
import httpx2
import pytest

from prefixwatch.model.exchange import MAX_BODY_BYTES
from prefixwatch.store.occurrences import occurrences_in
from prefixwatch.store.queries import Filter, Queries
from prefixwatch.taps.proxy import bodies, room
from prefixwatch.testing import serve
from prefixwatch.testing.standin import Response
from support.programs import eventually
from support.proxy import ProxyInThread
from support.watch import ENFORCING_MODEL, Chat, first_edits

LARGE = "x" * 2**21


@pytest.fixture
def small_proxy(tmp_path):
    return lambda upstream: ProxyInThread(upstream, tmp_path / "store.db", queue_megabytes=1)


def pieces(body, size=1000):
    return (body[start : start + size] for start in range(0, len(body), size))


@contextmanager
def room_taken(proxy, sent=b""):
    """By a client that begins a large upload and never ends it."""
    with socket.create_connection(("127.0.0.1", proxy.port)) as stalled:
        stalled.sendall(b"POST /v1/messages HTTP/1.1\r\nHost: a\r\nContent-Length: 9999999\r\n")
        stalled.sendall(b"Expect: 100-continue\r\n\r\n")
        assert b"100 Continue" in stalled.recv(100)
        stalled.sendall(sent)
        yield


def test_broken_conversations_are_found_while_large_requests_wait_on_the_model(api, tmp_path):
    def traffic(url):
        waiting.clear()
        may_answer.clear()
        client = anthropic.Anthropic(api_key="dummy", base_url=url, max_retries=0)
        with ThreadPoolExecutor(45) as pool:
            try:
                slow = [pool.submit(Chat(client, system=f"Slow {n}." + "x" * 10**6).turn) for n in range(45)]
                eventually(lambda: len(waiting) == 45)
                chats = [Chat(client, system=f"Agent {n}." + "x" * 300_000) for n in range(10)]
                replies = [chat.turns(2).turn(system=chat.options["system"] + "!") for chat in chats]
            finally:
                may_answer.set()
        return [reply.stop_reason for reply in replies + [each.result() for each in slow]]

    def model(method, url, headers, body):
        if b"Slow " in body:
            waiting.append(url)
            may_answer.wait()
        return api.handle(method, url, headers, body)

    waiting, may_answer = [], threading.Event()
    with serve(model) as upstream, ProxyInThread(upstream, tmp_path / "store.db") as proxy:
        assert traffic(proxy.url) == traffic(upstream) == ["end_turn"] * 55
        assert proxy.metric("analysis_skipped_total") == 0
    report = proxy.report()
    assert (report.totals.requests, report.totals.broken_conversations) == (75, 10)
    assert first_edits(report.breaks) == [("system_rerendered", "system.0")] * 10


def test_the_diagnosis_is_the_same_whether_a_body_is_kept_or_digested(api, tmp_path):
    def diagnosis(megabytes):
        store = tmp_path / f"{megabytes}.db"
        with ProxyInThread(upstream, store, queue_megabytes=megabytes, capture_content=True) as proxy:
            Chat(proxy.client()).turn()
            Chat(proxy.client(), system=f"{LARGE}\nIt is 09:00.").turns(2).turn(system=f"{LARGE}\nIt is 09:01.")
            corrupted = Chat(proxy.client(), system=LARGE).turns(1)
            corrupted.messages[1]["content"][0]["signature"] = "cut"
            with pytest.raises(anthropic.BadRequestError):
                corrupted.turn()
            eventually(lambda: proxy.metric("requests_total") == 6)
        assert b"It is 09:01." in b"".join(file.read_bytes() for file in tmp_path.glob(f"{store.name}*"))
        queries, report = Queries.open(str(store)), proxy.report()
        found = [occurrences_in(queries, Filter(), 1, finding.id)[0].first_edit for finding in report.findings]
        return report.totals.clean, report.totals.mismatch, sorted((each.cause, each.detail) for each in found)

    with serve(api.handle) as upstream:
        kept, digested = diagnosis(48), diagnosis(1)
    assert digested == kept
    clean, mismatch, [(_, signature), (_, system)] = digested
    assert (clean, mismatch, "was cut" in signature, "line 2" in system) == (1, 1, True, True)


def test_with_no_room_a_body_is_streamed_through_and_the_verdict_counts(api, small_proxy, monkeypatch):
    monkeypatch.setattr(room, "PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(bodies, "RESERVED_SECONDS", 600)
    with serve(api.handle) as upstream, small_proxy(upstream) as proxy:
        with room_taken(proxy):
            Chat(proxy.client()).turn()
            Chat(proxy.client(), system=LARGE).turns(2).turn(system=LARGE + "!")
        eventually(lambda: proxy.metric("requests_total") == 4)
        verdicts = [proxy.metric("requests_total", verdict=each) for each in ("no_thinking", "clean", "mismatch")]
        assert verdicts == [2, 1, 1]
        Chat(proxy.client(), system=LARGE).turn()
        eventually(lambda: proxy.metric("requests_total") == 5)
        assert proxy.metric("analysis_skipped_total", reason="memory_pressure") == 3


@pytest.mark.parametrize(("sent", "system"), [(LARGE, "x" * 30_000), ("{", LARGE)], ids=["much sent", "little sent"])
def test_a_stalled_upload_leaves_room_for_other_clients(api, small_proxy, monkeypatch, sent, system):
    monkeypatch.setattr(bodies, "RESERVED_SECONDS", 0.1)
    with serve(api.handle) as upstream, small_proxy(upstream) as proxy, room_taken(proxy, sent.encode()):
        Chat(proxy.client(), system=system).turns(2)
        eventually(lambda: proxy.metric("requests_total") == 2)
        assert proxy.metric("analysis_skipped_total") == 0


@pytest.mark.parametrize("is_chunked", [False, True])
def test_bytes_arrive_whole_and_room_comes_back(small_proxy, is_chunked):
    received = []

    def keep(method, url, headers, body):
        received.append(body)
        return Response(200, {}, [b'{"content": []}'])

    sent = [json.dumps({"messages": [], "system": list(range(size))}).encode() for size in (400_000, *[60_000] * 4)]
    with serve(keep) as upstream, small_proxy(upstream) as proxy:
        for number, body in enumerate(sent, 1):
            httpx2.post(f"{proxy.url}/v1/messages", content=pieces(body, 50_000) if is_chunked else body)
            eventually(lambda number=number: proxy.metric("requests_total") == number)
        assert proxy.metric("analysis_skipped_total") == 0
    assert received == sent


def test_a_request_too_large_to_analyse_is_forwarded_and_counted(small_proxy):
    body = b"x" * (MAX_BODY_BYTES + 1)

    def compare(method, url, headers, received):
        return Response(200, {}, [json.dumps({"content": [], "same": received == body}).encode()])

    with serve(compare) as upstream, small_proxy(upstream) as proxy:
        assert httpx2.post(f"{proxy.url}/v1/messages", content=body, timeout=60).json()["same"]
        eventually(lambda: proxy.metric("analysis_skipped_total", reason="too_large"))
    assert proxy.report().totals.no_thinking == 1


def test_a_request_that_is_not_kept_gets_the_beta_only_where_it_has_worked(api, small_proxy):
    had_beta = []

    def gateway(method, url, headers, body):
        had_beta.append("anthropic-beta" in headers)
        is_refused = had_beta[-1] and ENFORCING_MODEL.encode() in body
        return Response(400, {}, [b"No."]) if is_refused else api.handle(method, url, headers, body)

    with serve(gateway) as upstream, small_proxy(upstream) as proxy:
        Chat(proxy.client(), system=LARGE).turn()
        Chat(proxy.client()).turn()
        Chat(proxy.client(api_key="another organisation's"), system=LARGE).turn()
        assert had_beta == [False, True, False]
        Chat(proxy.client(), ENFORCING_MODEL).turn()
        Chat(proxy.client(), ENFORCING_MODEL, system=LARGE).turn()
        assert had_beta[3:] == [True, False, False]
    assert (proxy.report().totals.requests, proxy.report().totals.error) == (5, 0)
