"""Logs, spans, batches and body folders, with the variants that their producers write."""

import gzip
import json

import pytest

from prefixwatch.testing.events import events_of
from support.captures import BREAK, check, edited, exchanges_in, found, lines, refusal, saved
from support.clouds import to_converse
from support.traffic import Traffic, rejection, text, thinking
from support.watch import MODEL

START = 1_798_794_000
S3 = "s3://logs/AWSLogs/1/BedrockModelInvocationLogs/us-east-1/2027/01/01/09/data"


def invocation(number, request, response, **fields):
    return {
        "schemaType": "ModelInvocationLog",
        "timestamp": f"2027-01-01T09:00:0{number}Z",
        "accountId": "111111111111",
        "identity": {"arn": "arn:aws:sts::111111111111:assumed-role/support-bot/i-1"},
        "region": "us-east-1",
        "operation": "InvokeModel",
        "modelId": f"us.anthropic.{MODEL}",
        "input": {"inputBodyJson": request},
        "output": {"outputBodyJson": response},
    } | fields


def bedrock(**fields):
    return [invocation(number, *pair, **fields) for number, pair in enumerate(edited())]


@pytest.mark.parametrize(
    "export",
    [
        lines,
        lambda records: {"events": [{"message": json.dumps(each)} for each in records]},
        lambda records: {
            "logEvents": [{"message": "Permissions are set."}] + [{"message": json.dumps(r)} for r in records]
        },
        lambda records: b"".join(b"2027-01-01T09:00:00.000Z " + lines([each]) for each in records),
    ],
)
def test_bedrock_from_s3_and_cloudwatch(tmp_path, export):
    records = bedrock()
    message = records[2]["output"]["outputBodyJson"] | {"stop_reason": "end_turn", "stop_sequence": None}
    records[2]["output"]["outputBodyJson"] = list(events_of(message))
    other = invocation(4, {"inputText": "Hi."}, {}, modelId="amazon.titan-embed-text-v2:0")
    assert found(saved(tmp_path, export([*records, other]))) == [BREAK]


def test_a_cut_cloudwatch_event_costs_no_other(tmp_path):
    events = [{"message": json.dumps(each)} for each in bedrock()]
    exchanges, (message,) = exchanges_in(saved(tmp_path, {"events": [{"message": '{"schemaType": "Mo'}, *events]}))
    assert (len(exchanges), "an entry can't be read" in message) == (3, True)


def test_bedrock_labels_and_errors(tmp_path):
    records = [
        bedrock(requestMetadata={"release": "1.2"})[0],
        invocation(1, None, None, errorCode="ThrottlingException"),
    ]
    (first, throttled), messages = exchanges_in(saved(tmp_path, lines(records)))
    assert (first.started, first.client, first.cloud_account) == (START, "support-bot", "111111111111")
    assert (first.labels.release, throttled.status, messages) == ("1.2", 429, [])


def test_bedrock_logs_only_the_code_of_a_rejection_so_the_break_is_predicted(tmp_path):
    *answered, last = bedrock()
    rejected = last | {"errorCode": "ValidationException", "output": None}
    assert found(saved(tmp_path, lines([*answered, rejected]))) == [(3, "predicted", "system_rerendered")]


def test_bedrock_bodies_in_s3_are_read_or_asked_for(tmp_path):
    records = bedrock()
    moved = {f"{n}_input.json.gz": each.pop("input")["inputBodyJson"] for n, each in enumerate(records)}
    saved(tmp_path, lines(r | {"input": {"inputBodyS3Path": f"{S3}/{n}"}} for r, n in zip(records, moved, strict=True)))
    assert "moved a body of over 100 KB to S3" in refusal(tmp_path)
    for name, body in moved.items():
        saved(tmp_path, gzip.compress(json.dumps(body).encode()), f"data/{name}")
    assert found(tmp_path) == found(tmp_path / "traffic.jsonl") == [BREAK]
    assert len(exchanges_in(tmp_path)[0]) == 3


def test_bedrock_without_text_delivery_is_refused(tmp_path):
    assert "Turn on text delivery" in refusal(saved(tmp_path, lines(bedrock(input={"inputTokenCount": 9}))))


def test_an_image_that_converse_logs_at_a_new_path_each_time_is_no_edit(tmp_path):
    records = []
    for number, each in enumerate(Traffic().turns(3).captured):
        messages = [m | {"content": list(map(to_converse, m["content"]))} for m in each["request"]["body"]["messages"]]
        messages[0]["content"].append({"image": {"source": {"s3Uri": f"{S3}/{number}_input_0.png"}}})
        reply = {"output": {"message": {"content": list(map(to_converse, each["response"]["body"]["content"]))}}}
        records.append(invocation(number, {"messages": messages}, reply, operation="ConverseStream"))
    report = json.loads(check("--json", saved(tmp_path, lines(records))).stdout)
    assert (report["breaks"], report["totals"]["unknown"], report["conversations"]) == ([], 0, 1)


def as_chat(message):
    blocks = {kind: [b for b in message["content"] if b["type"] == kind] for kind in ("thinking", "text", "tool_use")}
    if result := next((block for block in message["content"] if block["type"] == "tool_result"), None):
        return {"role": "tool", "tool_call_id": result["tool_use_id"], "content": result["content"]}
    calls = [
        {"id": b["id"], "function": {"name": b["name"], "arguments": json.dumps(b["input"])}}
        for b in blocks["tool_use"]
    ]
    return {
        "role": message.get("role", "assistant"),
        "content": "".join(block["text"] for block in blocks["text"]),
        "thinking_blocks": blocks["thinking"],
        "tool_calls": calls,
        "provider_specific_fields": {"input_transformations": message.get("input_transformations")},
    }


def payload(number, request, response, call_type="anthropic_messages", **fields):
    messages = [{"role": "system", "content": request["system"]}]
    messages += map(as_chat, request["messages"]) if call_type == "acompletion" else request["messages"]
    if call_type == "pass_through_endpoint":
        messages = [{"role": "user", "content": json.dumps(request)}]
    usage = {"prompt_tokens": 30, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 7}
    return {
        "id": response["id"],
        "call_type": call_type,
        "startTime": START + number,
        "model": MODEL,
        "messages": messages,
        "model_parameters": {"tools": request["tools"]},
        "response": {"id": response["id"], "choices": [{"message": as_chat(response)}], "usage": usage},
    } | fields


def litellm(**fields):
    return [payload(number, *pair, **fields) for number, pair in enumerate(edited())]


@pytest.mark.parametrize("call_type", ["anthropic_messages", "acompletion", "pass_through_endpoint"])
def test_litellm(tmp_path, call_type):
    records = litellm(call_type=call_type)
    others = [records[0] | {"model": "gpt-5"}, records[0] | {"cache_hit": True}]
    path = saved(tmp_path, records + others)
    assert (found(path), len(exchanges_in(path)[0])) == ([BREAK], 3)


def test_litellm_labels_and_usage(tmp_path):
    fields = {"metadata": {"user_api_key_alias": "bot"}, "user_agent": "claude-cli/2.1.0 (cli)", "session_id": "s1"}
    (first, *_), _ = exchanges_in(saved(tmp_path, lines(litellm(**fields))))
    assert (first.started, first.client, first.user_agent, first.session) == (START, "bot", fields["user_agent"], "s1")
    assert json.loads(first.response)["usage"]["input_tokens"] == 3


@pytest.mark.parametrize("call_type", ["anthropic_messages", "acompletion"])
@pytest.mark.parametrize("after", [[], [text("After.")]])
def test_litellm_says_how_much_text_came_before_the_thinking(tmp_path, call_type, after):
    traffic = Traffic()
    for _ in range(3):
        traffic.send(text("Before."), thinking(), *after)
    records = [
        payload(n, each["request"]["body"], each["response"]["body"], call_type)
        for n, each in enumerate(traffic.captured)
    ]
    for record in records:
        for message in (*record["messages"], record["response"]["choices"][0]["message"]):
            for block in message.get("thinking_blocks", ()):
                block["text_offset"] = 7 if after else "7"
    path = saved(tmp_path, records)
    report, (*_, last) = json.loads(check("--json", path).stdout), exchanges_in(path)[0]
    assert (report["findings"], report["totals"]["predicted_clean"]) == ([], 2)
    assert json.loads(bytes(last.request))["messages"][1]["content"][0] == text("Before.")


def test_litellm_losing_the_order_of_a_replys_blocks_is_no_edit(tmp_path):
    traffic = Traffic().send().send(thinking(), text("First."), thinking(), text("Second.")).turns(2)
    pairs = [(each["request"]["body"], each["response"]["body"]) for each in traffic.captured]
    report = json.loads(check("--json", saved(tmp_path, [payload(n, *pair) for n, pair in enumerate(pairs)])).stdout)
    assert (report["findings"], report["conversations"]) == ([], 1)


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ("[{'role': ...truncated by litellm, this logger does not support large content", "cut this payload short"),
        ([{"role": "user", "content": "a... (litellm_truncated skipped 9 chars. ) ...z"}], "cut this payload short"),
        ([{"role": "user", "content": "redacted-by-litellm"}], "turn_off_message_logging"),
    ],
)
def test_litellm_without_whole_messages_is_refused(tmp_path, messages, words):
    assert words in refusal(saved(tmp_path, lines(litellm(messages=messages))))


def attributes(values):
    return [{"key": key, "value": {"stringValue": value}} for key, value in values.items() if value is not None]


def span(number, request, response, **changes):
    values = {"openinference.span.kind": "LLM", "llm.model_name": MODEL, "session.id": "s1"}
    values |= {"input.value": json.dumps(request), "output.value": json.dumps(response)} | changes
    return {"startTimeUnixNano": str((START + number) * 10**9), "attributes": attributes(values)}


def traces(spans, scope="openinference.instrumentation.anthropic"):
    resource = {"attributes": attributes({"service.name": "bot", "service.version": "1.2"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": scope}, "spans": spans}]}]}


def spans(**changes):
    return [span(number, *pair, **changes) for number, pair in enumerate(edited())]


def test_spans_among_those_of_a_framework(tmp_path):
    own = [*spans(), {"name": "GET /"}]
    path = saved(tmp_path, lines([traces(spans(), "openinference.instrumentation.langchain"), traces(own)]))
    (first, *_), _ = exchanges_in(path)
    assert found(path) == [BREAK]
    assert (first.started, first.labels.integration, first.labels.release, first.session) == (START, "bot", "1.2", "s1")


def test_spans_without_outputs_are_predicted_and_an_error_is_the_apis_word(tmp_path):
    hidden = spans(**{"output.value": "__REDACTED__"})
    assert found(saved(tmp_path, traces(hidden))) == [(3, "predicted", "system_rerendered")]
    hidden[2]["status"] = {"code": 2, "message": f"BadRequestError: Error code: 400 - {rejection()}"}
    assert found(saved(tmp_path, traces(hidden))) == [(3, "rejected", "system_rerendered")]


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (traces([{"attributes": attributes({"gen_ai.request.model": MODEL})}] * 3), "hold no signatures"),
        (traces(spans(), "openinference.instrumentation.langchain"), "a framework's messages"),
        (traces(spans(**{"input.value": "__REDACTED__"})), "OPENINFERENCE_HIDE_INPUTS"),
        (traces(spans(**{"input.value": '{"messages": [{"ro'})), "cut short"),
        (traces(spans(**{"input.value": '{"messages": ["ThinkingBlock(signature=1)"]}'})), "as Python printed"),
        (traces([s | {"droppedAttributesCount": 9} for s in spans(**{"input.value": None})]), "COUNT_LIMIT"),
        ({"resourceLogs": []}, "OTEL_LOG_RAW_API_BODIES"),
        ({"type": "assistant", "sessionId": "s", "message": {"content": []}}, "a Claude Code transcript"),
    ],
)
def test_what_cannot_hold_the_answer_is_refused(tmp_path, document, words):
    assert words in refusal(saved(tmp_path, document))


def raw_bodies(folder, pairs):
    index = []
    for number, (request, response) in enumerate(pairs):
        names = {"request_file": f"{9 - number}f.request.json", "response_file": f"req_{number}.response.json"}
        for body, name in zip((request, response), names.values(), strict=True):
            saved(folder, body, name)
        index.append({"timestamp": f"2027-01-01T09:00:0{number}.000Z", "session_id": "s1"} | names)
    return saved(folder, lines(index), "index.jsonl")


def test_claude_code_by_its_folder_by_its_index_and_without_one(tmp_path):
    index = raw_bodies(tmp_path, edited())
    assert found(tmp_path) == found(index) == [BREAK]
    assert [(each.started - START, each.session) for each in exchanges_in(tmp_path)[0]] == [(n, "s1") for n in range(3)]
    index.unlink()
    assert (found(tmp_path), len(exchanges_in(tmp_path)[0])) == ([(1, *BREAK[1:])], 3)


def test_claude_code_request_that_got_no_response(tmp_path):
    *answered, (last, _) = edited()
    raw_bodies(tmp_path, answered)
    saved(tmp_path, last, "0f.request.json")
    assert [each[1:] for each in found(tmp_path)] == [("predicted", "system_rerendered")]
    (tmp_path / "9f.request.json").unlink()
    assert "index.jsonl:1: the request's file, which the index names, is missing" in check(tmp_path).stderr


def test_claude_code_erasing_redacted_thinking_is_no_edit(tmp_path):
    traffic = Traffic()
    for _ in range(4):
        traffic.send({"type": "redacted_thinking", "data": "<REDACTED>"}, thinking("<REDACTED>"), text("Yes."))
    raw_bodies(tmp_path, [(each["request"]["body"], each["response"]["body"]) for each in traffic.captured[:-1]])
    saved(tmp_path, traffic.captured[-1]["request"]["body"], "unanswered.request.json")
    assert found(tmp_path) == []


def test_an_index_cannot_name_a_file_elsewhere(tmp_path):
    saved(tmp_path, edited()[0][0], "a.request.json")
    index = saved(tmp_path, {"request_file": "../a.request.json", "response_file": None}, "logs/index.jsonl")
    assert "is missing" in refusal(index)


def batch(pairs):
    requests = [{"custom_id": f"r{n}", "params": request} for n, (request, _) in enumerate(pairs)]
    results = [{"custom_id": f"r{n}", "result": {"type": "succeeded", "message": r}} for n, (_, r) in enumerate(pairs)]
    return requests, results


@pytest.mark.parametrize("names", [("{}/in.jsonl", "{}/msgbatch_x.jsonl"), ("{}-requests.jsonl", "{}-results.jsonl")])
def test_batches_that_reuse_their_custom_ids(tmp_path, names):
    for turn, pair in zip("cba", edited(), strict=True):
        for name, records in zip(names, batch([pair]), strict=True):
            saved(tmp_path, lines(records), name.format(turn))
    assert [each[1:] for each in found(tmp_path)] == [BREAK[1:]]


def test_a_submitted_batch_with_results_that_failed(tmp_path):
    pairs = edited()
    requests, results = batch([*pairs, pairs[0]])
    results[2]["result"], results[3]["result"] = {"type": "errored", "error": rejection()}, {"type": "expired"}
    paths = saved(tmp_path, lines(results[::-1])), saved(tmp_path, {"requests": requests}, "batch.json")
    assert found(*paths) == [(3, "rejected", "system_rerendered")]


def test_a_batch_whose_thinking_came_from_elsewhere_is_still_ordered(tmp_path):
    requests, results = batch([(request, response | {"content": [thinking()]}) for request, response in edited()])
    assert found(saved(tmp_path, lines(requests[::-1] + results))) == [(1, *BREAK[1:])]
