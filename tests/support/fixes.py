"""Runs an application against the stand-in, and says what `prefixwatch check` finds in its traffic."""

import json
import time
from itertools import pairwise, takewhile

import httpx2
from typer.testing import CliRunner

from prefixwatch.cli.main import app
from prefixwatch.testing import Reply, StandIn, ToolCall
from prefixwatch.testing.events import as_sse, events_of
from prefixwatch.testing.standin import Response
from prefixwatch.wire.rejections import BETA

TOKENS_PER_MESSAGE = 80_000
"""So that a few turns pass the thresholds that the fixes are printed with."""
_JSON = {"content-type": "application/json"}
# Strands starts a new event loop for each call, and would retry after finding a connection from the last one.
_STREAM = {"content-type": "text/event-stream", "connection": "close"}


def blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def types(message):
    return [block["type"] for block in blocks(message)]


class StrictApi(StandIn):
    """Calls a tool once for each question, compacts at a threshold, and notes each documented rule that is broken."""

    def __init__(self, capture, *, thinking="", summaries_fail=False, **options):
        super().__init__(**options)
        self.capture, self.summaries_fail = capture, summaries_fail
        self.default_reply = lambda request: _reply_to(request, thinking)
        self.requests, self.violations, self.rejections, self.compactions = [], [], 0, 0
        self.user_agent = ""

    def handle(self, method, url, headers, body):
        if "/v1/files" in url:
            return Response(200, _JSON, [b'{"id": "file_1", "type": "file"}'])
        if "/count_tokens" in url:
            return super().handle(method, url, headers, body)
        request = json.loads(body)
        self.requests.append(request)
        betas = headers.get("anthropic-beta", "")
        self.violations += _violations(request, betas)
        headers = {"user-agent": headers.get("user-agent", ""), "anthropic-beta": f"{betas},{BETA}".strip(",")}
        self.user_agent = headers["user-agent"]
        response = super().handle(method, url, headers, json.dumps(request | {"stream": False}).encode())
        message = json.loads(response.chunks[0])
        if response.status == 200:
            self._compact(request, message)
        else:
            self.rejections += 1
        exchange = {
            "time": time.time(),
            "url": url,
            "request": {"headers": headers, "body": request | {"stream": False}},
            "response": {"status": response.status, "headers": response.headers, "body": message},
        }
        with self.capture.open("a") as file:
            print(json.dumps(exchange), file=file)
        if request.get("stream") and response.status == 200:
            return Response(200, _STREAM, [as_sse(event) for event in events_of(message)])
        return Response(response.status, _JSON, [json.dumps(message).encode()])

    def _compact(self, request, message):
        message["usage"]["input_tokens"] = _input_tokens(request)
        if "compaction" in request and self.summaries_fail:
            message |= {"content": [], "stop_reason": "max_tokens"}
        elif _passes_threshold(request):
            message["content"].insert(0, {"type": "compaction", "content": "A summary of the conversation."})
        self.compactions += "compaction" in types(message)

    def transport(self):
        def handle(request):
            response = self.handle(request.method, str(request.url), request.headers, request.read())
            return httpx2.Response(response.status, headers=response.headers, content=b"".join(response.chunks))

        return httpx2.MockTransport(handle)

    def findings(self):
        result = CliRunner().invoke(app, ["check", "--json", str(self.capture)], catch_exceptions=False)
        assert result.exit_code in (0, 1), result.output
        found = {(finding["kind"], finding["cause"]) for finding in json.loads(result.stdout)["findings"]}
        return found - {("cache", "history_unmarked")}  # These applications don't use the prompt cache.

    def all_replayed(self):
        return [block for request in self.requests for message in request["messages"] for block in blocks(message)]


def _input_tokens(request):
    messages = request["messages"]
    start = max((n for n, message in enumerate(messages) if "compaction" in types(message)), default=0)
    return TOKENS_PER_MESSAGE * (len(messages) - start)


def _passes_threshold(request):
    """Whatever trigger is asked for, it is passed after eight messages, so that a few turns stand between summaries."""
    edits = (request.get("context_management") or {}).get("edits", [])
    return (
        any(edit["type"] == "compact_20260112" for edit in edits) and _input_tokens(request) >= 8 * TOKENS_PER_MESSAGE
    )


def _reply_to(request, thinking):
    # The stand-in signs a reply before a compaction block is put in front of it, so that reply has no thinking.
    is_shown = request.get("thinking", {}).get("display") == "summarized"
    thinking = None if _passes_threshold(request) else "Hmm." if is_shown else thinking
    newest = takewhile(lambda message: message["role"] != "assistant", reversed(request["messages"]))
    has_result = any("tool_result" in types(message) for message in newest)
    tools = [tool["name"] for tool in request.get("tools", []) if "input_schema" in tool and _takes_nothing(tool)]
    if tools and not has_result and request.get("tool_choice", {}).get("type") != "none":
        return Reply("Looking.", [ToolCall(tools[0])], thinking)
    return Reply(f"Reply {len(request['messages'])}.", thinking=thinking)


def _takes_nothing(tool):
    return not tool["input_schema"].get("required")


def _violations(request, betas):
    messages = request["messages"]
    every_block = [block for message in messages for block in blocks(message)]
    edits = [edit["type"] for edit in (request.get("context_management") or {}).get("edits", [])]
    needed = {
        "compact-2026-09-04": "compaction" in request
        or any(block["type"] == "compaction" and block.get("signature") for block in every_block),
        "compact-2026-01-12": "compact_20260112" in edits,
        "context-management-2025-06-27": "clear_tool_uses_20250919" in edits,
        "mid-conversation-system-clear-at-2026-08-21": any("clear_at" in message for message in messages),
        "mid-conversation-tool-changes-2026-07-01": any(block["type"] == "tool_addition" for block in every_block),
    }
    yield from (f"lacks the beta {beta}" for beta, is_needed in needed.items() if is_needed and beta not in betas)
    if not all(message["content"] for message in messages):
        yield "an empty message"
    if "compaction" in request and "tool_use" in types(messages[-1]):
        yield "compaction in the middle of a tool round"
    for before, after in pairwise(messages):
        calls = {block["id"] for block in blocks(before) if block["type"] == "tool_use"}
        if calls != {block["tool_use_id"] for block in blocks(after) if block["type"] == "tool_result"}:
            yield "tool calls and results don't match"
        if after["role"] == "system" and before["role"] != "user":
            yield "a system message that doesn't follow a user turn"
