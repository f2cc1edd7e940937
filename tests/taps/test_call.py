"""What every in-process tap notes of its caller."""

import asyncio

import boto3
import httpx2
import pytest

from prefixwatch.runtime.observer import Observer
from prefixwatch.testing import serve
from support.clouds import ACCESS_KEY, REGION, SECRET_KEY, Cloud
from support.watch import MODEL, Chat

REQUEST = Chat(None).request()


def through_sdk(api, watch, headers):
    api.client(**traced(watch)).messages.create(**REQUEST, extra_headers=headers)


def through_async_sdk(api, watch, headers):
    asyncio.run(api.async_client(**traced(watch)).messages.create(**REQUEST, extra_headers=headers))


def traced(watch):
    """The SDK's own span then stands between the caller's and the tap."""
    return {"open_telemetry": {"tracer_provider": watch.provider}}


def through_httpx2(api, watch, headers):
    httpx2.Client(transport=api.transport()).post("http://api.invalid/v1/messages", json=REQUEST, headers=headers)


def through_boto3(api, watch, headers):
    def add_headers(request, **_):
        for name, value in headers.items():
            request.headers[name] = value

    with serve(Cloud(api).handle) as url:
        keys = {"aws_access_key_id": ACCESS_KEY, "aws_secret_access_key": SECRET_KEY}
        client = boto3.client("bedrock-runtime", REGION, endpoint_url=url, **keys)
        client.meta.events.register("before-sign", add_headers)
        client.converse(modelId=f"anthropic.{MODEL}", messages=[{"role": "user", "content": [{"text": "Hi."}]}])


@pytest.mark.parametrize(
    ("ask", "user_agent"),
    [
        (through_sdk, "Anthropic/Python"),
        (through_async_sdk, "AsyncAnthropic/Python"),
        (through_httpx2, "python-httpx2/"),
        (through_boto3, "Boto3/"),
    ],
)
def test_the_session_user_agent_and_labels(api, watch, monkeypatch, ask, user_agent):
    exchanges = []
    monkeypatch.setattr(Observer, "submit", lambda observer, exchange: exchanges.append(exchange))
    watch.start(integration="default", release="1")
    ask(api, watch, {})
    with watch.provider.get_tracer("app").start_as_current_span("turn", attributes={"gen_ai.conversation.id": "span"}):
        ask(api, watch, {})
        ask(api, watch, {"X-Opencode-Session-Id": "header", "X-Prefixwatch-Integration": "bot"})
    assert [exchange.session for exchange in exchanges] == ["", "span", "header"]
    assert [(each.labels.integration, each.labels.release) for each in exchanges[1:]] == [
        ("default", "1"),
        ("bot", "1"),
    ]
    assert all(exchange.user_agent.startswith(user_agent) for exchange in exchanges)
