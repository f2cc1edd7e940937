"""A streamed Converse reply reads as the same reply does whole. The shapes are botocore's."""

import json

import pytest

from prefixwatch.wire import converse

CITATION = {"title": "Terms", "location": {"documentChar": {"documentIndex": 0, "start": 0, "end": 9}}}
CALL = {"toolUseId": "t1", "name": "search", "type": "server_tool_use"}


@pytest.mark.parametrize(
    ("block", "start", "deltas"),
    [
        (
            {"citationsContent": {"content": [{"text": "It says so."}], "citations": [CITATION]}},
            None,
            [{"citation": CITATION}, {"text": "It says"}, {"text": " so."}],
        ),
        (
            {"toolResult": {"toolUseId": "t1", "status": "error", "content": [{"text": "No."}, {"json": {"a": 1}}]}},
            {"toolResult": {"toolUseId": "t1", "status": "error"}},
            [{"toolResult": [{"text": "No."}]}, {"toolResult": [{"json": {"a": 1}}]}],
        ),
        (
            {"toolUse": CALL | {"input": {"q": None}}},
            {"toolUse": CALL},
            [{"toolUse": {"input": '{"q":'}}, {"toolUse": {"input": "null}"}}],
        ),
        ({"toolUse": CALL | {"input": {}}}, {"toolUse": CALL}, []),
        ({"reasoningContent": {"redactedContent": "AAAA"}}, None, [{"reasoningContent": {"redactedContent": "AAAA"}}]),
    ],
)
def test_each_kind_of_block(block, start, deltas):
    events = [("messageStart", {"role": "assistant"})] + ([("contentBlockStart", {"start": start})] if start else [])
    events += [("contentBlockDelta", {"delta": delta}) for delta in deltas]
    streamed = converse.assemble([(kind, json.dumps(event).encode()) for kind, event in events])
    whole = converse.read_response(json.dumps({"output": {"message": {"content": [block]}}}).encode())
    assert streamed.content == whole.content
