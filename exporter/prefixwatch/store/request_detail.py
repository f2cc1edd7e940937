"""What is kept of a request beside the columns that it is looked up by."""

import zlib

import msgspec
from msgspec import Struct

from prefixwatch.model.causes import Kind
from prefixwatch.model.dimensions import Series
from prefixwatch.model.observation import Observation, Shape, Verdict
from prefixwatch.model.occurrence import Recovery
from prefixwatch.model.transformations import Transformation
from prefixwatch.text import label

_COMPRESS_FROM_BYTES = 1024
_ZLIB_HEADER = b"\x78"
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

    def packed(self) -> bytes:
        data = _encode(self)
        return zlib.compress(data, 1) if len(data) >= _COMPRESS_FROM_BYTES else data

    @classmethod
    def unpack(cls, data: bytes) -> "RequestDetail":
        return msgspec.msgpack.decode(zlib.decompress(data) if data.startswith(_ZLIB_HEADER) else data, type=cls)
