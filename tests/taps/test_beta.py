"""The one change that we make to traffic."""

import asyncio

import anthropic
import httpx2
import pytest

from prefixwatch.settings import Settings
from prefixwatch.taps import beta
from prefixwatch.wire.rejections import BETA
from prefixwatch.wire.routes import route_of
from support.watch import MODEL, Chat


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


OLD = "claude-sonnet-4-5"
VERTEX = "/v1/projects/p/locations/us/publishers/anthropic/models/{}:rawPredict"


@pytest.mark.parametrize(
    ("url", "model", "auto", "on"),
    [
        ("api.anthropic.com/v1/messages", MODEL, True, True),
        ("api.anthropic.com/v1/messages", OLD, True, True),
        ("api.anthropic.com/v1/messages/count_tokens", MODEL, False, False),
        ("bedrock-runtime.us-east-1.amazonaws.com/model/us.anthropic.{}-v1:0/invoke", MODEL, True, True),
        ("bedrock-runtime.us-east-1.amazonaws.com/model/us.anthropic.{}-v1:0/invoke", OLD, False, False),
        ("vpce-0a-b.bedrock-runtime.eu-west-1.vpce.amazonaws.com/model/anthropic.{}/converse", MODEL, True, True),
        ("bedrock-runtime.us-east-1.amazonaws.com/model/{}/invoke", "an-inference-profile", False, True),
        ("bedrock-runtime.us-east-1.amazonaws.com/model/anthropic.{}/invoke", "claude-fable-9", True, True),
        ("bedrock-mantle.us-east-1.api.aws/anthropic/v1/messages", MODEL, True, True),
        ("bedrock-mantle.us-east-1.api.aws/anthropic/v1/messages", OLD, False, True),
        ("aws-external-anthropic.us-east-1.api.aws/v1/messages", MODEL, True, True),
        ("claude.googleapis.com/v1/messages", MODEL, True, True),
        (f"us-east5-aiplatform.googleapis.com{VERTEX}", MODEL, True, True),
        (f"aiplatform.eu.rep.googleapis.com{VERTEX}", MODEL, True, True),
        (f"aiplatform.googleapis.com{VERTEX}", OLD, False, False),
        (f"gateway.invalid{VERTEX}", MODEL, False, True),
        (f"gateway.invalid{VERTEX}", OLD, False, False),
        ("bedrock-runtime.us-east-1.elb.amazonaws.com/v1/messages", MODEL, False, True),
        ("bedrock-runtime-fips.us-east-1.amazonaws.com/model/{}/invoke", MODEL, True, True),
        ("abc.gateway.bedrock-agentcore.us-east-1.amazonaws.com/inference/v1/messages", MODEL, False, True),
        ("abc.execute-api.us-east-1.amazonaws.com/v1/messages", MODEL, False, True),
        ("mine.services.ai.azure.com/anthropic/v1/messages", MODEL, False, True),
        ("127.0.0.1:8788/v1/messages", MODEL, False, True),
    ],
)
def test_where_each_mode_sends_it(url, model, auto, on):
    route = route_of(f"https://{url.format(model)}")
    for mode, expected in {"auto": auto, "on": on, "off": False}.items():
        assert beta.BetaPolicy(mode).begin(route, route.model or model, "key", "other").adds_beta == expected
        assert not beta.BetaPolicy(mode).begin(route, model, "key", "other,message-threads-2027-01-01").adds_beta


@pytest.mark.parametrize(
    ("given", "mode"), [(None, "auto"), ("AUTO", "auto"), (True, "on"), ("true", "on"), (False, "off"), ("0", "off")]
)
def test_the_setting(monkeypatch, given, mode):
    monkeypatch.delenv("PREFIXWATCH_BETA_HEADER")
    assert Settings.load({"beta_header": given}).beta_header == mode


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


def test_the_refusal_of_a_beta_that_the_caller_sent_is_theirs(api, watch, sent):
    api.refuse_beta = True
    with pytest.raises(anthropic.BadRequestError):
        api.client().beta.messages.create(**Chat(None).request(), betas=[BETA])
    assert sent == [BETA]
