import copy
import io
import json

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError, EndpointConnectionError, EventStreamError
from botocore.stub import Stubber

from prefixwatch.testing import Reply, serve
from prefixwatch.testing.standin import Response
from prefixwatch.wire.rejections import BETA
from support.clouds import ACCESS_KEY, JSON, REGION, SECRET_KEY, Cloud
from support.programs import free_port
from support.watch import MODEL, first_edits

MODEL_ID = f"us.anthropic.{MODEL}-v1:0"
REPORTING = {"modelId": MODEL_ID, "additionalModelResponseFieldPaths": ["/input_transformations"]}


def client_for(url, attempts=1):
    keys = {"aws_access_key_id": ACCESS_KEY, "aws_secret_access_key": SECRET_KEY, "aws_account_id": "123456789012"}
    return boto3.client(
        "bedrock-runtime", REGION, endpoint_url=url, config=Config(retries={"total_max_attempts": attempts}), **keys
    )


@pytest.fixture
def cloud(api):
    """Its client is made before `instrument()`."""
    cloud = Cloud(api)
    with serve(cloud.handle) as url:
        cloud.client = client_for(url)
        yield cloud


def invoke_body(system, messages):
    return json.dumps(
        {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 9, "system": system, "messages": messages}
    )


def invoke(client, system, messages):
    with client.invoke_model(modelId=MODEL_ID, body=invoke_body(system, messages))["body"] as body:
        return json.loads(body.read())["content"]


def invoke_streaming(client, system, messages):
    stream = client.invoke_model_with_response_stream(modelId=MODEL_ID, body=invoke_body(system, messages))["body"]
    deltas = [json.loads(event["chunk"]["bytes"]).get("delta", {}) for event in stream]
    signature, text = ("".join(delta.get(name, "") for delta in deltas) for name in ("signature", "text"))
    return [{"type": "thinking", "thinking": "", "signature": signature}, {"type": "text", "text": text}]


def converse(client, system, messages):
    return client.converse(**REPORTING, system=[{"text": system}], messages=messages)["output"]["message"]["content"]


def converse_streaming(client, system, messages):
    stream = client.converse_stream(**REPORTING, system=[{"text": system}], messages=messages)["stream"]
    *_, signed, said = [event["contentBlockDelta"]["delta"] for event in stream if "contentBlockDelta" in event]
    return [{"reasoningContent": {"reasoningText": {"text": "", **signed["reasoningContent"]}}}, said]


def talk(ask, client):
    question = {"role": "user", "content": [{"text": "Hello."}] if "converse" in ask.__name__ else "Hello."}
    messages = [question]
    for system in ("Be brief.", "Be brief.", "Be kind."):
        before = copy.deepcopy(messages)
        content = ask(client, system, messages)
        assert messages == before
        messages += [{"role": "assistant", "content": content}, question]


@pytest.mark.parametrize("ask", [invoke, invoke_streaming, converse, converse_streaming])
@pytest.mark.parametrize("refuses", [False, True])
def test_each_operation(cloud, watch, ask, refuses):
    cloud.api.refuse_beta = refuses
    talk(ask, cloud.client)
    report = watch.report()
    assert first_edits(report.breaks) == [("system_rerendered", "system.0")]
    (found,) = report.breaks
    assert (found.outcome, found.model, found.account) == ("predicted" if refuses else "allowed", MODEL, "123456789012")
    assert found.broken_by.call_site.endswith(f"in {ask.__name__}")
    assert (found.broken_by.framework.partition("/")[0], found.broken_by.platform) == ("boto3", "bedrock")
    assert (report.totals.requests, report.totals.conversations, cloud.signed) == (3, 1, 3 + refuses)


@pytest.mark.parametrize("ask", [invoke, converse_streaming])
def test_the_400_reaches_the_application(cloud, watch, ask):
    cloud.api.enforce = True
    with pytest.raises(ClientError, match="bound to a different conversation"):
        talk(ask, cloud.client)
    assert [each.outcome for each in watch.report().breaks] == ["rejected"]


def test_other_vendors_models_are_left_alone(cloud, watch):
    sent = []
    cloud.api.on_exchange = lambda url, headers, body, response: sent.append(headers["anthropic-beta"])
    cloud.client.converse(modelId="amazon.nova-pro-v1:0", messages=[{"role": "user", "content": [{"text": "Hi"}]}])
    assert (sent, watch.spans) == ([""], [])


def test_converse_without_the_array_is_predicted_and_its_response_is_unchanged(cloud, watch):
    def converse_plainly(client, system, messages):
        response = client.converse(modelId=MODEL_ID, system=[{"text": system}], messages=messages)
        assert response["additionalModelResponseFields"] == {}
        return response["output"]["message"]["content"]

    talk(converse_plainly, cloud.client)
    assert watch.verdicts == ["no_thinking", "predicted_clean", "predicted_mismatch"]
    assert watch.metric("responses_total", array="missing") == 0


def test_a_connection_error_is_counted(watch):
    with pytest.raises(EndpointConnectionError):
        talk(invoke, client_for(f"http://127.0.0.1:{free_port()}"))
    assert watch.verdicts == ["error"]


@pytest.mark.parametrize(
    "read", [b"".join, lambda f: f.data, lambda f: f.readline(), lambda f: io.TextIOWrapper(f).read()]
)
def test_every_way_of_reading_the_body(cloud, watch, read):
    with cloud.client.invoke_model(modelId=MODEL_ID, body=invoke_body("", [{"role": "user", "content": "Hi."}]))[
        "body"
    ] as f:
        assert json.loads(read(f))["type"] == "message"
    assert watch.verdicts == ["no_thinking"]


def test_a_stubber_sees_the_callers_parameters(cloud, watch):
    parameters = {"modelId": MODEL_ID, "body": invoke_body("", [])}
    with Stubber(cloud.client) as stubber:
        stubber.add_response("invoke_model", {"body": b"{}", "contentType": "x"}, parameters)
        assert cloud.client.invoke_model(**parameters)["body"] == b"{}"


@pytest.mark.parametrize("ask", [invoke_streaming, converse_streaming])
def test_a_prefix_rejection_inside_a_200_stream_is_counted(cloud, watch, ask):
    cloud.api.enforce = cloud.errors_in_stream = True
    with pytest.raises(EventStreamError, match="bound to a different conversation"):
        talk(ask, cloud.client)
    assert [each.outcome for each in watch.report().breaks] == ["rejected"]
    assert cloud.signed == 3


def test_a_resend_that_fails_gives_the_first_error(cloud, watch):
    cloud.api.script(Reply("First.", status=400), Reply("Second.", status=400))
    with pytest.raises(ClientError, match="First") as raised:
        invoke(cloud.client, "", [{"role": "user", "content": "Hi."}])
    assert (raised.value.__context__, cloud.signed, watch.verdicts) == (None, 2, ["error"])


def test_a_refusal_that_follows_botocores_own_retry_is_resent(api, watch):
    api.refuse_beta = True
    cloud, throttled = Cloud(api), [Response(429, JSON, [b"{}"])]
    with serve(lambda *request: throttled.pop() if throttled else cloud.handle(*request)) as url:
        invoke(client_for(url, attempts=2), "", [{"role": "user", "content": "Hi."}])
    assert watch.verdicts == ["error", "no_thinking"]


@pytest.fixture
def profile(request, monkeypatch):
    """An application's inference profile, whose ARN doesn't name its model."""
    arn = f"arn:aws:bedrock:{REGION}:123456789012:application-inference-profile/{abs(hash(request.node.name)):x}"
    monkeypatch.setitem(REPORTING, "modelId", arn)


@pytest.mark.parametrize("ask", [converse, converse_streaming])
def test_a_profile_is_known_as_claude_once_it_signs_its_reasoning(cloud, watch, profile, ask):
    sent = []
    cloud.api.on_exchange = lambda url, headers, body, response: sent.append(headers["anthropic-beta"])
    talk(ask, cloud.client)
    assert sent == ["", BETA, BETA]
    assert watch.verdicts == ["no_thinking", "clean", "mismatch"]


@pytest.mark.parametrize("ask", [converse, converse_streaming])
def test_a_profile_of_another_vendor_gets_no_beta_and_is_not_counted(cloud, watch, profile, ask):
    sent = []
    cloud.api.on_exchange = lambda url, headers, body, response: sent.append(headers["anthropic-beta"])
    cloud.api.default_reply = lambda request: Reply("Add your signature.", thinking=None)
    operation = cloud.client.converse if ask is converse else cloud.client.converse_stream
    for _ in range(2):
        list(operation(**REPORTING, messages=[{"role": "user", "content": [{"text": "Hi"}]}]).get("stream", ()))
    assert (sent, watch.spans) == (["", ""], [])
