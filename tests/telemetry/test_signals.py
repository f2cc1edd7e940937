"""Spans, metrics and log lines."""

import json
import logging

import anthropic
import httpx2
import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, ParentBased
from opentelemetry.trace import NonRecordingSpan, SpanContext, use_span
from prometheus_client import generate_latest
from prometheus_client.openmetrics.exposition import generate_latest as generate_open_metrics

import prefixwatch
from prefixwatch.telemetry.cardinality import MAX_VALUES_PER_LABEL, OVERFLOW
from prefixwatch.testing import Reply, StandIn, ToolCall
from support.watch import DROP_BLOCK, ENFORCING_MODEL, MODEL, Chat, Watch


def answering(**fields):
    body = {"id": "msg_1", "type": "message", "role": "assistant", "model": MODEL, "content": []} | fields
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=body))
    return anthropic.Anthropic(api_key="x", http_client=httpx2.Client(transport=transport))


def test_a_breaks_span(api, watch):
    with prefixwatch.context(conversation="ticket-81"):
        Chat(api.client()).break_once()
    attributes = dict(watch.spans[2].attributes)
    assert attributes.pop("gen_ai.response.id").startswith("msg_")
    assert (
        attributes.items()
        >= {
            "gen_ai.provider.name": "anthropic",
            "gen_ai.request.model": MODEL,
            "gen_ai.response.model": MODEL,
            "gen_ai.conversation.id": "ticket-81",
            "prefixwatch.verdict": "mismatch",
            "prefixwatch.break.cause": "system_rerendered",
            "prefixwatch.break.path": "system.0",
            "prefixwatch.transformation.types": ("thinking_mismatch_allowed",) * 2,
            "prefixwatch.transformation.reasons": ("prefix_binding_mismatch",) * 2,
            "prefixwatch.transformation.paths": ("messages.1.content.0", "messages.3.content.0"),
        }.items()
    )
    assert not [name for name in attributes if "usage" in name]


@pytest.mark.parametrize("sdk_traces", [False, True])
def test_the_span_is_a_child_of_the_callers(api, watch, sdk_traces):
    client = api.client(open_telemetry={"tracer_provider": watch.provider} if sdk_traces else False)
    with watch.provider.get_tracer("app").start_as_current_span("handle") as caller:
        Chat(client).turn()
    (span,) = watch.spans
    assert span.parent.span_id == caller.get_span_context().span_id
    assert caller.start_time <= span.start_time <= span.end_time <= caller.end_time
    assert "gen_ai.conversation.id" not in span.attributes


def test_a_break_under_an_unsampled_parent_gets_a_linked_root_span(api, tmp_path):
    watch = Watch(tmp_path / "store.db", ParentBased(ALWAYS_ON)).start()
    with use_span(NonRecordingSpan(SpanContext(7, 8, is_remote=True))):
        Chat(api.client()).break_once()
    (span,) = watch.spans
    assert (span.parent, span.links[0].context.trace_id) == (None, 7)
    trace_id = f"{span.context.trace_id:032x}"
    assert watch.report().breaks[0].trace_id == trace_id
    assert f'trace_id="{trace_id}"' in generate_open_metrics(watch.registry).decode()


def test_every_entry_is_kept_even_many_and_unknown_ones(watch):
    entries = [{"type": "block_rewritten", "reason": "new_reason", "path": f"tools.{n}", "more": 1} for n in range(300)]
    Chat(answering(input_transformations=entries)).turn()
    assert len(watch.spans[0].attributes["prefixwatch.transformation.paths"]) == 300
    assert watch.metric("input_transformations_total", transformation="block_rewritten", reason="new_reason") == 300
    assert watch.report().breaks == []


def test_an_empty_array_is_told_from_an_absent_one(watch):
    Chat(answering(input_transformations=[])).turn()
    Chat(answering()).turn()
    assert [span.attributes.get("prefixwatch.transformation.types") for span in watch.spans] == [(), None]
    assert (watch.metric("responses_total", array="present"), watch.metric("responses_total", array="missing")) == (
        1,
        1,
    )


def test_metrics_equal_the_report(api, watch):
    Chat(api.client()).break_once().turn(system="Be kind.")
    Chat(api.client(), thinking=DROP_BLOCK).break_once()
    totals = watch.report().totals
    assert watch.metric("requests_total", verdict="mismatch") == totals.mismatch == 3
    assert watch.metric("breaks_total") == watch.metric("breaks_by_cause_total", cause="system_rerendered") == 2
    assert watch.metric("input_transformations_total", transformation="thinking_mismatch_allowed") == 4
    assert watch.metric("broken_conversations_total") == watch.metric("conversations_total") == 2
    assert watch.metric("lost_thinking_tokens_total", loss="break") == totals.lost_tokens == 240
    assert (watch.metric("first_break_turn_sum"), watch.metric("first_failing_message_index_sum")) == (6, 2)
    watch.assert_all_accounted_for(7)


def test_one_shot_calls_are_not_judged_conversations(api, watch):
    Chat(api.client()).break_once()
    Chat(api.client(), system="Classify.").turn()
    assert [watch.metric(f"{which}conversations_total") for which in ("", "judged_", "broken_")] == [2, 1, 1]


def test_other_kinds_of_finding_are_counted_by_cause_and_are_no_mismatch(api, watch):
    stripping = Chat(api.client()).turns(2)
    stripping.strip_thinking()
    stripping.turn()

    corrupting = Chat(api.client(), system="Be quick.").turns(1)
    corrupting.messages[1]["content"][0]["signature"] = ""
    with pytest.raises(anthropic.BadRequestError):
        corrupting.turn()

    routed = Chat(api.client(), system="Be fair.").turns(1)
    dropped = {"type": "thinking_dropped", "reason": "model_binding_mismatch", "path": "messages.1.content.0"}
    answering(input_transformations=[dropped]).messages.create(**routed.request())

    api.default_reply = lambda _: Reply("Fine.", thinking=None)
    cached = Chat(api.client(), cache_control={"type": "ephemeral"})
    for clock in ("9:00", "9:01"):
        cached.turn(system="Be thorough.\n" * 2000 + f"It is {clock}.")

    for kind, cause in {
        "stripped": "thinking_stripped",
        "corrupted": "signature_corrupted",
        "routing": "model_binding_mismatch",
        "latent": "system_rerendered",
    }.items():
        assert watch.metric("occurrences_total", kind=kind) == watch.metric("occurrences_total", cause=cause) == 1
    totals = watch.report().totals
    assert watch.metric("corrupted_requests_total") == totals.corrupted_requests == 1
    assert watch.metric("wasted_cache_tokens_total", kind="latent") == totals.wasted_cache_tokens > 0
    assert watch.metric("lost_thinking_tokens_total", loss="routing") == totals.routed_tokens > 0
    assert watch.metric("requests_total", verdict="mismatch") == watch.metric("breaks_total") == 0


def test_series_start_at_zero(api, watch):
    watch.start(integration="bot")
    Chat(api.client()).turn()
    prefixwatch.flush()
    labels = {"model": MODEL, "account": "org-local", "integration": "bot", "outcome": "rejected"}
    assert watch.registry.get_sample_value("prefixwatch_breaks_total", labels) == 0


def test_label_values_have_a_cap_and_the_store_does_not(watch):
    chat = Chat(answering())
    for number in range(MAX_VALUES_PER_LABEL + 5):
        with prefixwatch.context(account=f"account-{number}"):
            chat.client.messages.create(**chat.request())
    assert watch.metric("requests_total", account=OVERFLOW) == 5
    assert len(watch.report().by["account"]) == MAX_VALUES_PER_LABEL + 5


def test_the_integration_and_release_fall_back_on_the_service(api, tmp_path):
    watch = Watch(tmp_path / "store.db")
    watch.provider = TracerProvider(resource=Resource({"service.name": "checkout", "service.version": "7"}))
    watch.start()
    Chat(api.client()).break_once()
    (found,) = watch.report().breaks
    assert (found.integration, found.release) == ("checkout", "7")


def test_one_log_line_for_a_break_and_none_for_repeats(api, watch, caplog):
    with prefixwatch.context(integration="two\nlines\x1b[31m"):
        Chat(api.client()).break_once().turns(2, system="Be kind.")
    prefixwatch.flush()
    (line,) = caplog.messages
    assert line.isprintable()
    assert "system_rerendered at system.0" in line
    assert "Fix: Render the system prompt once" in line


def test_a_finding_is_logged_in_full_once_and_then_counted(api, watch, caplog, monkeypatch):
    def break_conversations(number):
        for _ in range(number):
            Chat(api.client()).break_once()
        prefixwatch.flush()

    break_conversations(12)
    monkeypatch.setattr("prefixwatch.telemetry.logline.HOUR", 0)
    break_conversations(1)
    full, *counts = caplog.messages
    assert full.endswith("To see the text: `prefixwatch run --record FILE -- COMMAND`.")
    assert [line.split(" in this process")[0] for line in counts] == [
        f"system_rerendered has now occurred {number} times" for number in (10, 13)
    ]


def test_no_text_signature_or_credential_gets_out(watch, caplog, tmp_path):
    caplog.set_level(logging.DEBUG, "prefixwatch")
    api = StandIn()
    api.default_reply = lambda _: Reply(
        "MARKER-text", [ToolCall("find", {"MARKER-key": "MARKER-input"})], "MARKER-thinking"
    )
    tools = [{"name": "find", "description": "MARKER-description", "input_schema": {"type": "object"}}]
    client = api.client(api_key="MARKER-api-key", base_url="http://user:MARKER-password@stand-in.invalid")
    chat = Chat(client, ENFORCING_MODEL, system="MARKER-role\nMARKER-system", tools=tools)
    chat.messages[0]["content"] = "MARKER-message"
    signature = chat.turn().content[0].signature
    chat.messages[-1]["content"] = [{"type": "tool_result", "tool_use_id": "toolu_1", "content": "MARKER-result"}]
    with client.messages.stream(**chat.request()) as stream:
        chat.append(stream.get_final_message())
    chat.messages[0]["content"] = "MARKER-edited"
    with pytest.raises(anthropic.BadRequestError):
        chat.turn(system="MARKER-role\nMARKER-system-edited", tools=[tools[0] | {"description": "MARKER-other"}])
    report = watch.report()
    assert len(report.breaks[0].edits) == 3

    key = (tmp_path / "store.db.key").read_bytes().strip()
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("store.db*") if path.suffix != ".key")
    spans = json.dumps([span.to_json() for span in watch.spans]).encode()
    for output in (stored, spans, generate_latest(watch.registry), caplog.text.encode(), report.as_json()):
        assert output
        assert not [secret for secret in (b"MARKER", signature[:16].encode(), key) if secret in output]


def test_captured_content_goes_to_the_store_alone(api, watch, caplog):
    watch.start(capture_content=True)
    Chat(api.client(), system="MARKER one").break_once()
    spans = json.dumps([span.to_json() for span in watch.spans])
    assert "MARKER" not in spans + generate_latest(watch.registry).decode() + caplog.text
    assert b"MARKER one" in b"".join(path.read_bytes() for path in watch.store.parent.glob("store.db*"))
