"""Turns a batch into the rows of each table."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from secrets import randbits
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Table

from prefixwatch.analysis.batch import Batch, Tallies
from prefixwatch.model.dimensions import DIMENSIONS, Series
from prefixwatch.model.observation import Observation
from prefixwatch.model.occurrence import Occurrence
from prefixwatch.model.tally import Counts, FindingTally, Tally, hour_of, minute_of
from prefixwatch.prefix import entries
from prefixwatch.process import sharing_gil
from prefixwatch.store import occurrence_detail, schema
from prefixwatch.store.bulk import Row, rows_in_order
from prefixwatch.store.patterns import Patterns
from prefixwatch.store.request_detail import RequestDetail
from prefixwatch.store.request_ids import alias_key

Values = dict[str, Any]

_ROW_BYTES = 300
_json = msgspec.json.Encoder().encode


class _Period(NamedTuple):
    column: str
    start_of: Callable[[float], int]
    tallies: Table
    entries: Table
    findings: Table


_PERIODS = (
    _Period("hour", hour_of, schema.hourly, schema.hourly_entries, schema.hourly_findings),
    _Period("minute", minute_of, schema.minutely, schema.minutely_entries, schema.minutely_findings),
)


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
    """Claimed with the rows, so that a retry after a commit that went unanswered doubles nothing."""


def rows_of(batch: Batch, now: int) -> Rows:
    observations, patterns = batch.observations, Patterns()
    values: dict[Table, list[Values]] = {
        schema.ledger: [{"key": key, "value": entries.encode(entry)} for key, entry in batch.entries.items()],
        schema.texts: [{"key": key, "value": text.encode()} for key, text in batch.texts.items()],
        schema.requests: [_request(observation, patterns) for observation in sharing_gil(observations)],
        schema.request_aliases: _aliases(observations),
    }
    # Every writer takes the tables in this order, so that two can't deadlock.
    with_findings = [observation for observation in observations if observation.shares]
    if with_findings:
        values |= _of_findings(with_findings, patterns)
    values[schema.patterns] = [{"key": key, "value": value} for key, value in patterns.items()]
    for period in _PERIODS:
        values[period.tallies] = _tallies(batch.tallies, period)
        if batch.tallies.entries:
            values[period.entries] = _entries(batch.tallies, period)
        if with_findings:
            values[period.findings] = _shares(with_findings, period)
    values[schema.turns] = _turns(observations)
    size = 0
    for rows in values.values():
        for row in rows:
            row["written"] = now
            size += _ROW_BYTES + len(row.get("value") or row.get("detail") or "")
    return Rows(
        tables=[(table, rows_in_order(table, rows)) for table, rows in values.items() if rows],
        recoveries=[each.recovered for each in observations if each.recovered and each.recovered[1]],
        observations=len(observations),
        size=size,
        id=randbits(62),
    )


def _of_findings(observations: list[Observation], patterns: Patterns) -> dict[Table, list[Values]]:
    examples = {each.id: each for observation in observations for each in observation.notable}
    return {
        schema.breaks: [_break(found, patterns) for found in sharing_gil(examples.values())],
        schema.break_findings: [
            {"id": int(found.id, 16), "finding": int(finding, 16), "time": found.time}
            for found in examples.values()
            for finding in found.findings[1:]
        ],
        schema.findings: _findings(observations),
        schema.finding_locations: _locations(observations),
    }


def _request(observation: Observation, patterns: Patterns) -> Values:
    return {
        "time": observation.time,
        "conversation": observation.conversation,
        "response_id": observation.response_id or None,
        "request_id": observation.request_id or None,
        "trace_id": observation.trace_id or None,
        "name": observation.conversation_name or None,
        **RequestDetail.of(observation).pack(patterns),
    }


def _aliases(observations: list[Observation]) -> list[Values]:
    """A break under an unsampled parent has a trace of its own, beside the caller's."""
    named = {
        alias_key(alias): each
        for each in observations
        if each.logged_ids or each.occurrences
        for alias in (*each.logged_ids, *[found.trace_id for found in each.occurrences])
        if alias and alias not in (each.trace_id, each.response_id)
    }
    return [{"key": key, "conversation": each.conversation, "time": each.time} for key, each in named.items()]


def _break(found: Occurrence, patterns: Patterns) -> Values:
    return {name: getattr(found, name) for name in DIMENSIONS} | {
        "id": int(found.id, 16),
        "time": found.time,
        "finding": int(found.finding, 16),
        "recovery": "",
        "kind": found.kind,
        **occurrence_detail.pack(found, patterns),
    }


def _findings(observations: list[Observation]) -> list[Values]:
    candidates: defaultdict[str, list[tuple[int, float, str, Occurrence]]] = defaultdict(list)
    for observation in observations:
        places = {share.finding: share.place for share in observation.shares}
        for found in observation.occurrences:
            precedence = int(found.kind != "latent" and found.first_edit.cause != "empty_blocks_skipped")
            for finding in found.findings:
                candidates[finding].append((precedence, found.time, places[finding], found))
    rows = []
    for finding, seen in candidates.items():
        precedence, _, place, example = max(reversed(seen), key=lambda each: each[:2])
        times = [time for _, time, _, _ in seen]
        rows.append(
            {
                "id": int(finding, 16),
                "integration": example.integration,
                "cause": example.edit_of(finding).cause,
                "place": place,
                "across_releases": example.across_releases,
                "first_seen": min(times),
                "last_seen": max(times),
                "example": _json(example).decode(),
                "kind": example.kind,
                "precedence": precedence,
            }
        )
    return rows


def _locations(observations: list[Observation]) -> list[Values]:
    shares = [share for observation in observations for share in observation.shares]
    counts = Counter([(share.finding, location) for share in shares for location in share.locations])
    return [
        {"finding": int(finding, 16), "location": location, "occurrences": number}
        for (finding, location), number in counts.items()
    ]


def _tallies(tallies: Tallies, period: _Period) -> list[Values]:
    groups: defaultdict[tuple[int, Series], list[Tally]] = defaultdict(list)
    for (minute, series), tally in tallies.counts.items():
        groups[period.start_of(minute), series].append(tally)
    return [_row(Tally.total(parts), series, {period.column: at}) for (at, series), parts in groups.items()]


def _entries(tallies: Tallies, period: _Period) -> list[Values]:
    listed: defaultdict[tuple[int, Series, str, str], int] = defaultdict(int)
    for (minute, series, kind, reason), number in tallies.entries.items():
        listed[period.start_of(minute), series, kind, reason] += number
    return [
        series._asdict() | {period.column: at, "transformation": kind, "reason": reason, "entries": number}
        for (at, series, kind, reason), number in listed.items()
    ]


def _shares(observations: list[Observation], period: _Period) -> list[Values]:
    groups: defaultdict[tuple[int, Series, str], list[FindingTally]] = defaultdict(list)
    for observation in observations:
        for share in observation.shares:
            groups[period.start_of(observation.time), observation.series, share.finding].append(share.tally)
    return [
        _row(FindingTally.total(parts), series, {period.column: at, "finding": int(finding, 16)})
        for (at, series, finding), parts in groups.items()
    ]


def _row(counts: Counts, series: Series, key: Values) -> Values:
    row = asdict(counts)
    row.update(zip(DIMENSIONS, series, strict=True), **key)
    return row


def _turns(observations: list[Observation]) -> list[Values]:
    groups: defaultdict[tuple[str, int, str, int], list[Observation]] = defaultdict(list)
    for observation in observations:
        findings = [int(share.finding, 16) for share in observation.shares if share.tally.conversations]
        for finding in (0, *findings) if observation.tally.follow_ups or findings else ():
            groups[observation.series.integration, finding, observation.series.release, observation.turn].append(
                observation
            )
    return [
        {
            "integration": integration,
            "finding": finding,
            "release": release,
            "turn": turn,
            "conversations": len(group),
            "begun_in_release": sum([each.began_in_this_release for each in group]),
            "first_seen": min([each.time for each in group]),
            "last_seen": max([each.time for each in group]),
        }
        for (integration, finding, release, turn), group in groups.items()
    ]
