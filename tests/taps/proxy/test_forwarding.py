"""The proxy, between raw sockets where bytes matter and between the SDK and the stand-in elsewhere."""

import asyncio
import gzip
import json
import socket
from contextlib import contextmanager

import aiohttp
import anthropic
import httpx2
import pytest
from aiohttp import web

from prefixwatch.runtime.observer import Observer
from prefixwatch.settings import Settings
from prefixwatch.taps.proxy.server import serving
from prefixwatch.taps.proxy.upstream import Upstream
from prefixwatch.testing import serve
from prefixwatch.testing.standin import Response
from prefixwatch.wire.rejections import BETA
from support.programs import eventually, free_port, get, scraped
from support.proxy import ProxyInThread, proxy_to
from support.watch import ENFORCING_MODEL, Chat, first_edits, report_of

BODY = b'{ "model":"claude-fable-5-1",\n "messages": [] }'
STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


def request(headers=b"", body=BODY, path=b"/v1/messages?beta=true"):
    return b"POST %s HTTP/1.1\r\nHost: proxy\r\n%sContent-Length: %d\r\n\r\n%s" % (path, headers, len(body), body)


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def read_until(connection, ending):
    data = b""
    while ending not in data:
        received = connection.recv(65536)
        assert received, data
        data += received
    return data


@pytest.fixture
def wires(tmp_path, request):
    """Sends a request to the proxy, and yields both ends: the client's socket and the upstream's."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(20)
        start = getattr(request, "param", ProxyInThread)
        with start(f"http://127.0.0.1:{listener.getsockname()[1]}/base", tmp_path / "store.db") as proxy:

            @contextmanager
            def connect(data):
                with socket.create_connection(("127.0.0.1", proxy.port), 20) as client:
                    client.sendall(data)
                    with listener.accept()[0] as upstream:
                        upstream.settimeout(20)
                        yield client, upstream

            connect.proxy = proxy
            yield connect


@pytest.fixture
def proxied(api, tmp_path):
    with serve(api.handle) as upstream, proxy_to(upstream, tmp_path / "store.db", "--release=9") as proxy:
        proxy.client = anthropic.Anthropic(api_key="MARKER", base_url=proxy.url, max_retries=0)
        yield proxy


def header_lines(message):
    return [line for line in message.partition(b"\r\n\r\n")[0].split(b"\r\n") if not line.lower().startswith(b"host:")]


def test_bytes_pass_as_they_came(wires):
    sent = b"X-Api-Key: k\r\nX-Twice: 1\r\nX-Twice: 2\r\nanthropic-beta: theirs\r\n"
    sent += b"X-Prefixwatch-Account: eu\r\nConnection: X-Hop\r\nX-Hop: 1\r\n"
    packed = gzip.compress(b"short and stout")
    answer = (
        b"HTTP/1.1 429 Not Now\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\n"
        b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(packed)
    )
    with wires(request(sent, path=b"/v1/messages?a=%2F+b")) as (client, upstream):
        received = read_until(upstream, BODY)
        upstream.sendall(answer + packed)
        assert read_until(client, packed) == answer[:-2] + b"x-prefixwatch-observed: 1\r\n\r\n" + packed
    assert header_lines(received) == [
        b"POST /base/v1/messages?a=%2F+b HTTP/1.1",
        b"X-Api-Key: k",
        b"X-Twice: 1",
        b"X-Twice: 2",
        b"anthropic-beta: theirs," + BETA.encode(),
        b"Content-Length: %d" % len(BODY),
    ]
    with wires(request(path=b"//elsewhere.invalid/v1/files")) as (client, upstream):
        assert header_lines(read_until(upstream, BODY)) == [
            b"POST /base//elsewhere.invalid/v1/files HTTP/1.1",
            b"Content-Length: %d" % len(BODY),
        ]
        upstream.sendall(b"HTTP/1.1 307 Moved\r\nLocation: http://elsewhere.invalid/\r\nContent-Length: 0\r\n\r\n")
        assert read_until(client, b"\r\n\r\n").startswith(b"HTTP/1.1 307")
    eventually(lambda: wires.proxy.metric("requests_total", account="eu"))
    assert wires.proxy.metric("requests_total") == 1


def test_headers_and_chunks_arrive_one_by_one_and_a_cut_stays_a_cut(wires):
    with wires(request()) as (client, upstream):
        read_until(upstream, BODY)
        upstream.sendall(STREAM_HEAD)
        read_until(client, b"\r\n\r\n")
        for event in (b"data: one\n\n", b"data: two\n\n"):
            upstream.sendall(chunk(event))
            assert read_until(client, event + b"\r\n") == chunk(event)
        upstream.close()
        assert client.recv(100) == b""


@pytest.mark.parametrize("answered", [b"", STREAM_HEAD + chunk(b"data: one\n\n")])
def test_a_clients_disconnect_cancels_the_upstream_call(wires, answered):
    with wires(request()) as (client, upstream):
        read_until(upstream, BODY)
        upstream.sendall(answered)
        if answered:
            read_until(client, b"one")
        client.close()
        assert upstream.recv(100) == b""
    eventually(lambda: wires.proxy.metric("requests_total") == 1)


def test_a_slow_client_slows_the_upstream(wires):
    with wires(request()) as (_, upstream):
        read_until(upstream, BODY)
        upstream.sendall(STREAM_HEAD)
        upstream.settimeout(1)
        with pytest.raises(TimeoutError):
            upstream.sendall(chunk(b"x" * 2**20) * 64)


@pytest.mark.parametrize("wires", [proxy_to], indirect=True)
def test_sigterm_drains_and_takes_no_more_on_open_connections(wires, tmp_path):
    with socket.create_connection(("127.0.0.1", wires.proxy.port), 20) as idle, wires(request()) as (client, upstream):
        read_until(upstream, BODY)
        upstream.sendall(STREAM_HEAD)
        wires.proxy.terminate()
        eventually(lambda: socket.socket().connect_ex(("127.0.0.1", wires.proxy.port)))
        assert idle.recv(100) == b""
        upstream.sendall(chunk(b"data: late\n\n") + chunk(b""))
        assert b"late" in read_until(client, b"0\r\n\r\n")
        assert client.recv(100) == b""
    assert wires.proxy.wait(20) == 0
    assert report_of(tmp_path / "store.db").totals.requests == 1


def test_an_hour_long_stream_survives(tmp_path):
    """In this process, on an event loop whose clock the test moves on."""

    async def stream(request):
        response = web.StreamResponse()
        await response.prepare(request)
        loop = asyncio.get_running_loop()
        for _ in range(3):
            await response.write(b"data: tick\n\n")
            await asyncio.sleep(0.05)
            loop.time = lambda earlier=loop.time: earlier() + 1800
            await asyncio.sleep(0.05)
        return response

    async def main():
        upstream = await asyncio.get_running_loop().create_server(web.Server(stream), "127.0.0.1", 0)
        port = upstream.sockets[0].getsockname()[1]
        observer = Observer(Settings(store=str(tmp_path / "store.db")))
        async with (
            serving(Upstream(f"http://127.0.0.1:{port}"), observer, ("127.0.0.1", 0)) as proxy,
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session,
            session.post(f"http://127.0.0.1:{proxy.port}/v1/messages", data=BODY) as response,
        ):
            body = await response.read()
        observer.close()
        upstream.close()
        return body

    assert asyncio.run(main()) == b"data: tick\n\n" * 3


def test_the_sdk_through_the_proxy(proxied, tmp_path):
    headers = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01", "x-prefixwatch-conversation": "ticket-81"}
    chat = Chat(proxied.client, ENFORCING_MODEL, extra_headers=headers).turns(1)
    with chat.client.messages.stream(**chat.request()) as stream:
        chat.append(stream.get_final_message())
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        chat.turn(system="Be kind.")
    assert get(f"{proxied.url}/healthz") == "ok\n"
    eventually(lambda: scraped(proxied.port, "prefixwatch_breaks_total", outcome="rejected"))
    (found,) = report_of(tmp_path / "store.db").breaks
    assert first_edits([found]) == [("system_rerendered", "system.0")]
    assert (found.integration, found.account, found.release) == ("Anthropic/Python", "org-local", "9")
    assert (found.trace_id, found.conversation_name) == ("ab" * 16, "ticket-81")


def test_compressed_requests_and_responses_are_analysed(api, tmp_path):
    def packing(method, url, headers, body):
        response = api.handle(method, url, headers, gzip.decompress(body))
        return Response(200, {"content-encoding": "gzip"}, [gzip.compress(b"".join(response.chunks))])

    with serve(packing) as upstream, ProxyInThread(upstream, tmp_path / "store.db") as proxy:
        chat = Chat(None)
        for system in ("One.", "Two."):
            packed = gzip.compress(json.dumps(chat.request(system=system)).encode())
            response = httpx2.post(f"{proxy.url}/v1/messages", content=packed, headers={"content-encoding": "gzip"})
            chat.append(anthropic.types.Message.construct(**response.json()))
    assert first_edits(report_of(tmp_path / "store.db").breaks) == [("system_rerendered", "system.0")]


def test_an_upstream_that_is_down_is_a_502(tmp_path):
    with ProxyInThread(f"http://127.0.0.1:{free_port()}", tmp_path / "store.db") as proxy:
        response = httpx2.post(f"{proxy.url}/v1/messages", content=BODY)
    assert (response.status_code, response.json()["error"]["type"]) == (502, "api_error")
    assert report_of(tmp_path / "store.db").totals.error == 1


def test_a_refused_beta_is_hidden_and_then_left_out(api, tmp_path):
    sent = []

    def gateway(method, url, headers, body):
        sent.append(headers.get("anthropic-beta"))
        return Response(400, {}, [b"No."]) if sent[-1] else api.handle(method, url, headers, body)

    with serve(gateway) as upstream, ProxyInThread(upstream, tmp_path / "store.db") as proxy:
        Chat(proxy.client()).turns(2)
    assert sent == [BETA, None, None]
    assert (proxy.report().totals.requests, proxy.report().totals.error) == (2, 0)


def test_a_resend_that_fails_gives_the_first_error(tmp_path):
    errors = [Response(500, {}, [b"Second."]), Response(400, {}, [b"Fir", b"st."])]
    with serve(lambda *_: errors.pop()) as upstream, ProxyInThread(upstream, tmp_path / "store.db") as proxy:
        response = httpx2.post(f"{proxy.url}/v1/messages", content=BODY)
    assert (response.status_code, response.text, errors) == (400, "First.", [])
    assert proxy.report().totals.requests == 1


@pytest.mark.parametrize(("mode", "callers"), [("auto", "theirs"), ("on", "message-threads-2026-08-12")])
def test_a_gateway_by_default_and_a_thread_always_keep_their_own_betas(api, tmp_path, mode, callers):
    sent = []
    api.on_exchange = lambda url, headers, body, response: sent.append(headers["anthropic-beta"])
    with serve(api.handle) as upstream, ProxyInThread(upstream, tmp_path / "store.db", beta_header=mode) as proxy:
        Chat(proxy.client(default_headers={"anthropic-beta": callers})).turn()
    assert sent == [callers]
