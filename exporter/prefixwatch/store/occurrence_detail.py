"""An occurrence in a row of `breaks`. Its pattern is the occurrence with its own values left blank."""

from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from prefixwatch.model.edit import Edit, Part
from prefixwatch.model.occurrence import Occurrence, public_id
from prefixwatch.store import schema
from prefixwatch.store.patterns import Patterns, Query, with_pattern

_Part = tuple[str, int, str] | None


class _Own(Struct, array_like=True, gc=False):
    """What differs between repeats of a finding. Stored as an array: add fields at the end only."""

    conversation: str
    turn: int
    block: str
    edits: list[tuple[int, str, str, _Part, _Part]]
    """Each one's place among the pattern's edits, and its path, detail, before and after."""
    blocks: int
    thinking_tokens: int
    cache_write_tokens: int
    wasted_cache_tokens: int
    request_id: str
    response_id: str
    trace_id: str
    process: str
    producing_process: str | None = None
    """None if it is the same."""
    conversation_name: str = ""
    hint: str = ""
    more_edits: int = 0
    request: int | None = None
    line: int = 0


# The fields that `_Own` takes from `Occurrence` as they are.
_TEXTS = ("conversation", "conversation_name", "block", "hint", "request_id", "response_id", "trace_id")
_NUMBERS = ("turn", "blocks", "thinking_tokens", "cache_write_tokens", "wasted_cache_tokens", "more_edits", "line")
_BLANKS: dict[str, Any] = dict.fromkeys(_TEXTS, "") | dict.fromkeys(_NUMBERS, 0) | {"request": None}
_json = msgspec.json.Encoder().encode
_decode_own = msgspec.json.Decoder(_Own).decode
_decode_whole = msgspec.json.Decoder(Occurrence).decode
_decode_pattern = lru_cache(maxsize=1024)(_decode_whole)


def pack(found: Occurrence, patterns: Patterns) -> dict[str, Any]:
    """Returns the columns `detail` and `pattern`."""
    kinds: list[Edit] = []
    edits = []
    for edit in found.edits:
        if (kind := replace(edit, path="", detail="", before=None, after=None)) not in kinds:
            kinds.append(kind)
        edits.append((kinds.index(kind), edit.path, edit.detail, _packed(edit.before), _packed(edit.after)))
    caller, producer = found.broken_by, found.produced_by
    own = _Own(
        edits=edits,
        process=caller.process,
        producing_process=producer.process if producer and producer.process != caller.process else None,
        **{name: getattr(found, name) for name in _BLANKS},
    )
    caller, producer = replace(caller, process=""), producer and replace(producer, process="")
    pattern = replace(found, id="", time=0.0, edits=kinds, broken_by=caller, produced_by=producer, **_BLANKS)
    return {"detail": _json(own).decode(), "pattern": patterns.add(pattern)}


def added_to(query: Query) -> Query:
    """Adds the arguments of `unpack` to the query's columns."""
    row = schema.breaks.c
    return with_pattern(query.add_columns(row.id, row.time, row.recovery, row.detail), schema.breaks)


def unpack(key: int, time: float, recovery: str, detail: str, pattern: str | None) -> Occurrence:
    """A recovery is written after the break, so it has a column of its own."""
    if pattern is None:
        return replace(_decode_whole(detail), recovery=recovery)
    found, own = _decode_pattern(pattern), _decode_own(detail)
    producing_process = own.process if own.producing_process is None else own.producing_process
    return replace(
        found,
        id=public_id(key),
        time=time,
        recovery=recovery,
        edits=[
            replace(found.edits[kind], path=path, detail=words, before=old and Part(*old), after=new and Part(*new))
            for kind, path, words, old, new in own.edits
        ],
        broken_by=replace(found.broken_by, process=own.process),
        produced_by=found.produced_by and replace(found.produced_by, process=producing_process),
        **{name: getattr(own, name) for name in _BLANKS},
    )


def conversation_of(detail: str, pattern_key: int) -> str:
    return (_decode_own(detail) if pattern_key else _decode_whole(detail)).conversation


def _packed(part: Part | None) -> _Part:
    return (part.type, part.size, part.digest) if part else None
