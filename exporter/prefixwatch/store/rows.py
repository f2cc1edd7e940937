"""Turns a batch into the rows of each table."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from secrets import randbits
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Table

from prefixwatch.analysis.batch import Batch
from prefixwatch.model.dimensions import Series
from prefixwatch.model.observation import JUDGED, LOSING, OUTCOMES, Break, Observation, Shape, Verdict
from prefixwatch.model.tally import Tally, hour_of
from prefixwatch.model.transformations import Transformation
from prefixwatch.store import schema
from prefixwatch.store.bulk import Row

_COMPRESS_FROM_BYTES = 1024
_ZLIB_HEADER = b"\x78"

_packed = msgspec.msgpack.Encoder().encode
_json = msgspec.json.Encoder().encode


class RequestDetail(Struct, array_like=True, omit_defaults=True, gc=False):
    """What is kept of a request beside the columns that it is looked up by. Add fields at the end only."""

    series: Series
    verdict: Verdict
    status: int
    turn: int
    shape: Shape | None
    entries: list[Transformation] | None
    break_id: int = 0
    conversation_name: str = ""
    operation: str = "messages"
    retry_of: int = 0

    def packed(self) -> bytes:
        data = _packed(self)
        return zlib.compress(data, 1) if len(data) >= _COMPRESS_FROM_BYTES else data

    @classmethod
    def unpack(cls, data: bytes) -> "RequestDetail":
        return msgspec.msgpack.decode(zlib.decompress(data) if data.startswith(_ZLIB_HEADER) else data, type=cls)


class Rows(Struct):
    """One transaction's worth."""

    tables: list[tuple[Table, Sequence[Row]]]
    recoveries: list[tuple[int, str]]
    observations: int
    size: int
    """Roughly the bytes that it takes in memory."""
    marks: list[int] = []
    receipts: list[int] = []
    """Claims to repeat if the transaction that made them is lost."""
    id: int = 0
    """Its own receipt, so that a retry after a commit that went unanswered doubles nothing."""


def rows_of(batch: Batch, now: int) -> Rows:
    observations, tallies = batch.observations, batch.tallies
    broken = [(observation, observation.new_break) for observation in observations if observation.new_break]
    breaks = [_break_row(found, now) for _, found in broken]
    ledger = sorted([(key, _packed(entry), now) for key, entry in batch.entries.items()])
    texts = sorted([(key, text.encode(), now) for key, text in batch.texts.items()])
    requests = [_request_row(observation, now) for observation in observations]
    hourly: list[Row] = [
        (hour, *series, *[counts.get(name, 0) for name in Tally.__struct_fields__], now)
        for (hour, series), counts in sorted(tallies.counts.items())
    ]
    entries: list[Row] = [(hour, *series, *key, n, now) for (hour, series, *key), n in sorted(tallies.entries.items())]
    tables: list[tuple[Table, Sequence[Row]]] = [
        (schema.ledger, ledger),
        (schema.texts, texts),
        (schema.requests, requests),
        (schema.breaks, sorted({row[0]: row for row in breaks}.values())),
        (schema.findings, _finding_rows([found for _, found in broken], breaks, now)),
        (schema.hourly, hourly),
        (schema.hourly_entries, entries),
        (schema.hourly_findings, _hourly_finding_rows(broken, now)),
        (schema.turns, _turn_rows(observations, now)),
    ]
    size = sum([len(row[1]) for row in ledger + texts]) + sum([len(row[5]) for row in requests])
    size += 300 * sum([len(rows) for _, rows in tables]) + 1200 * len(breaks)
    recoveries = [observation.recovered for observation in observations if observation.recovered]
    return Rows([each for each in tables if each[1]], recoveries, len(observations), size, id=randbits(62))


def _request_row(observation: Observation, now: int) -> Row:
    detail = RequestDetail(
        observation.series,
        observation.verdict,
        observation.status,
        observation.turn,
        observation.shape,
        observation.entries,
        int(observation.new_break.id, 16) if observation.new_break else 0,
        observation.conversation_name,
        observation.operation,
        observation.recovered[0] if observation.recovered else 0,
    )
    ids = (observation.response_id or None, observation.request_id or None, observation.trace_id or None)
    return observation.time, observation.conversation, *ids, detail.packed(), now


def _break_row(found: Break, now: int) -> tuple[Any, ...]:
    series = (found.model, found.account, found.integration, found.release)
    return int(found.id, 16), found.time, *series, int(found.finding, 16), "", _json(found).decode(), now


def _finding_rows(breaks: list[Break], rows: list[tuple[Any, ...]], now: int) -> list[Row]:
    merged: dict[int, list[Any]] = {}
    for found, (*_, finding, _, example, _) in zip(breaks, rows, strict=True):
        if row := merged.get(finding):
            row[5:8] = min(row[5], found.time), max(row[6], found.time), example
        else:
            identity = (finding, found.integration, found.first_edit.cause, found.first_edit.place)
            merged[finding] = [*identity, found.across_releases, found.time, found.time, example, now]
    return [merged[finding] for finding in sorted(merged)]


def _hourly_finding_rows(broken: list[tuple[Observation, Break]], now: int) -> list[Row]:
    sums: defaultdict[tuple[Any, ...], list[int]] = defaultdict(lambda: [0] * len(schema.FINDING_COUNTS))
    for observation, found in broken:
        lost = found.thinking_tokens if found.outcome in LOSING else 0
        counts = [found.outcome == outcome for outcome in OUTCOMES]
        costs = (found.blocks, lost, found.thinking_tokens - lost, found.cache_write_tokens)
        totals = sums[hour_of(found.time), *observation.series, int(found.finding, 16)]
        totals[:] = map(int.__add__, totals, (*counts, observation.first_of_its_finding, *costs))
    return [(*key, *totals, now) for key, totals in sorted(sums.items())]


def _turn_rows(observations: list[Observation], now: int) -> list[Row]:
    sums: dict[tuple[str, int, str, int], list[Any]] = {}
    for observation in observations:
        if observation.verdict not in JUDGED or observation.origin is None:
            continue
        found, series = observation.new_break, observation.series
        for finding in (0, int(found.finding, 16)) if found and observation.first_of_its_finding else (0,):
            key = (series.integration, finding, series.release, observation.turn)
            totals = sums.setdefault(key, [0, 0, observation.time, observation.time])
            totals[0] += 1
            totals[1] += observation.began_in_this_release
            totals[3] = max(totals[3], observation.time)
    return [(*key, *totals, now) for key, totals in sorted(sums.items())]
