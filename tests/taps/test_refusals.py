"""A gateway that refuses the beta in its own way, met by each kind of client."""

import asyncio
import gzip
import json
import time

import anthropic
import httpx
import httpx2
import pytest

from prefixwatch.taps import beta
from prefixwatch.testing import Reply
from prefixwatch.testing.standin import Chunks
from prefixwatch.wire.rejections import BETA
from support.clouds import EVENTS, frame
from support.watch import ENFORCING_MODEL, Chat

URL = "http://gateway.invalid"
REQUEST = Chat(None).request()


class Gateway:
    """`refusal` answers each request that has the beta, and `failure` each request."""

    def __init__(self, api):
        self.api, self.refusal, self.failure, self.sent = api, None, None, []

    def transport(self, library):
        def handle(request):
            self.sent.append(BETA in request.headers.get("anthropic-beta", ""))
            if error := self.failure or (self.sent[-1] and self.refusal):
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
        (500, b"<html>Internal Server Error</html>"),
        (422, b""),
        (400, b'{"message": "invalid beta flag for claude-3-7-sonnet-20250219"}'),
        (400, b'{"error": {"message": "This organization may not use one of these features."}}'),
        (403, gzip.compress(f"{BETA} is not allowed".encode()), ("content-encoding", "gzip")),
    ],
)
def test_any_refusal_is_resent_once_and_counted_once(gateway, watch, ask, refusal):
    gateway.refusal = refusal
    assert [ask(gateway), ask(gateway)] == [200, 200]
    assert gateway.sent == [True, False, False]
    assert watch.verdicts == ["no_thinking"] * 2


@each_client
def test_auth_errors_rate_limits_and_what_may_be_billed_are_never_resent(gateway, watch, ask):
    for status in (401, 402, 403, 408, 413, 424, 429, 499, 502, 503, 504, 529):
        watch.start()
        gateway.failure, gateway.sent = (status, b"invalid beta flag"), []
        assert (ask(gateway), gateway.sent) == (status, [True])


def test_a_slow_500_may_be_billed(gateway, wait):
    def slowly(request):
        wait(beta.SLOW_FAILURE_SECONDS)
        return Reply(status=500)

    gateway.api.default_reply = slowly
    assert (through_sdk(gateway), gateway.sent) == (500, [True])


def test_a_500_may_have_created_a_batch(gateway):
    gateway.failure = 500, b""
    with pytest.raises(anthropic.InternalServerError):
        gateway.sdk().messages.batches.create(requests=[{"custom_id": "a", "params": REQUEST}])
    assert gateway.sent == [True]


def test_a_prefix_rejection_is_not_resent(gateway, watch):
    chat = Chat(gateway.sdk(), ENFORCING_MODEL).turns(1)
    watch.start()
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        chat.turn(system="Be kind.")
    assert gateway.sent == [True, True]


@each_client
@pytest.mark.parametrize("worked_before", [False, True])
def test_an_applications_own_bad_requests_are_not_all_doubled(gateway, ask, worked_before):
    if worked_before:
        ask(gateway)
    gateway.failure, gateway.sent = (400, b"max_tokens: must be positive"), []
    assert {ask(gateway) for _ in range(12)} == {400}
    assert len(gateway.sent) == 14
    gateway.failure = None
    assert [ask(gateway), ask(gateway), gateway.sent[-1]] == [200, 200, True]


def test_bad_requests_among_good_ones_are_sent_once(gateway):
    for failure in [None, (400, b"bad"), (500, b"")] * 3:
        gateway.failure = failure
        through_sdk(gateway)
    assert gateway.sent == [True] * 9


@pytest.mark.parametrize("bad_requests", range(1, 5))
def test_a_good_request_works_after_bad_ones_that_look_like_the_refusal(gateway, bad_requests):
    gateway.refusal = gateway.failure = 400, b"Bad Request"
    for _ in range(bad_requests):
        through_sdk(gateway)
    gateway.failure = None
    assert [through_sdk(gateway) for _ in range(3)] == [200] * 3


def test_one_500_costs_the_beta_a_minute_and_a_second_an_hour(gateway, wait):
    gateway.refusal = 500, b""
    for _ in range(3):
        assert through_sdk(gateway) == 200
        wait(beta.SHORT_PAUSE_SECONDS)
    assert gateway.sent == [True, False, True, False, False]


@pytest.mark.parametrize("status", [403, 502])
def test_a_refusal_that_cannot_be_resent_does_not_last(gateway, status):
    gateway.refusal = status, b""
    assert [through_sdk(gateway) for _ in range(5)] == [status, status, 200, 200, 200]
    assert len(gateway.sent) == 5


@pytest.mark.parametrize(("words", "failures"), [(b"invalid beta flag", 0), (b"Bad Request", 3)])
def test_a_route_can_stop_accepting_it(gateway, words, failures):
    through_sdk(gateway)
    gateway.refusal = 400, words
    assert [through_sdk(gateway) for _ in range(5)] == [400] * failures + [200] * (5 - failures)


def test_a_refusal_that_the_applications_hook_raises_for_does_not_last(gateway):
    gateway.refusal = 400, b""
    http = httpx2.Client(
        transport=gateway.transport(httpx2), event_hooks={"response": [httpx2.Response.raise_for_status]}
    )
    assert anthropic.Anthropic(api_key="x", base_url=URL, http_client=http).messages.create(**REQUEST).content
    assert gateway.sent == [True, True, False]


def test_each_organisation_has_its_own_trial(gateway):
    through_sdk(gateway, api_key="ordinary")
    gateway.refusal = 400, b"Not available under your agreement."
    assert through_sdk(gateway, api_key="restricted") == 200
    gateway.refusal = None
    through_sdk(gateway, api_key="ordinary")
    assert gateway.sent == [True, True, False, True]


def test_an_error_at_the_head_of_an_sse_stream_is_no_acceptance(gateway):
    error = json.dumps({"type": "error", "error": {"type": "invalid_request_error", "message": "No."}})
    gateway.refusal = 200, f"event: error\ndata: {error}\n\n".encode(), ("content-type", "text/event-stream")
    for _ in range(4):
        through_httpx(gateway)
    assert gateway.sent == [True, True, False, False]


class Counted(Chunks):
    read = 0

    def __iter__(self):
        for chunk in super().__iter__():
            self.read += 1
            if isinstance(chunk, Exception):
                raise chunk
            yield chunk


def open_bedrock_stream(*bodies):
    bodies = iter(bodies)
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, headers=EVENTS, stream=next(bodies)))
    client = anthropic.AnthropicBedrock(
        api_key="x", aws_region="us-east-1", base_url=URL, http_client=httpx2.Client(transport=transport)
    )
    return client.messages.with_streaming_response.create(**REQUEST, stream=True)


def test_only_the_first_event_of_a_bedrock_stream_is_awaited_and_only_until_the_beta_is_accepted(watch):
    event = frame("chunk", {"bytes": ""})
    for expected in (3, 0):
        body = Counted([event[:5], event[5:20], event[20:], event])
        with open_bedrock_stream(body) as response:
            assert body.read == expected
            assert response.read() == event * 2


@pytest.mark.parametrize("kind", ["throttlingException", "modelStreamErrorException", "modelTimeoutException"])
def test_other_errors_at_the_head_of_a_bedrock_stream_are_passed_on(watch, kind):
    with open_bedrock_stream(Counted([frame(kind, {})])) as response:
        assert response.read() == frame(kind, {})


def test_a_connection_lost_while_we_read_ahead_fails_where_it_would_have(watch):
    with open_bedrock_stream(Counted([b"\0\0", httpx2.ReadError("lost")])) as response:
        chunks = response.iter_bytes()
        assert next(chunks) == b"\0\0"
        with pytest.raises((anthropic.APIConnectionError, httpx2.ReadError)):
            next(chunks)
