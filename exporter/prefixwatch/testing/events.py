"""Writes a message as the events of a stream."""

from collections.abc import Iterator

import msgspec

from prefixwatch.wire.jsonio import Json

_DELTA_CHARACTERS = 24


def events_of(message: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        opening, deltas = _split(block)
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": message["usage"]}
    yield {"type": "message_stop"}


def as_sse(event: Json) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (event["type"].encode(), msgspec.json.encode(event))


def _split(block: Json) -> tuple[Json, list[Json]]:
    match block["type"]:
        case "text":
            return block | {"text": ""}, _deltas("text_delta", "text", block["text"])
        case "thinking":
            signature = {"type": "signature_delta", "signature": block["signature"]}
            deltas = _deltas("thinking_delta", "thinking", block["thinking"])
            return block | {"thinking": "", "signature": ""}, [*deltas, signature]
        case "tool_use":
            tool_input = msgspec.json.encode(block["input"]).decode()
            return block | {"input": {}}, _deltas("input_json_delta", "partial_json", tool_input)
    return block, []


def _deltas(kind: str, field: str, text: str) -> list[Json]:
    return [{"type": kind, field: text[n : n + _DELTA_CHARACTERS]} for n in range(0, len(text), _DELTA_CHARACTERS)]
