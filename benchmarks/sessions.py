"""Agents' sessions, made up or captured, to play again and again with fresh signatures and ids.

This also runs in the peers' environments, so it needs only Python.
"""

import base64
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.workload import MODEL, Shape, Workload, as_stream

FRESH = "FRESH" + "0" * 11
"""Replaced on each play."""

_SHARED = Path(__file__).parent.parent.parent / "shared"
_CODING_AGENTS = ("claude-code", "openhands", "aider", "deepagents")
_IDS = re.compile(r'\b(?:msg|toolu|req)_\w+|"signature": ?"[^"]+')
_FAILED = re.compile(rb"prefix_binding_mismatch|bound to a different")


class Turn(NamedTuple):
    request: bytes
    status: int
    content_type: str
    response: bytes

    def with_serial(self, serial: bytes) -> "Turn":
        request, response = (each.replace(FRESH.encode(), serial) for each in (self.request, self.response))
        return self._replace(request=request, response=response)


Session = list[Turn]


class Agent(NamedTuple):
    system_lines: int
    tools: int
    turns: int
    result_bytes: int
    events: int = 0
    """Of each reply. 0 for one that isn't streamed."""
    bug: str = ""


_CODING, _FRAMEWORK = Agent(250, 20, 16, 1500, events=40), Agent(2, 2, 8, 400)
MADE_UP = {
    "coding agents": [_CODING, _CODING._replace(system_lines=60, tools=6, turns=10)],
    "frameworks": [_FRAMEWORK, _FRAMEWORK._replace(events=12)],
    "frameworks, broken": [_FRAMEWORK._replace(bug="clock"), _FRAMEWORK._replace(events=12, bug="window")],
}
FOR_SIZE = {"coding agents, broken": [_CODING._replace(bug="clock")]}
CAPTURED = [f"captured {name}" for name in MADE_UP] if (_SHARED / "agents").is_dir() else []


def sessions_of(name: str) -> list[Session]:
    if agents := (MADE_UP | FOR_SIZE).get(name):
        return [_made_up(agent, seed) for seed, agent in enumerate(agents)]
    paths = [path for folder in ("agents", "more-agents") for path in sorted((_SHARED / folder).glob("*.jsonl*"))]
    is_coding = name == "captured coding agents"
    sessions = [_captured(path) for path in paths if path.name.startswith(_CODING_AGENTS) == is_coding]
    if is_coding:
        return sessions
    if name.endswith("broken"):
        return [session for session in sessions if _before_any_break(session) != session]
    return [part for part in map(_before_any_break, sessions) if len(part) > 2]


def plays(sessions: list[Session], random: Random) -> Iterator[Turn]:
    for session in cycle(sessions):
        serial = random.randbytes(len(FRESH) // 2).hex().encode()
        yield from (turn.with_serial(serial) for turn in session)


def _before_any_break(session: Session) -> Session:
    return session[: next((n for n, turn in enumerate(session) if _FAILED.search(turn.response)), len(session))]


def _captured(path: Path) -> Session:
    def marked(body: object) -> bytes:
        text = body if isinstance(body, str) else json.dumps(body)
        return _IDS.sub(lambda found: _fresh(found[0]), text).encode()

    turns = []
    for line in (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).splitlines():
        request, response = (json.loads(line)[side] for side in ("request", "response"))
        body = marked(response.get("body", response))
        content_type = "text/event-stream" if body.startswith(b"event:") else "application/json"
        turns.append(Turn(marked(request.get("body", request)), response.get("status", 200), content_type, body))
    return turns


def _fresh(id: str) -> str:
    """A response's id is stored, so it has its real length."""
    return (f"msg_{zlib.crc32(id.encode()):08x}" if id.startswith("msg_") else id) + FRESH


def _made_up(agent: Agent, seed: int) -> Session:
    """A tool loop with a cache marker that follows the newest turn. Every message is new on each play."""
    words = Workload(Shape(1, 1, 0, 1), broken=False, seed=seed)
    system = "\n".join(words.text(45) for _ in range(agent.system_lines))
    fields = {f"field_{n}": {"type": "string", "description": words.text(80)} for n in range(4)}
    schema = {"type": "object", "properties": fields, "required": ["field_0"]}
    tools = [{"name": f"tool_{n}", "description": words.text(400), "input_schema": schema} for n in range(agent.tools)]
    messages: list[dict] = [{"role": "user", "content": [{"type": "text", "text": words.text(200) + FRESH}]}]
    turns, cached = [], 0
    for number in range(agent.turns):
        is_cut = agent.bug == "window" and number > 3
        sent = [messages[0], *messages[-6:]] if is_cut else messages
        clock = f"\nIt is 09:{number:02} in session {FRESH}." if agent.bug == "clock" else ""
        request = {"model": MODEL, "max_tokens": 4096, "system": [{"type": "text", "text": system + clock}]}
        request |= {"tools": tools, "messages": _with_marker(sent), "thinking": {"type": "adaptive"}}
        body = json.dumps(request | {"stream": bool(agent.events)}).encode()
        is_broken = is_cut or bool(clock)
        tokens, read = len(body) // 4, 0 if is_broken else cached
        reply = _reply(words, range(1, len(sent), 2) if is_broken else range(0), read, tokens - read)
        if agent.events:
            turns.append(Turn(body, 200, "text/event-stream", b"".join(as_stream(reply, agent.events))))
        else:
            turns.append(Turn(body, 200, "application/json", json.dumps(reply).encode()))
        result = {"type": "tool_result", "tool_use_id": reply["content"][-1]["id"]}
        result["content"] = words.text(agent.result_bytes)
        messages += [{"role": "assistant", "content": reply["content"]}, {"role": "user", "content": [result]}]
        cached = tokens
    return turns


def _with_marker(messages: list[dict]) -> list[dict]:
    marked = messages[-1]["content"][-1] | {"cache_control": {"type": "ephemeral"}}
    return [*messages[:-1], {"role": "user", "content": [marked]}]


def _reply(words: Workload, stale: range, read: int, written: int) -> dict:
    signature = base64.b64encode(words.random.randbytes(450)).decode() + FRESH
    call = {"type": "tool_use", "id": words.id("toolu") + FRESH, "name": "tool_0", "input": {"field_0": words.text(40)}}
    usage = {"input_tokens": 3, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    entry = {"type": "thinking_mismatch_allowed", "reason": "prefix_binding_mismatch"}
    return {
        "id": words.id("msg")[: -len(FRESH)] + FRESH,
        "type": "message",
        "role": "assistant",
        "model": MODEL,
        "content": [
            {"type": "thinking", "thinking": "", "signature": signature},
            {"type": "text", "text": words.text(200)},
            call,
        ],
        "stop_reason": "tool_use",
        "usage": usage | {"output_tokens": 200, "output_tokens_details": {"thinking_tokens": 100}},
        "input_transformations": [entry | {"path": f"messages.{n}.content.0"} for n in stale],
    }
