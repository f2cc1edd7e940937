"""A body that there is no memory for is streamed through, and the API's verdict still counts."""

import json

import anthropic
import httpx2
import pytest

from prefixwatch.model.exchange import MAX_BODY_BYTES
from prefixwatch.testing import serve
from prefixwatch.testing.standin import Response
from support.programs import eventually
from support.proxy import ProxyInThread
from support.watch import ENFORCING_MODEL, MODEL, Chat

LARGE = "x" * 2**21


@pytest.fixture
def small_proxy(tmp_path):
    return lambda upstream: ProxyInThread(upstream, tmp_path / "store.db", queue_megabytes=1)


def pieces(body, size=1000):
    return (body[start : start + size] for start in range(0, len(body), size))


def test_rates_are_the_same_whether_or_not_bodies_are_kept(api, tmp_path):
    def rates(megabytes):
        with ProxyInThread(upstream, tmp_path / f"{megabytes}.db", queue_megabytes=megabytes) as proxy:
            Chat(proxy.client()).turn()
            Chat(proxy.client(), system=LARGE).turns(2).turn(system=LARGE + "!")
            with pytest.raises(anthropic.BadRequestError):
                Chat(proxy.client(), ENFORCING_MODEL, system=LARGE).turns(1).turn(system=LARGE + "!")
            eventually(lambda: proxy.metric("requests_total") == 6)
            verdicts = [
                proxy.metric("requests_total", model=model, verdict=verdict)
                for model in (MODEL, ENFORCING_MODEL)
                for verdict in ("clean", "mismatch")
            ]
            return verdicts, proxy.metric("analysis_skipped_total", reason="memory_pressure")

    with serve(api.handle) as upstream:
        assert rates(48) == ([1, 1, 0, 1], 0)
        assert rates(1) == ([1, 1, 0, 1], 5)


@pytest.mark.parametrize("order", [1, -1])
def test_the_model_of_a_streamed_body_is_not_a_tool_calls(small_proxy, order):
    call = {"type": "tool_use", "id": "a", "name": "delegate", "input": {"model": "claude-other"}}
    fields = [("model", MODEL), ("system", LARGE), ("messages", [{"role": "assistant", "content": [call]}])]
    with serve(lambda *_: Response(529, {}, [b"{}"])) as upstream, small_proxy(upstream) as proxy:
        httpx2.post(f"{proxy.url}/v1/messages", content=pieces(json.dumps(dict(fields[::order])).encode()))
        eventually(lambda: proxy.metric("requests_total", model=MODEL) == 1)


@pytest.mark.parametrize("is_chunked", [False, True])
def test_bytes_arrive_whole_and_room_comes_back(small_proxy, is_chunked):
    received = []

    def keep(method, url, headers, body):
        received.append(body)
        return Response(200, {}, [b'{"content": []}'])

    bodies = [json.dumps({"messages": [], "system": list(range(size))}).encode() for size in (400_000, *[60_000] * 4)]
    with serve(keep) as upstream, small_proxy(upstream) as proxy:
        for number, body in enumerate(bodies, 1):
            httpx2.post(f"{proxy.url}/v1/messages", content=pieces(body, 50_000) if is_chunked else body)
            eventually(lambda number=number: proxy.metric("requests_total") == number)
        assert proxy.metric("analysis_skipped_total", reason="memory_pressure") == 1
    assert received == bodies


def test_a_request_too_large_to_analyse_is_forwarded_and_counted(small_proxy):
    body = b"x" * (MAX_BODY_BYTES + 1)

    def compare(method, url, headers, received):
        return Response(200, {}, [json.dumps({"content": [], "same": received == body}).encode()])

    with serve(compare) as upstream, small_proxy(upstream) as proxy:
        assert httpx2.post(f"{proxy.url}/v1/messages", content=body, timeout=60).json()["same"]
        eventually(lambda: proxy.metric("analysis_skipped_total", reason="too_large"))
    assert proxy.report().totals.no_thinking == 1


def test_a_streamed_request_gets_the_beta_only_where_it_has_worked(api, small_proxy):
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
