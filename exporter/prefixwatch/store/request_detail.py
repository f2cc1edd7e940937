"""What is kept of a request beside the columns that it is looked up by."""

import re
import zlib
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from prefixwatch.model.causes import Kind
from prefixwatch.model.dimensions import Series
from prefixwatch.model.observation import Observation, Shape, Verdict
from prefixwatch.model.occurrence import Recovery
from prefixwatch.model.transformations import Transformation
from prefixwatch.store.patterns import Patterns
from prefixwatch.text import label

# 0.1.0 and 0.2.0 compressed long rows.
_ZLIB_HEADER = b"\x78"
_FIRST_BLOCK = re.compile(r"messages\.([1-9][0-9]{0,8})\.content\.0")
_encode = msgspec.msgpack.Encoder().encode


class RequestDetail(Struct, array_like=True, gc=False):
    """Stored as an array: add fields at the end only."""

    series: Series
    verdict: Verdict
    status: int
    turn: int
    shape: Shape | None
    entries: tuple[Transformation, ...] | None
    break_id: int = 0
    conversation_name: str = ""
    operation: str = "messages"
    retry_of: int = 0
    """The break whose 400 it retried, with or without success."""
    findings: tuple[tuple[Kind, int], ...] = ()
    """The kind and id of each that it added to."""
    other_occurrences: tuple[int, ...] = ()
    """The ids of its rows in `breaks` that are no break."""
    cache_miss_reason: str = ""
    time_is_known: bool = True
    position: tuple[str, int, int] | None = None
    """In a capture: its file, its number there, and its line or 0."""
    recovery: Recovery = ""
    """How this retry got past the 400, if it did."""

    @classmethod
    def of(cls, observation: Observation) -> "RequestDetail":
        found, at = observation.new_break, observation.position
        others = [each for each in observation.notable if each is not found] if observation.occurrences else ()
        return cls(
            series=observation.series,
            verdict=observation.verdict,
            status=observation.status,
            turn=observation.turn,
            shape=observation.shape,
            entries=observation.entries,
            break_id=int(found.id, 16) if found else 0,
            conversation_name=observation.conversation_name,
            operation=observation.operation,
            retry_of=observation.recovered[0] if observation.recovered else 0,
            findings=tuple([(share.kind, int(share.finding, 16)) for share in observation.shares]),
            other_occurrences=tuple([int(each.id, 16) for each in others]),
            cache_miss_reason=observation.cache_miss_reason,
            time_is_known=observation.time_is_known,
            position=(label(at.file), at.request, at.line) if at else None,
            recovery=observation.recovered[1] if observation.recovered else "",
        )

    def pack(self, patterns: Patterns) -> dict[str, Any]:
        """Returns the columns `detail` and `pattern`. The pattern is this, with the values of `_Own` left blank."""
        own = _Own(self.turn, self.shape, **{name: getattr(self, name) for name in _BLANKS})
        kinds = self.entries
        if kinds:
            runs = [(kind, list(run)) for kind, run in groupby(kinds, attrgetter("type", "reason"))]
            own.paths = tuple([tuple([_short(entry.path) for entry in run]) for _, run in runs])
            kinds = tuple([Transformation(*kind) for kind, _ in runs])
        pattern = replace(self, turn=0, shape=None, entries=kinds, **_BLANKS)
        return {"detail": _encode(own), "pattern": patterns.add(pattern)}

    @classmethod
    def unpack(cls, data: bytes, pattern: str | None) -> "RequestDetail":
        if pattern is None:
            return msgspec.msgpack.decode(zlib.decompress(data) if data.startswith(_ZLIB_HEADER) else data, type=cls)
        detail, own = _decode_pattern(pattern), _decode_own(data)
        entries = detail.entries and tuple(
            Transformation(kind.type, kind.reason, path if isinstance(path, str) else f"messages.{path}.content.0")
            for kind, paths in zip(detail.entries, own.paths, strict=True)
            for path in paths
        )
        values = {name: getattr(own, name) for name in _BLANKS}
        return replace(detail, turn=own.turn, shape=own.shape, entries=entries, **values)


class _Own(Struct, array_like=True, gc=False):
    """What differs between like requests. Stored as an array: add fields at the end only."""

    turn: int
    shape: Shape | None
    paths: tuple[tuple[int | str, ...], ...] = ()
    """For each of the pattern's entries, the paths of a run of entries with its type and reason."""
    break_id: int = 0
    conversation_name: str = ""
    retry_of: int = 0
    other_occurrences: tuple[int, ...] = ()
    position: tuple[str, int, int] | None = None


_BLANKS: dict[str, Any] = {
    "break_id": 0,
    "conversation_name": "",
    "retry_of": 0,
    "other_occurrences": (),
    "position": None,
}
_decode_own = msgspec.msgpack.Decoder(_Own).decode
_decode_pattern = lru_cache(maxsize=1024)(msgspec.json.Decoder(RequestDetail).decode)


@lru_cache(maxsize=4096)
def _short(path: str) -> int | str:
    """Nearly every path is that of a message's first block, and is kept as the message's index."""
    return int(match[1]) if (match := _FIRST_BLOCK.fullmatch(path)) else path
