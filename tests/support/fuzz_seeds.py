"""Sound inputs for each fuzz target, as JSON that can be mutated and as bytes."""

import base64
import json

import yaml

from prefixwatch.testing.events import events_of
from support.clouds import converse_frames, frame, to_converse
from support.traffic import (
    Traffic,
    assistant,
    call,
    image,
    listed,
    rejection,
    result,
    system_message,
    text,
    thinking,
    user,
)

_USE = call()
_BLOCK = {"type": "thinking", "thinking": "", "signature": "s"}
MESSAGE = {"id": "m", "model": "claude-fable-5-1", "stop_reason": "", "usage": {}, "input_transformations": listed(0)}
MESSAGE["content"] = [
    {"type": "compaction", "content": "c"},
    {"type": "fallback", "to": {"model": "x"}},
    thinking(),
    text("é"),
    _USE,
]
EVENTS = list(events_of(MESSAGE))
REQUEST = Traffic(
    system=[text("It is 2027-01-01.")], messages=[user("Hi.", image()), assistant(_USE), user(result(_USE, "x"))]
).body
REPLAY = REQUEST | {"system": "Other.", "messages": [*REQUEST["messages"][1:], system_message("x"), assistant(_BLOCK)]}
CONVERSE = {
    "messages": [
        {
            "role": "assistant",
            "content": [to_converse(_BLOCK), to_converse(_USE), {"toolResult": {"content": [{"json": {}}]}}],
        }
    ]
}
CONVERSE["toolConfig"] = {"tools": [{"toolSpec": {"name": "t", "inputSchema": {"json": {}}}}]}
_EXCHANGE = {
    "request": {"uri": "/v1/messages", "body": json.dumps(REPLAY)},
    "response": {"status": {"code": 200}, "body": {"string": json.dumps(MESSAGE)}},
}
_HAR_REQUEST = {
    "url": "/v1/messages",
    "headers": [{"name": "a", "value": "b"}],
    "postData": {"text": json.dumps(REQUEST)},
}
CAPTURES = [
    *Traffic(entries=[]).send().send(system="Other.", entries=listed(1)).reject().captured,
    REQUEST,
    {"request": REPLAY, "conversation_id": 1, "time": "2027-01-01"},
    {"interactions": [_EXCHANGE]},
    {
        "log": {
            "entries": [
                {
                    "request": _HAR_REQUEST,
                    "response": {"status": 200, "content": {"text": "e30=", "encoding": "base64"}},
                }
            ]
        }
    },
]


def sse(events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


def lines(records):
    return "\n".join(map(json.dumps, records)).encode()


SEEDS = {
    "stream": [
        sse(EVENTS),
        lines([MESSAGE]),
        b"".join(frame("chunk", {"bytes": base64.b64encode(lines([event])).decode()}) for event in EVENTS),
        b"".join(converse_frames([to_converse(_BLOCK), {"text": "x"}], {"input_transformations": listed(0)})),
        lines([{"output": {"message": CONVERSE["messages"][0]}}]),
    ],
    "error": [lines([rejection(hint="The `system` prompt differs.")]), b"invalid beta flag"],
    "request": [lines([REQUEST, REPLAY]), lines([CONVERSE, CONVERSE])],
    "capture": [
        *(lines([each]) for each in CAPTURES),
        lines(CAPTURES),
        lines([CAPTURES[:2]]),
        yaml.safe_dump(CAPTURES[-2]).encode(),
        sse(EVENTS),
    ],
}
