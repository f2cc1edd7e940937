"""Every SDK client, through its real rewriting and signing."""

import asyncio

import anthropic
import pytest

from prefixwatch.testing import serve
from support.clouds import ACCESS_KEY, REGION, SECRET_KEY, Cloud
from support.watch import MODEL, Chat, first_edits

AWS = {"aws_access_key": ACCESS_KEY, "aws_secret_key": SECRET_KEY, "aws_region": REGION}
CLIENTS = {
    "AnthropicBedrock": (AWS, "", f"us.anthropic.{MODEL}-v1:0"),
    "AnthropicBedrockMantle": (AWS, "/anthropic", f"anthropic.{MODEL}"),
    "AnthropicAWS": (AWS | {"workspace_id": "wrkspc_dummy"}, "", MODEL),
    "AnthropicVertex": ({"access_token": "dummy", "project_id": "my-project", "region": "us-east5"}, "/v1", MODEL),
    "AnthropicFoundry": ({"api_key": "dummy"}, "/anthropic", MODEL),
}


@pytest.fixture
def cloud(api):
    cloud = Cloud(api)
    with serve(cloud.handle) as cloud.url:
        yield cloud


def chat_with(cloud, name, prefix="", **extra):
    options, path, model = CLIENTS[name]
    return Chat(getattr(anthropic, prefix + name)(base_url=cloud.url + path, max_retries=0, **options, **extra), model)


def streamed_turn(chat, system):
    with chat.client.messages.stream(**chat.request(system=system)) as stream:
        chat.append(stream.get_final_message())


@pytest.mark.parametrize("name", CLIENTS)
@pytest.mark.parametrize("refuses", [False, True])
def test_sync(watch, cloud, name, refuses):
    cloud.api.refuse_beta = refuses
    chat = chat_with(cloud, name)
    streamed_turn(chat, "Be brief.")
    chat.turn()
    streamed_turn(chat, "Be kind.")
    report = watch.report()
    assert first_edits(report.breaks) == [("system_rerendered", "system.0")]
    assert (report.breaks[0].outcome, report.breaks[0].model) == ("predicted" if refuses else "allowed", MODEL)
    assert (report.totals.requests, cloud.requests) == (3, 3 + refuses)
    assert cloud.signed == (cloud.requests if "aws_region" in CLIENTS[name][0] else 0)


@pytest.mark.parametrize("name", CLIENTS)
@pytest.mark.parametrize("refuses", [False, True])
def test_async(watch, cloud, name, refuses):
    async def talk(chat):
        chat.append(await chat.client.messages.create(**chat.request()))
        async with chat.client.messages.stream(**chat.request(system="Be kind.")) as stream:
            await stream.until_done()
        await chat.client.close()

    cloud.api.refuse_beta = refuses
    asyncio.run(talk(chat_with(cloud, name, "Async")))
    assert watch.verdicts == ["no_thinking", "predicted_mismatch" if refuses else "mismatch"]


def test_the_provider_and_the_cloud_account_come_from_the_url(watch, cloud):
    chat_with(cloud, "AnthropicVertex").turn()
    (span,) = watch.spans
    assert (span.attributes["gen_ai.provider.name"], span.attributes["prefixwatch.account"]) == (
        "gcp.vertex_ai",
        "my-project",
    )


def test_a_raw_bedrock_stream_stays_in_aws_frames(watch, cloud):
    chat = chat_with(cloud, "AnthropicBedrock")
    with chat.client.messages.with_streaming_response.create(**chat.request(stream=True)) as response:
        assert b":event-type" in response.read()
    assert response.http_response.elapsed.total_seconds() > 0
    assert watch.spans[0].attributes["gen_ai.response.id"].startswith("msg_")


def test_bedrock_with_middleware(watch, cloud):
    chat = chat_with(cloud, "AnthropicBedrock", middleware=[lambda request, call_next: call_next(request)])
    for system in ("Be brief.", "Be kind."):
        streamed_turn(chat, system)
    assert watch.verdicts == ["no_thinking", "mismatch"]


def test_bedrocks_count_tokens(watch, cloud):
    cloud.api.enforce = True
    chat = chat_with(cloud, "AnthropicBedrock").turns(1)
    with pytest.raises(anthropic.BadRequestError):
        chat.client.messages.count_tokens(model=chat.options["model"], messages=chat.messages, system="Be kind.")
    assert first_edits(watch.report().breaks) == [("system_rerendered", "system.0")]


@pytest.mark.parametrize("middleware", [[], [lambda request, call_next: call_next(request)]])
def test_errors_inside_a_200_bedrock_stream(watch, cloud, middleware):
    cloud.errors_in_stream = cloud.api.enforce = True
    chat = chat_with(cloud, "AnthropicBedrock", middleware=middleware)
    streamed_turn(chat, "Be brief.")
    with pytest.raises((anthropic.APIError, ValueError), match="bound to a different conversation"):
        streamed_turn(chat, "Be kind.")
    assert [each.outcome for each in watch.report().breaks] == ["rejected"]
    assert (watch.report().totals.requests, cloud.signed) == (2, 2)
