"""The tap on the real SDK, through each way of making a request."""

import asyncio
import copy
import gc
import threading

import anthropic
import httpx2
import pydantic
import pytest
from anthropic import _base_client

import prefixwatch
from prefixwatch.testing import Reply, ToolCall
from support.watch import DROP_BLOCK, ENFORCING_MODEL, MODEL, Chat, Watch, first_edits

SYSTEM_EDIT = [("system_rerendered", "system.0")]


class Answer(pydantic.BaseModel):
    value: int


def via_stream_helper(messages, request):
    with messages.stream(**request) as stream:
        return stream.get_final_message()


def via_streaming_response(messages, request):
    with messages.with_streaming_response.create(**request) as response:
        return response.parse()


async def via_async_stream_helper(messages, request):
    async with messages.stream(**request) as stream:
        return await stream.get_final_message()


async def via_async_streaming_response(messages, request):
    async with messages.with_streaming_response.create(**request) as response:
        return await response.parse()


async def via_async_raw(messages, request):
    return await (await messages.with_raw_response.create(**request)).parse()


WAYS = {
    "create": lambda messages, request: messages.create(**request),
    "stream": via_stream_helper,
    "parse": lambda messages, request: messages.parse(**request, output_format=Answer),
    "raw": lambda messages, request: messages.with_raw_response.create(**request).parse(),
    "streaming_response": via_streaming_response,
}
ASYNC_WAYS = WAYS | {
    "stream": via_async_stream_helper,
    "raw": via_async_raw,
    "streaming_response": via_async_streaming_response,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("is_beta", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
def test_each_way_of_calling_is_observed(api, watch, way, is_beta, is_async):
    api.default_reply = lambda request: Reply('{"value": 1}')
    client = api.async_client() if is_async else api.client()
    messages, chat = (client.beta if is_beta else client).messages, Chat(client)
    for system in ("Be brief.", "Be brief.", "Be kind."):
        request = chat.request(system=system)
        chat.append(asyncio.run(ASYNC_WAYS[way](messages, request)) if is_async else WAYS[way](messages, request))
    assert watch.verdicts == ["no_thinking", "clean", "mismatch"]
    assert first_edits(watch.report().breaks) == SYSTEM_EDIT


def test_plain_streams_yield_the_events_that_they_would_without_us(api, tmp_path):
    async def events_async():
        return [
            event.type async for event in await api.async_client().messages.create(**Chat(None).request(stream=True))
        ]

    def events():
        return [event.type for event in api.client().messages.create(**Chat(None).request(stream=True))]

    unobserved = events()
    watch = Watch(tmp_path / "store.db").start()
    assert events() == asyncio.run(events_async()) == unobserved
    assert watch.verdicts == ["no_thinking"] * 2


@pytest.mark.parametrize("stream", [False, True])
def test_the_tool_runner_raises_no_alarm(api, watch, stream):
    @anthropic.beta_tool
    def add(a: int, b: int) -> str:
        """Adds two numbers."""
        return str(a + b)

    api.script(*[Reply("Adding.", [ToolCall("add", {"a": n, "b": 2})]) for n in range(2)], "Done.")
    api.client().beta.messages.tool_runner(**Chat(None).request(tools=[add], stream=stream)).until_done()
    # In newer SDKs it uses a thread, which gets no beta.
    assert [each.removeprefix("predicted_") for each in watch.verdicts] == ["no_thinking", "clean", "clean"]
    assert watch.report().totals.conversations == 1


def test_the_thread_helper_raises_no_alarm(api, watch):
    thread = api.client().beta.messages.thread(model=MODEL, max_tokens=100, system="Be brief.")
    for number in range(3):
        thread.send({"role": "user", "content": f"Question {number}."})
    report = watch.report()
    assert (report.totals.requests, report.totals.conversations, report.breaks) == (3, 1, [])


@pytest.mark.parametrize("stream", [False, True])
def test_the_400_reaches_the_application_and_is_recorded(api, watch, stream):
    chat = Chat(api.client(), ENFORCING_MODEL).turns(1)
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        chat.turn(system="Be kind.", stream=stream)
    chat.turn(system="Be kind.", extra_body={"thinking": DROP_BLOCK})
    (found,) = watch.report().breaks
    assert (found.outcome, found.recovery) == ("rejected", "drop_block")


def test_each_attempt_of_a_retried_call_counts(api, watch, monkeypatch):
    monkeypatch.setattr(_base_client.BaseClient, "_calculate_retry_timeout", lambda *_: 0)
    api.script(Reply(status=529), "Now it works.")
    Chat(api.client()).turn()
    assert watch.verdicts == ["error", "no_thinking"]


def test_a_connection_error_is_the_applications_own(watch):
    def refuse(request):
        raise httpx2.ConnectError("refused")

    client = anthropic.Anthropic(
        api_key="x", max_retries=0, http_client=httpx2.Client(transport=httpx2.MockTransport(refuse))
    )
    with pytest.raises(anthropic.APIConnectionError):
        Chat(client).turn()
    assert watch.metric("requests_total", verdict="error", model=MODEL) == 1


@pytest.mark.parametrize("ending", ["closed", "forgotten"])
def test_an_abandoned_stream_yields_what_was_seen(api, watch, ending):
    chat = Chat(api.client()).turns(1)
    stream = chat.client.messages.create(**chat.request(system="Be kind.", stream=True))
    next(stream)
    if ending == "closed":
        stream.close()
    del stream
    gc.collect()
    assert [each.outcome for each in watch.report().breaks] == ["allowed"]


def test_clients_made_before_are_covered_and_uninstrument_restores_the_sdk(api, tmp_path):
    original = _base_client.BaseClient._build_request
    chat = Chat(api.client())
    watch = Watch(tmp_path / "store.db").start().start()
    chat.turn()
    prefixwatch.uninstrument()
    chat.turn()
    assert watch.metric("requests_total") == 1
    assert _base_client.BaseClient._build_request is original


def test_nothing_of_the_callers_is_changed(api, watch):
    bodies = []
    api.on_exchange = lambda url, headers, body, response: bodies.append(body)
    request = Chat(None).request(extra_headers={"Anthropic-Beta": "theirs-2026-01-01"})
    before = copy.deepcopy(request)
    api.client().messages.create(**request)
    prefixwatch.uninstrument()
    api.client().messages.create(**request)
    assert request == before
    assert bodies[0] == bodies[1]


def test_middleware_sees_each_request_once_and_without_our_header(api, watch):
    seen = []

    def middleware(request, call_next):
        response = call_next(request)
        seen.append(dict(request.options.headers))
        return response

    Chat(api.client(middleware=[middleware])).break_once()
    assert first_edits(watch.report().breaks) == SYSTEM_EDIT
    assert len(seen) == 3
    assert "anthropic-beta" not in seen[0]


def test_context_nests_and_follows_tasks_and_stays_out_of_other_threads(api, watch):
    async def ask(name):
        with prefixwatch.context(integration=name):
            await asyncio.sleep(0)
            await asyncio.create_task(api.async_client().messages.create(**Chat(None).request()))

    async def both():
        await asyncio.gather(ask("one"), ask("two"))

    watch.start(integration="default")
    with prefixwatch.context(account="outer"):
        asyncio.run(both())
        thread = threading.Thread(target=Chat(api.client()).turn)
        thread.start()
        thread.join()
    labels = {
        (span.attributes["prefixwatch.integration"], span.attributes["prefixwatch.account"]) for span in watch.spans
    }
    assert labels == {("one", "outer"), ("two", "outer"), ("default", "org-local")}


def test_count_tokens_is_a_break_but_no_request(api, watch):
    chat = Chat(api.client(), ENFORCING_MODEL).turns(1)
    chat.client.messages.count_tokens(model=ENFORCING_MODEL, messages=chat.messages, system="Be brief.")
    with pytest.raises(anthropic.BadRequestError):
        chat.client.messages.count_tokens(model=ENFORCING_MODEL, messages=chat.messages, system="Be kind.")
    report = watch.report()
    assert (report.totals.requests, report.totals.mismatch, first_edits(report.breaks)) == (1, 0, SYSTEM_EDIT)
    assert (watch.metric("requests_total"), watch.metric("breaks_total", outcome="rejected")) == (1, 1)


def test_a_bad_setting_is_named_and_does_not_stop_the_application(api, monkeypatch, caplog, tmp_path):
    monkeypatch.setenv("PREFIXWATCH_METRICS_PORT", "tcp://10.0.0.1:9464")
    monkeypatch.setenv("PREFIXWATCH_INTEGRATION", "from-environment")
    monkeypatch.setenv("PREFIXWATCH_BETA_HEADER", "off")
    watch = Watch(tmp_path / "store.db").start()
    Chat(api.client()).turns(2)
    assert "PREFIXWATCH_METRICS_PORT can't be" in caplog.text
    assert watch.metric("requests_total", integration="from-environment", verdict="predicted_clean") == 1
