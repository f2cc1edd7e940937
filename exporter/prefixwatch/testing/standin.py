"""A stand-in for the Messages API that signs thinking blocks and applies the prefix check in every mode."""

import secrets
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import httpx2
import msgspec
from msgspec import Struct

from prefixwatch.model.transformations import DROPPED
from prefixwatch.testing.binding import Binder, RefusalError, Routing, new_signature
from prefixwatch.testing.events import as_sse, events_of
from prefixwatch.testing.prompt_cache import BYTES_PER_TOKEN, PromptCache, check_markers
from prefixwatch.testing.script import Reply
from prefixwatch.wire.jsonio import UNREADABLE, Json
from prefixwatch.wire.models import always_enforces, plain_name
from prefixwatch.wire.rejections import BETA
from prefixwatch.wire.request import parse_request

if TYPE_CHECKING:
    import anthropic

_BATCHES = "/v1/messages/batches"
_ERROR_TYPES = {400: "invalid_request_error", 404: "not_found_error", 429: "rate_limit_error", 529: "overloaded_error"}


class Response(Struct):
    status: int
    headers: dict[str, str]
    chunks: list[bytes]


class StandIn:
    """Safe to share between threads. Its attributes may be changed between requests."""

    def __init__(self, *, enforce: bool = False, organization: str = "org-local", refuse_beta: bool = False) -> None:
        self.enforce = enforce
        """Act as a newer account, on which every checking model answers a mismatch with a 400."""
        self.organization = organization
        self.refuse_beta = refuse_beta
        self.default_reply: Callable[[Json], Reply] = lambda request: Reply(
            f"Reply {len(request['messages']) // 2 + 1}."
        )
        """Asked for the reply to a request's body when the script has run out."""
        self.on_exchange: Callable[[str, Mapping[str, str], bytes, Response], None] | None = None
        self.prompt_cache = PromptCache()
        self._script: deque[Reply] = deque()
        self._binder = Binder()
        self._batches: dict[str, list[Json]] = {}
        self._lock = threading.RLock()

    def script(self, *replies: Reply | str) -> None:
        """Queue the next replies. A request that is rejected uses none up."""
        self._script.extend(Reply(reply) if isinstance(reply, str) else reply for reply in replies)

    def client(self, **options: Any) -> "anthropic.Anthropic":
        """A real SDK client whose requests stay in this process."""
        client: anthropic.Anthropic = _sdk().Anthropic(
            **_CLIENT | options, http_client=httpx2.Client(transport=self.transport())
        )
        return client

    def async_client(self, **options: Any) -> "anthropic.AsyncAnthropic":
        client: anthropic.AsyncAnthropic = _sdk().AsyncAnthropic(
            **_CLIENT | options, http_client=httpx2.AsyncClient(transport=self.transport())
        )
        return client

    def transport(self) -> httpx2.MockTransport:
        def handle(request: httpx2.Request) -> httpx2.Response:
            response = self.handle(request.method, str(request.url), request.headers, request.content)
            return httpx2.Response(response.status, headers=response.headers, stream=Chunks(response.chunks))

        return httpx2.MockTransport(handle)

    def handle(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        """`headers` is looked up in lower case."""
        with self._lock:
            sent = {"request-id": f"req_{secrets.token_hex(12)}", "anthropic-organization-id": self.organization}
            betas = frozenset(headers.get("anthropic-beta", "").replace(",", " ").split())
            try:
                status, kind, chunks = 200, *self._route(method, url, betas, body)
            except RefusalError as refusal:
                status, kind, chunks = refusal.status, *_json(_error(refusal))
            response = Response(status, sent | {"content-type": kind}, chunks)
            if self.on_exchange:
                self.on_exchange(url, headers, body, response)
            return response

    def _route(self, method: str, url: str, betas: frozenset[str], body: bytes) -> tuple[str, list[bytes]]:
        origin, _, rest = url.partition("?")[0].rpartition("/v1/")
        path = f"/v1/{rest}"
        if BETA in betas and self.refuse_beta:
            raise RefusalError(f"Unexpected value(s) `{BETA}` for the `anthropic-beta` header.")
        batch, _, part = path.removeprefix(f"{_BATCHES}/").partition("/")
        try:
            if (method, path) == ("POST", "/v1/messages"):
                message, streams = self._message(body, betas)
                return ("text/event-stream", list(map(as_sse, events_of(message)))) if streams else _json(message)
            if (method, path) == ("POST", "/v1/messages/count_tokens"):
                self._message(body, betas, only_check=True)
                return _json({"input_tokens": len(body) // BYTES_PER_TOKEN})
            if (method, path) == ("POST", _BATCHES):
                batch = f"msgbatch_{secrets.token_hex(12)}"
                self._batches[batch] = [
                    self._batch_result(item, betas) for item in msgspec.json.decode(body)["requests"]
                ]
                return _json(_batch(origin, batch))
        except (*UNREADABLE, KeyError, TypeError, AttributeError) as error:
            raise RefusalError(f"The request body is invalid: {error}") from None
        if method == "GET" and batch in self._batches:
            lines = [msgspec.json.encode(result) + b"\n" for result in self._batches[batch]]
            return ("application/x-jsonl", lines) if part == "results" else _json(_batch(origin, batch))
        raise RefusalError("Not found.", 404)

    def _batch_result(self, item: Json, betas: frozenset[str]) -> Json:
        try:
            result = {
                "type": "succeeded",
                "message": self._message(msgspec.json.encode(item["params"]), betas, "drop_block")[0],
            }
        except RefusalError as refusal:
            result = {"type": "errored", "error": _error(refusal)}
        return {"custom_id": item["custom_id"], "result": result}

    def _message(
        self, body: bytes, betas: frozenset[str], unset: str = "", *, only_check: bool = False
    ) -> tuple[Json, bool]:
        request, fields = parse_request(body), msgspec.json.decode(body)
        if request.mismatch_behavior and BETA not in betas:
            raise RefusalError(
                f"thinking.{fields['thinking'].get('type')}.block_binding: Extra inputs are not permitted"
            )
        routing = Routing(plain_name(fields["model"]), self.organization, betas)
        unset = unset or ("error" if self.enforce or always_enforces(routing.model) else "allow")
        check_markers(fields)
        self._binder.check_integrity(fields["messages"])
        prefix = self._binder.prefix_of(request, routing)
        entries = self._binder.check(prefix, routing, request.mismatch_behavior or unset)
        if only_check:
            return {}, False

        if request.compaction is not None:
            reply, stop = Reply(thinking=None), "compaction"
            content = [
                {"type": "compaction", "content": "A summary of the conversation.", "signature": new_signature()}
            ]
        elif request.max_tokens == 0:  # It only renews the prompt cache.
            reply, content, stop = Reply("", thinking=None), [], "max_tokens"
        else:
            reply = self._script.popleft() if self._script else self.default_reply(fields)
            if reply.status != 200:
                raise RefusalError(reply.text or "A scripted error.", reply.status)
            thinks = (fields.get("thinking") or {}).get("type") != "disabled"
            content, stop = _content(reply, thinks), "tool_use" if reply.tool_calls else "end_turn"
        message_id = f"msg_{secrets.token_hex(12)}"
        gone = {entry.path for entry in entries if entry.type == DROPPED}
        self._binder.bind(prefix, routing, content, gone, message_id if request.thread else "")
        thinking_tokens = reply.thinking_tokens if content and content[0]["type"] == "thinking" else 0
        message = {
            "id": message_id,
            "type": "message",
            "role": "assistant",
            "model": routing.model,
            "content": content,
            "stop_reason": stop,
            "stop_sequence": None,
            "usage": {
                **self.prompt_cache.usage(fields, prefix, routing, gone),
                **({"speed": request.speed} if request.speed else {}),
                "output_tokens": thinking_tokens + len(reply.text) // BYTES_PER_TOKEN,
                "output_tokens_details": {"thinking_tokens": thinking_tokens},
            },
        }
        return message | ({"input_transformations": entries} if BETA in betas else {}), bool(fields.get("stream"))


class Chunks(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """A body that arrives in pieces, as it would over a network."""

    def __init__(self, chunks: list[bytes]) -> None:
        self._chunks = chunks

    def __iter__(self) -> Iterator[bytes]:
        yield from self._chunks

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._chunks:
            yield chunk


_CLIENT: Json = {"api_key": "stand-in", "base_url": "http://stand-in.invalid"}


def _sdk() -> Any:
    if not find_spec("anthropic"):
        raise ImportError("client() needs the Anthropic SDK: pip install anthropic. Other clients can use serve().")
    return import_module("anthropic")


def _content(reply: Reply, thinks: bool) -> list[Json]:
    content: list[Json] = []
    if thinks and reply.thinking is not None:
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": new_signature()})
    if reply.text or not reply.tool_calls:
        content.append({"type": "text", "text": reply.text or "Done."})
    for call in reply.tool_calls:
        content.append(
            {"type": "tool_use", "id": f"toolu_{secrets.token_hex(12)}", "name": call.name, "input": call.input}
        )
    return content


def _json(value: Json) -> tuple[str, list[bytes]]:
    return "application/json", [msgspec.json.encode(value)]


def _error(refusal: RefusalError) -> Json:
    error: Json = {"type": _ERROR_TYPES.get(refusal.status, "api_error"), "message": str(refusal)}
    return {"type": "error", "error": error | ({"details": {"error_code": refusal.code}} if refusal.code else {})}


def _batch(origin: str, batch: str) -> Json:
    """A batch has ended as soon as it is made."""
    results_url = f"{origin}{_BATCHES}/{batch}/results"
    return {"id": batch, "type": "message_batch", "processing_status": "ended", "results_url": results_url}
