"""The one change that we make to traffic."""

import asyncio
import time

import anthropic
import httpx2
import pytest

from prefixwatch.taps import beta
from prefixwatch.testing import Reply
from prefixwatch.wire.rejections import BETA
from support.watch import Chat


@pytest.fixture
def sent(api):
    headers = []
    api.on_exchange = lambda url, given, body, response: headers.append(given.get("anthropic-beta"))
    return headers


def test_it_is_merged_with_the_callers(api, watch, sent):
    request = Chat(None).request()
    api.client().messages.create(**request)
    api.client(default_headers={"Anthropic-Beta": "client"}).messages.create(**request)
    api.client(default_headers={"anthropic-beta": "client"}).beta.messages.create(**request, betas=["a", "b"])
    api.client().beta.messages.create(**request, betas=[BETA])
    assert sent == [BETA, f"client,{BETA}", f"a,b,{BETA}", BETA]


def test_a_beta_on_the_http_client_or_a_subclass_is_kept(api, watch, sent):
    class Subclass(anthropic.Anthropic):
        @property
        def default_headers(self):
            return super().default_headers | {"anthropic-beta": "subclass"}

    for kind in (anthropic.Anthropic, Subclass):
        http = httpx2.Client(transport=api.transport(), headers={"anthropic-beta": "http"})
        Chat(kind(api_key="x", http_client=http)).turn()
    assert sent == [f"http,{BETA}", f"subclass,{BETA}"]


def test_it_can_be_switched_off(api, watch, sent):
    watch.start(beta_header=False)
    Chat(api.client()).break_once()
    assert sent == [None] * 3
    assert [each.outcome for each in watch.report().breaks] == ["predicted"]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("stream", [False, True])
def test_a_refusal_is_resent_once_and_counted_once(api, watch, sent, is_async, stream):
    async def ask_async():
        response = await api.async_client().messages.create(**Chat(None).request(stream=stream))
        return [event async for event in response] if stream else response

    api.refuse_beta = True
    assert (
        asyncio.run(ask_async())
        if is_async
        else list(api.client().messages.create(**Chat(None).request(stream=stream)))
    )
    assert sent == [BETA, None]
    assert watch.verdicts == ["no_thinking"]
    assert watch.metric("responses_total", array="missing") == 0


def test_the_route_and_model_go_without_for_an_hour(api, watch, sent, monkeypatch):
    api.refuse_beta = True
    Chat(api.client()).turns(2)
    assert sent == [BETA, None, None]
    api.refuse_beta = False
    Chat(api.client(), "claude-opus-5-5").turn()
    Chat(api.client(base_url="http://other.invalid")).turn()
    later = time.monotonic() + beta.PAUSE_SECONDS + 1
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: later)
        Chat(api.client()).turn()
    assert sent[3:] == [BETA] * 3


def test_a_resend_that_fails_too_pauses_nothing(api, watch, sent):
    api.script(*[Reply("invalid beta flag", status=400)] * 2)
    with pytest.raises(anthropic.BadRequestError):
        Chat(api.client()).turn()
    Chat(api.client()).turn()
    assert sent == [BETA, None, BETA]


def test_the_refusal_of_a_beta_that_the_caller_sent_is_theirs(api, watch, sent):
    api.refuse_beta = True
    with pytest.raises(anthropic.BadRequestError):
        api.client().beta.messages.create(**Chat(None).request(), betas=[BETA])
    assert sent == [BETA]
