"""The stand-in's side of the prefix check. It uses the product's own rules, so it is no proof of them."""

import base64
import secrets

from msgspec import Struct
from msgspec.structs import replace

from prefixwatch.analysis.recording import record_of
from prefixwatch.model.transformations import ALLOWED, DROPPED, MODEL_MISMATCH, PREFIX_MISMATCH, Transformation
from prefixwatch.prefix import keys
from prefixwatch.prefix.check import PrefixCheck
from prefixwatch.prefix.entries import Record, Snapshot
from prefixwatch.prefix.fingerprinter import Fingerprinter, Prefix
from prefixwatch.prefix.fingerprints import THINKING_TYPES
from prefixwatch.prefix.history import NO_PREDECESSOR, ThinkingBlock
from prefixwatch.prefix.ledger import Ledger
from prefixwatch.wire.jsonio import Json
from prefixwatch.wire.models import reads, runs_check
from prefixwatch.wire.rejections import BETA
from prefixwatch.wire.request import Request


class RefusalError(Exception):
    def __init__(self, message: str, status: int = 400, code: str = "") -> None:
        super().__init__(message)
        self.status, self.code = status, code


class Routing(Struct, frozen=True):
    model: str
    organization: str
    betas: frozenset[str]


def new_signature() -> str:
    return base64.b64encode(secrets.token_bytes(72)).decode()


class Binder:
    def __init__(self) -> None:
        self._fingerprinter = Fingerprinter(b"stand-in")
        self._ledger = Ledger()
        self._routings: dict[int, Routing] = {}
        self._replies: dict[str, list[Json]] = {}
        """The content of each reply, by the signature of each of its thinking blocks."""
        self._threads: dict[str, tuple[Prefix, Routing]] = {}

    def prefix_of(self, request: Request, routing: Routing) -> Prefix:
        """The whole prefix, with any messages that a thread supplies."""
        prefix = self._fingerprinter.of_request(request)
        if not (request.thread and (previous := request.thread.previous_message_id)):
            return prefix
        if previous not in self._threads:
            raise RefusalError("thread.previous_message_id: no such message.", 404)
        held, earlier = self._threads[previous]
        if earlier.betas != routing.betas:
            message = "The `anthropic-beta` values differ from those stored with the thread."
            raise RefusalError(message, code="thread_fingerprint_mismatch")
        return Prefix(held.system, held.tools, held.history.extended(prefix.history.steps))

    def check_integrity(self, messages: list[Json]) -> None:
        """Every signature must be ours, and the thinking of a tool round that is under way must be unchanged."""
        for index, message in enumerate(messages):
            sent = _thinking_of(message.get("content"))
            for place, block in sent:
                if _signature(block) not in self._replies:
                    raise RefusalError(f"messages.{index}.content.{place}: Invalid `signature` in `thinking` block")
            if sent and _is_answered_call(messages, index):
                received = _thinking_of(self._replies[_signature(sent[0][1])])
                if [_essence(*each) for each in sent] != [_essence(*each) for each in received]:
                    raise RefusalError(
                        f"messages.{index}.content.{sent[0][0]}: `thinking` or `redacted_thinking` blocks in the "
                        "latest assistant message cannot be modified."
                    )

    def check(self, prefix: Prefix, routing: Routing, behavior: str) -> list[Transformation]:
        """`behavior` is `error`, `drop_block` or `allow`."""
        check = PrefixCheck(prefix, self._ledger)
        entries: list[Transformation] = []
        dropped: ThinkingBlock | None = None
        for block in prefix.history.thinking:
            record = self._ledger.peek(block.key, Record)
            assert record
            same_run = dropped and (dropped.message, dropped.index + 1) == (block.message, block.index)
            produced = self._routings[block.key]
            if produced.organization != routing.organization:
                entries.append(Transformation(DROPPED, "organization_binding_mismatch", block.path))
            elif reads(routing.model, produced.model) is False or (record.checked and not runs_check(routing.model)):
                entries.append(Transformation(DROPPED, MODEL_MISMATCH, block.path))
            elif same_run or (record.checked and check.state(block, record, block.predecessor) == "stale"):
                if behavior == "error":
                    raise RefusalError(_rejection(block, system_differs=record.system != prefix.system.key))
                kind = DROPPED if behavior == "drop_block" else ALLOWED
                entries.append(Transformation(kind, PREFIX_MISMATCH, block.path))
                dropped = block if behavior == "drop_block" else None
        return entries

    def bind(self, prefix: Prefix, routing: Routing, content: list[Json], gone: set[str], thread: str) -> None:
        """Record the prefix of each block that is about to be sent. `gone` holds the paths that were dropped."""
        ledger, before, checked = self._ledger, prefix.history, runs_check(routing.model)
        kept = next((each.key for each in reversed(before.thinking) if each.path not in gone), NO_PREDECESSOR)
        after = replace(prefix, history=before.extended((self._fingerprinter.of_reply(content),)))
        ledger.keep(prefix.tools.key, prefix.tools)
        if content and content[0]["type"] == "compaction":
            summarised = Snapshot(0, 0, ledger.put_history(before), checked=checked)
            ledger.put(keys.summary(after.history.compaction), summarised)
        for block in after.history.thinking[len(before.thinking) :]:
            record = record_of(block, after, Snapshot(0, 0, 0, checked=checked))
            ledger.put(block.key, replace(record, other_predecessor=kept))
            self._routings[block.key], self._replies[_signature(content[block.index])] = routing, content
        if thread:
            self._threads[thread] = after, routing
        ledger.take_unsaved()
        self._fingerprinter.age()


def _thinking_of(content: object) -> list[tuple[int, Json]]:
    blocks = enumerate(content if isinstance(content, list) else ())
    return [
        (place, block) for place, block in blocks if isinstance(block, dict) and block.get("type") in THINKING_TYPES
    ]


def _signature(block: Json) -> str:
    return str(block.get("signature") or block.get("data"))


def _essence(place: int, block: Json) -> tuple[int, object, str]:
    return place, block.get("thinking"), _signature(block)


def _is_answered_call(messages: list[Json], index: int) -> bool:
    is_latest = all(message.get("role") != "assistant" for message in messages[index + 1 :])
    return is_latest and any(block.get("type") == "tool_use" for block in messages[index]["content"])


def _rejection(block: ThinkingBlock, *, system_differs: bool) -> str:
    return (
        f"{block.path}: Invalid `signature` in `thinking` block. The block is bound to a different conversation. "
        'Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` to "drop_block". '
        f"That setting requires the `{BETA}` value in the `anthropic-beta` header."
    ) + (" The `system` prompt differs from the one this block was created with." if system_differs else "")
