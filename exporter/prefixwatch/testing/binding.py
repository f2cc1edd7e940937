"""The stand-in's side of the prefix check. It uses the product's own rules, so it is no proof of them."""

import base64
import secrets

from msgspec import Struct

from prefixwatch.model.transformations import ALLOWED, DROPPED, PREFIX_MISMATCH, Transformation
from prefixwatch.prefix.check import PrefixCheck, summary_key
from prefixwatch.prefix.fingerprinter import Fingerprinter, Prefix
from prefixwatch.prefix.history import NO_PREDECESSOR, History, ThinkingBlock
from prefixwatch.prefix.ledger import Ledger, Record, Snapshot
from prefixwatch.wire.jsonio import Json
from prefixwatch.wire.models import runs_check
from prefixwatch.wire.rejections import BETA
from prefixwatch.wire.request import Request

_ALWAYS_ENFORCING = ("fable-5-2", "mythos-5-1", "mythos-5-2")


class RefusalError(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class Caller(Struct, frozen=True):
    model: str
    organization: str


def new_signature() -> str:
    return base64.b64encode(secrets.token_bytes(72)).decode()


def always_enforces(model: str) -> bool:
    return any(name in model for name in _ALWAYS_ENFORCING)


class Binder:
    def __init__(self) -> None:
        self._fingerprinter = Fingerprinter(b"stand-in")
        self._ledger = Ledger()
        self._callers: dict[int, Caller] = {}
        self._threads: dict[str, Prefix] = {}

    def prefix_of(self, request: Request) -> tuple[Prefix, int]:
        """The whole prefix, and how many of its messages a thread supplied."""
        prefix = self._fingerprinter.of_request(request)
        if not (request.thread and (previous := request.thread.previous_message_id)):
            return prefix, 0
        if previous not in self._threads:
            raise RefusalError("thread.previous_message_id: no such message.", 404)
        held = self._threads[previous]
        return Prefix(held.system, held.tools, History(held.history.steps + prefix.history.steps)), len(
            held.history.steps
        )

    def check(self, prefix: Prefix, caller: Caller, behavior: str) -> list[Transformation]:
        """`behavior` is `error`, `drop_block` or `allow`."""
        check = PrefixCheck(prefix, self._ledger)
        entries: list[Transformation] = []
        dropped: ThinkingBlock | None = None
        for thought in prefix.history.thoughts[prefix.history.first_live :]:
            record = self._ledger.peek(thought.key, Record)
            if record is None:
                raise RefusalError(f"{thought.path}: Invalid `signature` in `thinking` block.")
            same_run = dropped and (dropped.message, dropped.index + 1) == (thought.message, thought.index)
            if self._callers[thought.key].organization != caller.organization:
                entries.append(Transformation(DROPPED, "organization_binding_mismatch", thought.path))
            elif record.checked and not runs_check(caller.model):
                entries.append(Transformation(DROPPED, "model_binding_mismatch", thought.path))
            elif same_run or (record.checked and check.state(thought, record, thought.predecessor) == "stale"):
                if behavior == "error":
                    raise RefusalError(_rejection(thought, system_differs=record.system != prefix.system.key))
                entries.append(
                    Transformation(DROPPED if behavior == "drop_block" else ALLOWED, PREFIX_MISMATCH, thought.path)
                )
                dropped = thought if behavior == "drop_block" else None
        return entries

    def bind(
        self, prefix: Prefix, caller: Caller, content: list[Json], entries: list[Transformation], thread: str
    ) -> None:
        """Record the prefix of each block that is about to be sent."""
        history, ledger = prefix.history, self._ledger
        gone = {entry.path for entry in entries if entry.type == DROPPED}
        kept = next((each.key for each in reversed(history.thoughts) if each.path not in gone), NO_PREDECESSOR)
        summarised = ledger.put_history(history) if content[0]["type"] == "compaction" else 0
        replayed = len(history.thoughts)
        history.extend([self._fingerprinter.of_reply(content)])
        ledger.keep(prefix.tools.key, prefix.tools)
        if summarised:
            ledger.put(summary_key(history.compaction), Snapshot(0, 0, summarised))
        for thought in history.thoughts[replayed:]:
            record = Record.of(thought, Snapshot(prefix.system.key, prefix.tools.key, 0), runs_check(caller.model))
            record.other_predecessor = kept
            ledger.put(thought.key, record)
            self._callers[thought.key] = caller
        if thread:
            self._threads[thread] = prefix
        ledger.unsaved.clear()
        self._fingerprinter.age()


def _rejection(thought: ThinkingBlock, *, system_differs: bool) -> str:
    return (
        f"{thought.path}: Invalid `signature` in `thinking` block. The block is bound to a different conversation. "
        'Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` to "drop_block". '
        f"That setting requires the `{BETA}` value in the `anthropic-beta` header."
    ) + (" The `system` prompt differs from the one this block was created with." if system_differs else "")
