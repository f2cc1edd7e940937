"""Responses and requests of every shape, through the real SDK."""

import gzip
import json
import zlib

import anthropic
import httpx2
import pytest

import prefixwatch
from prefixwatch.analysis.analyzer import Analyzer
from prefixwatch.model.exchange import MAX_BODY_BYTES, Exchange, Labels
from prefixwatch.prefix.fingerprinter import MAX_MESSAGES
from prefixwatch.taps import in_process
from prefixwatch.testing.events import as_sse, events_of
from prefixwatch.testing.standin import Chunks
from support.traffic import CLAUDE_API, Traffic, assistant, dropped, listed, text, thinking, user
from support.watch import MODEL, Chat

MESSAGE = {"id": "msg_1", "type": "message", "role": "assistant", "model": MODEL, "stop_reason": "end_turn"}
MESSAGE |= {"usage": {"input_tokens": 1, "output_tokens": 1}, "content": [thinking("Hm…"), text("订单 is ready.")]}
EVENTS = list(events_of(MESSAGE | {"input_transformations": listed(1)}))
STREAM = b"".join(map(as_sse, EVENTS))
PATHS = "prefixwatch.transformation.paths"


class Cut(Chunks):
    def __iter__(self):
        yield from super().__iter__()
        raise httpx2.ReadError("cut")


def client_for(stream, status=200, **headers):
    transport = httpx2.MockTransport(lambda request: httpx2.Response(status, headers=headers, stream=stream))
    return anthropic.Anthropic(api_key="x", max_retries=0, http_client=httpx2.Client(transport=transport))


def streamed(stream, **headers):
    return list(client_for(stream, **headers).messages.create(**Chat(None).request(stream=True)))


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (STREAM, {}),
        (gzip.compress(STREAM), {"content-encoding": "gzip"}),
        (STREAM.replace(b"\n", b"\r\n"), {}),
        (STREAM.replace(b"}\n", b"     }\n").replace(b"data: ", b"data:"), {}),
        (
            b": comment\n\n"
            + STREAM.replace(
                b"event: content_block_stop",
                b'event: new\ndata: {"type": "new", "index": []}\n\nevent: content_block_stop',
            ),
            {},
        ),
    ],
    ids=["plain", "gzip", "crlf", "padded", "unknown events"],
)
def test_a_stream_split_at_every_byte(watch, body, headers):
    assert len(streamed(Chunks([bytes([byte]) for byte in body]), **headers)) >= len(EVENTS)
    assert watch.spans[0].attributes[PATHS] == ("messages.1.content.0",)


@pytest.mark.parametrize("compressed", [False, True])
def test_a_cut_stream_yields_what_was_seen(watch, compressed):
    packer = zlib.compressobj(wbits=31)
    body = packer.compress(STREAM[:-150]) + packer.flush(zlib.Z_SYNC_FLUSH) if compressed else STREAM[:-150]
    with pytest.raises(anthropic.APIConnectionError):
        streamed(Cut([body]), **({"content-encoding": "gzip"} if compressed else {}))
    assert watch.verdicts == ["mismatch"]


@pytest.mark.parametrize(("events", "verdict"), [(3, "mismatch"), (0, "error")])
def test_a_stream_that_ends_in_an_error_event(watch, events, verdict):
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    with pytest.raises(anthropic.APIError):
        streamed(Chunks(list(map(as_sse, [*EVENTS[:events], error]))))
    assert watch.verdicts == [verdict]


@pytest.mark.parametrize(
    ("final", "expected"), [([], ()), (dropped(3), ("messages.3.content.0",)), (None, ("messages.1.content.0",))]
)
def test_message_delta_replaces_message_start(watch, final, expected):
    streamed(Chunks(list(map(as_sse, [*EVENTS[:-2], EVENTS[-2] | {"input_transformations": final}, EVENTS[-1]]))))
    assert watch.spans[0].attributes[PATHS] == expected


@pytest.mark.parametrize("status", [200, 400, 502])
def test_html_from_a_gateway(watch, status):
    client = client_for(Chunks([b"<html>\xff Bad gateway</html>"]), status, **{"content-type": "text/html"})
    try:
        assert b"Bad gateway" in client.messages.with_raw_response.create(**Chat(None).request()).read()
    except anthropic.APIStatusError as error:
        assert error.status_code == status  # noqa: PT017
    assert watch.verdicts == ["error"]
    watch.assert_all_accounted_for(1)


@pytest.mark.parametrize(
    "path", ["messages.99.content.0", "messages.0.content.0", "", "messages." + "9" * 5000, "\0\ud800"]
)
def test_a_path_that_points_nowhere_is_one_unobserved_break(watch, path):
    entries = [listed(1)[0] | {"path": path}]
    chat = Chat(client_for(Chunks([json.dumps(MESSAGE | {"input_transformations": entries}).encode()])))
    for _ in range(2):
        with prefixwatch.context(conversation="one"):
            chat.client.messages.with_raw_response.create(**chat.request())
    assert [each.first_edit.cause for each in watch.report().breaks] == ["unobserved"]
    watch.assert_all_accounted_for(2)


def test_unknown_blocks_are_content():
    traffic = Traffic().send(thinking(), {"type": "hologram", "beams": [1, None]}).turns(2)
    assert traffic.breaks == []
    traffic.messages[1]["content"][1]["beams"].pop()
    assert traffic.send().edits == [("message_rewritten", "messages.1.content.1")]


def test_lone_surrogates_are_read_and_compared():
    traffic = (
        Traffic(system="Cut \ud83d", messages=[user("\\ud83d, 😀 and \ude00")]).send(thinking(), text("\ud800")).send()
    )
    assert traffic.send(system="Cut \ud83d again").verdicts == ["no_thinking", "predicted_clean", "predicted_mismatch"]


def test_a_32_megabyte_request(api, watch):
    chat = Chat(api.client())
    chat.messages[0]["content"] = "x" * 32 * 10**6
    for system in ("Be brief.", "Be brief.", "Be kind."):
        chat.turn(system=system)
        assert prefixwatch.flush()  # The queue has room for one such body at a time.
    assert watch.report().totals.breaks == 1


def analysed(request):
    analyzer = Analyzer(b"key")
    response = json.dumps(MESSAGE | {"input_transformations": listed(1)}).encode()
    batch = analyzer.analyse(analyzer.parse([Exchange(url=CLAUDE_API, request=request, status=200, response=response)]))
    return batch.skipped, batch.observations[0].verdict


def test_past_a_limit_analysis_is_skipped_and_the_verdict_is_still_the_apis():
    assert analysed(b" " * MAX_BODY_BYTES + b"{}") == (["too_large"], "mismatch")
    assert analysed(b'{"messages": [%s{}]}' % (b"{}," * MAX_MESSAGES)) == (["too_many_messages"], "mismatch")
    assert analysed(b'{"messages": [%s]}' % (b"[" * 10**6 + b"]" * 10**6)) == (["unreadable"], "mismatch")
    assert analysed(b'{"messages": [{"content": %s1%s}]}' % (b'[{"content":' * 400, b"}]" * 400))[1] == "mismatch"


@pytest.mark.integration
def test_histories_of_100_000_messages_are_aligned():
    messages = [
        each for n in range(MAX_MESSAGES // 2 - 3) for each in (user(f"Go on {n % 7}."), assistant(f"Step {n}."))
    ]
    traffic = Traffic(messages=[*messages, user("Last.")]).send(thinking(), text("Done."))
    traffic.messages[:-3] = [
        user("Changed.") if n % 10 == 2 else each for n, each in enumerate(messages) if n not in (5, 6)
    ]
    (found,) = traffic.send().breaks
    assert (found.first_edit.path, len(found.edits), found.more_edits) == ("messages.2.content.0", 100, 9901)


@pytest.mark.integration
def test_100_000_account_names(watch):
    observer, response = in_process.session.observer, json.dumps(MESSAGE).encode()
    for number in range(100_000):
        observer.submit(
            Exchange(url=CLAUDE_API, status=200, response=response, labels=Labels(account=f"user-{number}"))
        )
        if number % 10_000 == 9_999:  # All at once, they would overflow the queue.
            assert prefixwatch.flush(300)
    watch.assert_all_accounted_for(100_000)
    assert sum(len(family.samples) for family in watch.registry.collect()) < 20_000
    assert watch.report(account=("user-99999",)).totals.requests == 1
