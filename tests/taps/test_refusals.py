"""A gateway that refuses the beta in its own way, met by each kind of client."""

import asyncio
import gzip
import time

import anthropic
import httpx
import httpx2
import pytest

from prefixwatch.taps import beta
from prefixwatch.testing import Reply, serve
from prefixwatch.testing.standin import Chunks
from prefixwatch.wire.rejections import BETA
from support.clouds import EVENTS, frame
from support.watch import ENFORCING_MODEL, Chat

URL = "http://gateway.invalid"
REQUEST = Chat(None).request()


class Gateway:
    """`refusal` answers each request that has the beta, and `failure` any other."""

    def __init__(self, api):
        self.api, self.refusal, self.failure, self.sent = api, None, None, []

    def transport(self, library):
        def handle(request):
            self.sent.append(BETA in request.headers.get("anthropic-beta", ""))
            if error := (self.sent[-1] and self.refusal) or self.failure:
                status, body, *headers = error
                return library.Response(status, headers=dict(headers), stream=library.ByteStream(body))
            response = self.api.handle(request.method, str(request.url), request.headers, request.content)
            body = library.ByteStream(b"".join(response.chunks))
            return library.Response(response.status, headers=response.headers, stream=body)

        return library.MockTransport(handle)

    def sdk(self, api_key="x"):
        http = httpx2.Client(transport=self.transport(httpx2))
        return anthropic.Anthropic(api_key=api_key, base_url=URL, max_retries=0, http_client=http)


def through_sdk(gateway, **options):
    try:
        return gateway.sdk(**options).messages.with_raw_response.create(**REQUEST).status_code
    except anthropic.APIStatusError as error:
        return error.status_code


def through_async_sdk_stream(gateway):
    async def ask():
        http = httpx2.AsyncClient(transport=gateway.transport(httpx2))
        client = anthropic.AsyncAnthropic(api_key="x", base_url=URL, max_retries=0, http_client=http)
        try:
            assert [event async for event in await client.messages.create(**REQUEST, stream=True)]
        except anthropic.APIStatusError as error:
            return error.status_code
        return 200

    return asyncio.run(ask())


def through_httpx(gateway):
    return httpx.Client(transport=gateway.transport(httpx)).post(f"{URL}/v1/messages", json=REQUEST).status_code


def through_async_httpx2(gateway):
    client = httpx2.AsyncClient(transport=gateway.transport(httpx2))
    return asyncio.run(client.post(f"{URL}/v1/messages", json=REQUEST)).status_code


each_client = pytest.mark.parametrize(
    "ask", [through_sdk, through_async_sdk_stream, through_httpx, through_async_httpx2]
)


@pytest.fixture
def gateway(api, watch):
    return Gateway(api)


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock on."""

    def wait(seconds):
        before = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: before() + seconds)

    return wait


@each_client
@pytest.mark.parametrize(
    "refusal",
    [
        (400, b""),
        (400, b'{"message": "invalid beta flag for claude-3-7-sonnet-20250219"}'),
        (400, gzip.compress(f"{BETA} is not allowed".encode()), ("content-encoding", "gzip")),
    ],
)
def test_a_refusal_in_any_words_is_resent_once_and_counted_once(gateway, watch, ask, refusal):
    gateway.refusal = refusal
    assert [ask(gateway), ask(gateway)] == [200, 200]
    assert gateway.sent == [True, False, False]
    assert watch.verdicts == ["no_thinking"] * 2


@each_client
def test_no_other_status_is_resent_or_changes_what_is_sent(gateway, ask):
    for status in (401, 403, 404, 408, 409, 413, 422, 429, 500, 502, 503, 529):
        gateway.failure, gateway.sent = (status, b"invalid beta flag"), []
        assert (ask(gateway), gateway.sent) == (status, [True])


@each_client
@pytest.mark.parametrize("second", [400, 500])
def test_a_resend_that_fails_gives_the_first_error_and_changes_nothing(gateway, watch, ask, second):
    gateway.refusal, gateway.failure = (400, b"First."), (second, b"Second.")
    assert [ask(gateway), ask(gateway)] == [400, 400]
    assert (gateway.sent, watch.verdicts) == ([True, False] * 2, ["error"] * 2)


def test_the_first_error_is_whole_when_the_resend_gets_no_answer(watch):
    def handle(request):
        if "anthropic-beta" not in request.headers:
            raise httpx2.ConnectError("refused")
        return httpx2.Response(400, headers={"content-encoding": "gzip"}, stream=Chunks([packed[:5], packed[5:]]))

    packed = gzip.compress(b"First.")
    response = httpx2.Client(transport=httpx2.MockTransport(handle)).post(f"{URL}/v1/messages", json=REQUEST)
    assert (response.status_code, response.text) == (400, "First.")
    assert response.elapsed.total_seconds() > 0


def test_the_resend_needs_no_second_connection(api, watch):
    api.refuse_beta = True
    with serve(api.handle) as url, httpx2.Client(limits=httpx2.Limits(max_connections=1), verify=False) as client:
        assert client.post(f"{url}/v1/messages", json=REQUEST).status_code == 200


def test_a_slow_400_may_be_billed(gateway, wait):
    def slowly(request):
        wait(beta.QUICK_SECONDS)
        return Reply(status=400)

    gateway.api.default_reply = slowly
    assert (through_sdk(gateway), gateway.sent) == (400, [True])


def test_a_prefix_rejection_is_not_resent(gateway, watch):
    chat = Chat(gateway.sdk(), ENFORCING_MODEL).turns(1)
    watch.start()
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        chat.turn(system="Be kind.")
    assert gateway.sent == [True, True]


def test_a_damaged_block_is_not_resent(gateway):
    gateway.failure = 400, b"messages.1.content.0: Invalid `signature` in `thinking` block"
    assert (through_sdk(gateway), gateway.sent) == (400, [True])


def test_nothing_is_resent_once_the_beta_has_worked(gateway):
    through_sdk(gateway)
    gateway.refusal = 400, b"invalid beta flag"
    assert [through_sdk(gateway) for _ in range(5)] == [400] * 5
    assert gateway.sent == [True] * 6


def test_the_applications_hook_never_sees_a_refusal(gateway):
    gateway.refusal = 400, b""
    http = httpx2.Client(
        transport=gateway.transport(httpx2), event_hooks={"response": [httpx2.Response.raise_for_status]}
    )
    assert anthropic.Anthropic(api_key="x", base_url=URL, http_client=http).messages.create(**REQUEST).content
    assert gateway.sent == [True, False]


def test_a_refusal_lasts_and_holds_for_its_route_model_and_credential_alone(gateway, wait):
    gateway.refusal = 400, b"Not available under your agreement."
    through_sdk(gateway)
    gateway.refusal, gateway.sent = None, []
    wait(10**6)
    through_sdk(gateway)
    through_sdk(gateway, api_key="another")
    Chat(gateway.sdk(), ENFORCING_MODEL).turn()
    Chat(gateway.sdk().with_options(base_url=f"{URL}/other")).turn()
    assert gateway.sent == [False, True, True, True]


def test_no_part_of_a_bedrock_stream_is_held_back(watch):
    chunks = iter([frame("chunk", {"bytes": ""})] * 2)
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, headers=EVENTS, stream=Chunks(chunks)))
    client = anthropic.AnthropicBedrock(
        api_key="x", aws_region="us-east-1", base_url=URL, http_client=httpx2.Client(transport=transport)
    )
    with client.messages.with_streaming_response.create(**REQUEST, stream=True):
        assert chunks.__length_hint__() == 2
