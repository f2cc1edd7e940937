"""Chooses the requests of a capture that `--verify` asks about, so that few settle all of them.

A request that we pass is settled by a later one that begins with the same JSON, cache markers aside. Our own canonical
form can't be used to compare them, since it is what is being tested.
"""

import tempfile
from collections import Counter
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.json import Decoder
from xxhash import xxh3_128

from prefixwatch.errors import PrefixwatchError
from prefixwatch.model.exchange import Exchange, Position
from prefixwatch.model.observation import Observation
from prefixwatch.model.occurrence import Occurrence
from prefixwatch.prefix.fingerprints import THINKING_TYPES
from prefixwatch.store.queries import Filter
from prefixwatch.text import label
from prefixwatch.wire.jsonio import ANY, Json, decode
from prefixwatch.wire.models import runs_check
from prefixwatch.wire.rejections import THREADS_BETA
from prefixwatch.wire.routes import route_of

_SENT_FIELDS = ("model", "system", "tools", "messages", "context_management")
_MISMATCHES = ("mismatch", "predicted_mismatch")
_FIELDS, _LIST = Decoder(dict[str, Raw]), Decoder(list[Raw])


class Replay(Struct, eq=False, kw_only=True):
    position: Position | None
    model: str
    account: str
    organization: str
    """The one that answered the captured request, if the capture says."""
    betas: list[str]
    turn: int
    verdict: str
    found: Occurrence | None
    """The break that we found in it."""
    extends: "Replay | None" = None
    """The longest earlier request that this one begins with."""
    offset: int
    size: int


class Replays:
    """Their bodies wait in a file with no name."""

    def __init__(self, where: Filter) -> None:
        self.replaying = 0
        self.left_out: Counter[str] = Counter()
        """Requests that can't be asked about, by reason."""
        self._where = where
        self._breaks: dict[tuple[int, tuple[str, ...]], Replay] = {}
        self._broken_conversations: set[int] = set()
        self._passed: dict[bytes, Replay] = {}
        self._bodies = tempfile.TemporaryFile()  # noqa: SIM115

    def to_ask(self) -> list[Replay]:
        """Each conversation's first break of each finding, and the requests that we pass and no other extends."""
        extended = {replay.extends for replay in self._passed.values()}
        return [*self._breaks.values(), *[replay for replay in self._passed.values() if replay not in extended]]

    def body_of(self, replay: Replay) -> Json:
        self._bodies.seek(replay.offset)
        return decode(_FIELDS, self._bodies.read(replay.size))

    def close(self) -> None:
        self._bodies.close()

    def add(self, exchanges: list[Exchange], observations: list[Observation]) -> None:
        by_position = {exchange.position: exchange for exchange in exchanges}
        for observation in observations:
            if observation.shape and observation.shape.thinking_blocks and self._is_wanted(observation):
                self.replaying += 1
                if reason := self._add(by_position[observation.position], observation):
                    self.left_out[reason] += 1

    def _is_wanted(self, observation: Observation) -> bool:
        where, series = self._where, observation.series
        in_range = (where.since or 0) <= observation.time < (where.until or float("inf"))
        has_labels = all(getattr(series, name) in map(label, values) for name, values in where.labels.items())
        return in_range and has_labels and observation.verdict != "error"

    def _add(self, exchange: Exchange, observation: Observation) -> str:
        """Returns why it can't be asked about, if it can't."""
        route = route_of(exchange.url)
        if not route or route.is_cloud_format or not exchange.request or route.operation == "batch_create":
            return "it isn't in the format of the Claude API's /v1/messages"
        if not runs_check(observation.series.model):
            return "its model runs no check"
        fields = decode(_FIELDS, exchange.request)
        if any(decode(ANY, fields[name]) for name in ("thread", "mcp_servers") if name in fields):
            return "it depends on a thread or an MCP server"
        body: Json = {name: fields[name] for name in _SENT_FIELDS if name in fields}
        if found := observation.new_break:
            return self._add_break(exchange, observation, body, found)
        if observation.verdict in _MISMATCHES:
            return (
                "" if observation.conversation in self._broken_conversations else "it repeats a break that isn't sent"
            )
        *earlier, key = _keys_of(body, observation.series.account)
        if key not in self._passed:
            replay = self._passed[key] = self._keep(exchange, observation, body)
            replay.extends = next((self._passed[each] for each in reversed(earlier) if each in self._passed), None)
        return ""

    def _add_break(self, exchange: Exchange, observation: Observation, body: Json, found: Occurrence) -> str:
        key = (observation.conversation, tuple(found.findings))
        if key in self._breaks:
            return ""
        if observation.conversation in self._broken_conversations:
            # The API stops at the first block that fails, so those of the earlier break have to go.
            if found.first_edit.cause == "predecessor_missing" or not found.block:
                return "an earlier break would hide its own"
            messages, kept_from = decode(_LIST, body["messages"]), int(found.block.split(".")[1])
            body["messages"] = [*map(_without_thinking, messages[:kept_from]), *messages[kept_from:]]
        self._broken_conversations.add(observation.conversation)
        self._breaks[key] = self._keep(exchange, observation, body)
        return ""

    def _keep(self, exchange: Exchange, observation: Observation, body: Json) -> Replay:
        offset = self._bodies.tell()
        try:
            size = self._bodies.write(msgspec.json.encode(body))
            self._bodies.flush()
        except OSError as error:
            raise PrefixwatchError(f"Can't keep the requests in {tempfile.gettempdir()}: {error.strerror}.") from None
        organization = dict(exchange.response_headers).get(b"anthropic-organization-id", b"")
        return Replay(
            position=observation.position,
            model=observation.series.model,
            account=observation.series.account,
            organization=label(organization.decode(errors="replace")),
            betas=[name for beta in exchange.betas.split(",") if _is_beta_name(name := beta.strip())],
            turn=observation.turn,
            verdict=observation.verdict,
            found=observation.new_break,
            offset=offset,
            size=size,
        )


def _is_beta_name(text: str) -> bool:
    """A thread's beta is left out, since no request that is sent is part of one."""
    return text.isascii() and text.replace("-", "").isalnum() and not text.startswith(THREADS_BETA)


def _keys_of(body: Json, account: str) -> list[bytes]:
    """A digest of the request up to each message with thinking. What follows the last one isn't checked."""
    prompt = [_unmarked(decode(ANY, body[name])) if name in body else None for name in ("model", "system", "tools")]
    running, keys = xxh3_128(msgspec.json.encode([account, *prompt])), []
    for message in decode(ANY, body["messages"]):
        content = message.get("content") if type(message) is dict else None
        running.update(msgspec.json.encode(message | {"content": _unmarked(content)} if content else message))
        if type(content) is list and any(map(_is_thinking, content)):
            keys.append(running.digest())
    return keys or [running.digest()]


def _unmarked(blocks: Any) -> Any:
    if type(blocks) is not list:
        return blocks
    return [{k: v for k, v in each.items() if k != "cache_control"} if type(each) is dict else each for each in blocks]


def _is_thinking(block: Any) -> bool:
    return type(block) is dict and block.get("type") in THINKING_TYPES


def _without_thinking(raw: Raw) -> Raw | Json:
    message = decode(ANY, raw)
    content = message.get("content") if type(message) is dict else None
    if type(content) is list and any(map(_is_thinking, content)):
        return {**message, "content": [block for block in content if not _is_thinking(block)]}
    return raw
