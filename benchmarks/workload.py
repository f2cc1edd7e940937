"""Growing conversations with fresh signatures. This also runs in the peers' environments, so it needs only Python."""

import base64
import json
import random
from dataclasses import dataclass, replace
from itertools import count, pairwise

MODEL = "claude-fable-5-1"
_WORDS = [
    "order",
    "refund",
    "schema",
    "ledger",
    "cache",
    "parser",
    "deploy",
    "branch",
    "queue",
    "token",
    "the",
    "a",
    "of",
]


@dataclass(frozen=True)
class Shape:
    first_turn: int
    last_turn: int
    """A conversation is measured between these turns. Turn n sends 2n - 1 messages."""
    text_bytes: int
    """Of each message."""
    conversations: int
    """Interleaved."""
    events: int = 0
    image_bytes: int = 0
    system_lines: int = 6


_SMALL, _MEDIUM, _LARGE = Shape(1, 3, 400, 50), Shape(40, 60, 1700, 20), Shape(290, 310, 3100, 6)
SHAPES = {
    "small": _SMALL,
    "medium": _MEDIUM,
    "large": _LARGE,
    "stream": replace(_SMALL, events=500),
    "images": Shape(1, 10, 400, 10, image_bytes=200_000),
}


class Workload:
    """With `broken`, the system prompt holds a clock, so every turn is a break."""

    def __init__(self, shape: Shape, broken: bool, seed: int = 0) -> None:
        self.shape, self.broken = shape, broken
        self.random = random.Random(seed)
        self._clock = count()
        self._words = " ".join(self.random.choices(_WORDS, k=50_000))
        self._system = "\n".join(f"Rule {n}: {self.text(50)}" for n in range(shape.system_lines))

    def text(self, size: int) -> str:
        start = self.random.randrange(len(self._words) - size)
        return f"{self._words[start : start + size]} {self.random.random()}"

    def id(self, kind: str) -> str:
        return f"{kind}_{self.random.randbytes(12).hex()}"

    def begin(self) -> list[dict]:
        messages = [self._question()]
        for _ in range(self.shape.first_turn - 1):
            messages += [{"role": "assistant", "content": self._answer()}, self._question()]
        return messages

    def is_over(self, messages: list[dict]) -> bool:
        return len(messages) > 2 * self.shape.last_turn

    def step(self, messages: list[dict]) -> tuple[dict, dict]:
        """The next request and its response. The conversation grows by both."""
        tick = next(self._clock) if self.broken else 0
        clock = f"\nThe time is {tick // 3600 % 24:02}:{tick // 60 % 60:02}:{tick % 60:02}."
        request = {"model": MODEL, "max_tokens": 1024, "system": self._system + clock, "messages": list(messages)}
        stale = range(1, len(messages), 2) if self.broken else ()
        response = {
            "id": self.id("msg"),
            "type": "message",
            "role": "assistant",
            "model": MODEL,
            "content": self._answer(),
        }
        response["stop_reason"] = "end_turn"
        details = {"thinking_tokens": 100}
        response["usage"] = {"input_tokens": 9, "output_tokens": 200, "output_tokens_details": details}
        response["input_transformations"] = [
            {
                "type": "thinking_mismatch_allowed",
                "reason": "prefix_binding_mismatch",
                "path": f"messages.{n}.content.0",
            }
            for n in stale
        ]
        messages += [{"role": "assistant", "content": response["content"]}, self._question()]
        return request, response

    def interleaved(self):
        """Steps without end, from conversations that begin again as they finish."""
        conversations = [self.begin() for _ in range(self.shape.conversations)]
        while True:
            for index, messages in enumerate(conversations):
                yield self.step(messages)
                if self.is_over(messages):
                    conversations[index] = self.begin()

    def _question(self) -> dict:
        content = [{"type": "text", "text": self.text(self.shape.text_bytes)}]
        if self.shape.image_bytes:
            data = base64.b64encode(self.random.randbytes(self.shape.image_bytes)).decode()
            content.append({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}})
        return {"role": "user", "content": content}

    def _answer(self) -> list[dict]:
        text = {"type": "text", "text": self.text(self.shape.text_bytes)}
        signature = base64.b64encode(self.random.randbytes(300)).decode()
        return [{"type": "thinking", "thinking": "", "signature": signature}, text]


def as_stream(message: dict, events: int) -> list[bytes]:
    thinking, text = message["content"][0], message["content"][1]["text"]
    cuts = [len(text) * n // (events - 8) for n in range(events - 7)]
    stream = [
        {"type": "message_start", "message": message | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": thinking | {"signature": ""}},
        {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "signature_delta", "signature": thinking["signature"]},
        },
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}},
        *(
            {"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": text[a:b]}}
            for a, b in pairwise(cuts)
        ),
        {"type": "content_block_stop", "index": 1},
        *(event for call in message["content"][2:] for event in _call_events(call)),
        {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]},
        {"type": "message_stop"},
    ]
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in stream]


def _call_events(call: dict) -> list[dict]:
    delta = {"type": "input_json_delta", "partial_json": json.dumps(call["input"])}
    return [
        {"type": "content_block_start", "index": 2, "content_block": call | {"input": {}}},
        {"type": "content_block_delta", "index": 2, "delta": delta},
        {"type": "content_block_stop", "index": 2},
    ]
