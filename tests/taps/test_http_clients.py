"""Hand-written clients on httpx and httpx2, over real connections."""

import asyncio
import gc
import json

import anthropic
import httpx
import httpx2
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

import prefixwatch
from prefixwatch.model.exchange import MAX_BODY_BYTES
from prefixwatch.testing import Reply, serve
from prefixwatch.testing.standin import Chunks, Response
from prefixwatch.wire.rejections import BETA
from support.clouds import ACCESS_KEY, JSON, REGION, SECRET_KEY, Cloud
from support.programs import free_port
from support.proxy import proxy_to
from support.watch import MODEL, Chat, Watch, first_edits, report_of

REQUEST = Chat(None).request()
each_library = pytest.mark.parametrize("library", [httpx, httpx2])


class Upstream(Cloud):
    def __init__(self, api):
        super().__init__(api)
        self.received = []

    def handle(self, method, url, headers, body):
        self.received.append((headers, body))
        if "/moved/" in url:
            return Response(307, {"location": "/v1/messages"}, [])
        if "/other/" in url or "nova" in url:
            return Response(200, JSON, [b"{}"])
        return super().handle(method, url, headers, body)


@pytest.fixture
def upstream(api):
    upstream = Upstream(api)
    with serve(upstream.handle) as upstream.url:
        yield upstream


def client_of(library, upstream, **options):
    return library.Client(base_url=upstream.url, verify=False, **options)  # Loading certificates is slow.


def content_of(response):
    if "event-stream" not in response.headers["content-type"]:
        return response.json()["content"]
    events = [json.loads(line[5:]) for line in response.text.splitlines() if line.startswith("data:")]
    signature, text = ("".join(e.get("delta", {}).get(name, "") for e in events) for name in ("signature", "text"))
    return [{"type": "thinking", "thinking": "", "signature": signature}, {"type": "text", "text": text}]


@each_library
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("stream", [False, True])
def test_a_break_is_diagnosed(watch, upstream, library, is_async, stream):
    async def post_async(body):
        async with library.AsyncClient(base_url=upstream.url, verify=False) as client:
            return await client.post("/v1/messages", json=body)

    chat = Chat(None)
    for system in ("Be brief.", "Be brief.", "Be kind."):
        body = chat.request(system=system, stream=stream)
        with client_of(library, upstream) as client:
            response = asyncio.run(post_async(body)) if is_async else client.post("/v1/messages", json=body)
        assert response.elapsed.total_seconds() > 0
        chat.messages += [{"role": "assistant", "content": content_of(response)}, {"role": "user", "content": "More."}]
    assert watch.verdicts == ["no_thinking", "clean", "mismatch"]
    assert first_edits(watch.report().breaks) == [("system_rerendered", "system.0")]


@each_library
def test_only_the_beta_differs_and_the_caller_never_sees_it(watch, upstream, library):
    seen = []
    hooks = {"response": [lambda response: seen.append((response.status_code, response.request))]}
    with client_of(library, upstream, event_hooks=hooks, headers={"Anthropic-Beta": "theirs"}) as client:
        request = client.build_request("POST", "/v1/messages", json=REQUEST)
        upstream.api.refuse_beta = True
        client.send(request)
        prefixwatch.uninstrument()
        client.send(request)
    (headers, body), resent, unobserved = upstream.received
    assert headers["anthropic-beta"] == f"theirs,{BETA}"
    assert (headers | {"anthropic-beta": "theirs"}, body) == resent == unobserved
    assert seen == [(200, request)] * 2


@each_library
def test_uninstrument_restores_the_library(tmp_path, library):
    methods = dict(vars(library.Client)), dict(vars(library.AsyncClient))
    Watch(tmp_path / "store.db").start().start()
    assert dict(vars(library.Client)) != methods[0]
    prefixwatch.uninstrument()
    assert (dict(vars(library.Client)), dict(vars(library.AsyncClient))) == methods


def test_other_traffic_is_left_alone(watch, upstream):
    with client_of(httpx, upstream) as client:
        client.get("/other/v1/messages")
        client.post("/other/v1/chat/completions", json=REQUEST)
        client.post("/other/v1/messages", json={"to": "+15550100", "text": "An SMS."})
        client.post("/other/model/resnet/invoke", json={"messages": []})
        client.post("/model/amazon.nova-pro-v1:0/converse", json={"messages": []})
    assert not any("anthropic-beta" in headers for headers, _ in upstream.received)
    assert watch.spans == []


@pytest.mark.parametrize("path", ["/v1/messages", f"/model/us.anthropic.{MODEL}-v1%3A0/invoke"])
def test_a_sigv4_request_is_observed_and_not_altered(watch, upstream, path):
    body = json.dumps(REQUEST).encode()
    signed = AWSRequest("POST", upstream.url + path, {"anthropic-beta": "theirs"}, body)
    SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), "bedrock", REGION).add_auth(signed)
    with client_of(httpx, upstream) as client:
        assert client.post(path, content=body, headers=dict(signed.headers)).status_code == 200
    assert [(headers["anthropic-beta"], sent) for headers, sent in upstream.received] == [("theirs", body)]
    assert (watch.verdicts, upstream.signed) == (["no_thinking"], 1)


@pytest.mark.parametrize(
    "signed",
    [
        {"headers": {"Signature-Input": "s=()"}},
        {"headers": {"Authorization": "HMAC-SHA256 x"}},
        {"params": {"X-Amz-Signature": "x"}},
    ],
)
def test_other_signatures_keep_the_beta_off_too(watch, upstream, signed):
    with client_of(httpx, upstream) as client:
        client.post("/v1/messages", json=REQUEST, **signed)
    assert "anthropic-beta" not in upstream.received[0][0]
    assert watch.verdicts == ["no_thinking"]


def test_a_body_that_can_be_read_only_once_is_left_to_the_transport(watch, upstream):
    body = json.dumps(REQUEST).encode()
    with client_of(httpx, upstream, headers={"anthropic-version": "2023-06-01"}) as client:
        assert client.post("/v1/messages", content=iter([body])).status_code == 200
    assert [(headers.get("anthropic-beta"), sent) for headers, sent in upstream.received] == [(None, body)]
    assert watch.metric("requests_total") == 1


@each_library
def test_a_redirected_request_counts_once(watch, upstream, library):
    with client_of(library, upstream, follow_redirects=True) as client:
        assert "input_transformations" in client.post("/moved/v1/messages", json=REQUEST).json()
    assert watch.verdicts == ["no_thinking"]


def test_a_connection_error_is_counted_and_not_resent(watch):
    with pytest.raises(httpx.ConnectError):
        httpx.post(f"http://127.0.0.1:{free_port()}/v1/messages", json=REQUEST, verify=False)
    assert watch.metric("requests_total", verdict="error", model=MODEL) == 1


def test_no_chunk_is_read_before_the_application_asks_and_a_forgotten_stream_counts(api, watch):
    chunks = iter(api.handle("POST", "/v1/messages", {}, json.dumps(REQUEST | {"stream": True}).encode()).chunks)
    headers = {"content-type": "text/event-stream"}
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, headers=headers, stream=Chunks(chunks)))
    client = httpx2.Client(transport=transport)
    response = client.send(client.build_request("POST", "http://api.invalid/v1/messages", json=REQUEST), stream=True)
    before = chunks.__length_hint__()
    raw = response.iter_raw()
    assert b"message_start" in next(raw)
    assert chunks.__length_hint__() == before - 1
    del response, raw
    gc.collect()
    assert watch.verdicts == ["no_thinking"]


def test_an_oversized_request_still_gives_the_apis_verdict(watch):
    thinking = {"role": "assistant", "content": [{"type": "thinking", "thinking": "", "signature": "s"}]}
    body = json.dumps(REQUEST | {"messages": [thinking]}).encode() + b" " * MAX_BODY_BYTES
    answer = {"model": MODEL, "content": [], "input_transformations": []}
    client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200, json=answer)))
    client.post("https://api.anthropic.com/v1/messages", content=body)
    assert watch.verdicts == ["clean"]


def test_a_request_that_also_passes_our_proxy_counts_once(watch, upstream, api, tmp_path):
    with proxy_to(upstream.url, tmp_path / "proxy.db") as proxy:
        httpx.post(f"{proxy.url}/v1/messages", json=REQUEST, verify=False).raise_for_status()
        Chat(anthropic.Anthropic(api_key="x", base_url=proxy.url)).turn()
    assert (watch.metric("requests_total"), report_of(tmp_path / "proxy.db").totals.requests) == (0, 2)
    assert [headers["anthropic-beta"] for headers, _ in upstream.received] == [BETA] * 2
    assert not any("prefixwatch" in str(headers) for headers, _ in upstream.received)


def test_an_sdk_that_its_own_tap_does_not_fit_is_observed_here(api, monkeypatch, tmp_path):
    monkeypatch.delattr("anthropic._base_client.AsyncAPIClient._prepare_request")
    watch = Watch(tmp_path / "store.db").start()
    Chat(api.client()).break_once()
    assert watch.verdicts == ["no_thinking", "clean", "mismatch"]


def test_converse_through_a_profile_counts_only_for_claude(watch, upstream):
    profile = "/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A123456789012%3Aapplication-inference-profile%2F{}/converse"
    upstream.api.script(Reply("Unsigned.", thinking=None), Reply("Signed."))
    with client_of(httpx, upstream) as client:
        for name in ("a1", "b2"):
            client.post(profile.format(name), json={"messages": [{"role": "user", "content": [{"text": "Hi."}]}]})
    assert [span.attributes["gen_ai.request.model"][-2:] for span in watch.spans] == ["b2"]
