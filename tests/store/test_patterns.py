"""Rows keep only their own values, and still read back whole."""

import pytest
from msgspec.structs import replace
from sqlalchemy import select

import prefixwatch
from prefixwatch.model.dimensions import Series
from prefixwatch.model.edit import Edit, Part
from prefixwatch.model.observation import Shape
from prefixwatch.model.occurrence import Caller, Occurrence
from prefixwatch.model.transformations import ALLOWED, DROPPED, PREFIX_MISMATCH, Transformation
from prefixwatch.settings import Settings
from prefixwatch.store import occurrence_detail, schema
from prefixwatch.store.database import Database
from prefixwatch.store.location import Location
from prefixwatch.store.patterns import Patterns
from prefixwatch.store.recent import Recent
from prefixwatch.store.request_detail import RequestDetail
from prefixwatch.store.rows import Rows
from prefixwatch.store.writer import Writer
from support.watch import Chat, Watch, report_of

CALLER = Caller("claude-fable-5-1", "1.4", "host:1", "app.py:4 in run", outer_frames=("main.py:1 in main",))
SERIES = Series("claude-fable-5-1", "org", "bot", "1.4")


def occurrence(n, producer):
    sides = Part("text", n, f"{n:016x}"), Part("text", n + 1, f"{n + 1:016x}")
    edits = [Edit("system_rerendered", "system.0", "line 3", *sides, line=3, only=("time",), finding="f")]
    edits += [Edit("block_removed", f"messages.{n + i}", f"{i} bytes", sides[0], finding="g") for i in range(n)]
    texts = ("block", "conversation", "conversation_name", "hint", "request_id", "response_id", "trace_id")
    numbers = ("request", "line", "turn", "blocks", "thinking_tokens", "cache_write_tokens", "wasted_cache_tokens")
    return Occurrence(
        id=f"{n:016x}",
        time=n + 0.5,
        outcome="allowed",
        edits=edits,
        more_edits=n,
        finding="f",
        broken_by=replace(CALLER, process=f"host:{n}"),
        produced_by=producer,
        **SERIES._asdict(),
        **{name: f"{name} {n}" for name in texts},
        **{name: 10 * n + i for i, name in enumerate(numbers)},
    )


@pytest.mark.parametrize("producer", [None, CALLER, replace(CALLER, process="", release="1.3")])
def test_repeats_of_a_finding_share_a_pattern_and_read_back_whole(producer):
    patterns = Patterns()
    for n in (1, 2, 7):
        row = occurrence_detail.pack(found := occurrence(n, producer), patterns)
        assert occurrence_detail.unpack(n, found.time, "", row["detail"], patterns[row["pattern"]]) == found
    assert len(patterns) == 1


PATHS = ["messages.1.content.0", "messages.0.content.0", "messages.07.content.0", "messages.3.content.1", "12", ""]
MIXED = tuple(Transformation(kind, PREFIX_MISMATCH, path) for kind in (ALLOWED, DROPPED, ALLOWED) for path in PATHS)


@pytest.mark.parametrize("entries", [None, (), MIXED])
def test_like_requests_share_a_pattern_and_read_back_whole(entries):
    patterns = Patterns()
    for n in (1, 2):
        own = {"retry_of": n, "other_occurrences": (n,), "position": ("a.jsonl", n, n), "findings": (("edit", 9),)}
        detail = RequestDetail(SERIES, "mismatch", 200, n, Shape(messages=n), entries and entries[n:], n, f"{n}", **own)
        row = detail.pack(patterns)
        assert RequestDetail.unpack(row["detail"], patterns[row["pattern"]]) == detail
    assert len(patterns) == 1


def test_a_pattern_is_written_again_only_after_a_minute_or_on_a_new_connection(store):
    writer, start = Writer(Database.at(Location(store)), b"key", Settings()), 1_800_000_000

    def date_after_writing_at(now):
        writer.write(Rows([(schema.patterns, [(1, "[]", now)])], [], 0, 0, id=now))
        return writer.connection.scalar(select(schema.patterns.c.written))

    later = start + 60
    assert [date_after_writing_at(now) for now in (start, start + 1, later, later + 1)] == [start, start, later, later]
    writer.close()
    assert date_after_writing_at(later + 2) == later + 2
    writer.close()


def test_expired_rows_that_outlive_their_patterns_are_left_out(api, store):
    Watch(store).start()
    Chat(api.client()).break_once()
    prefixwatch.uninstrument()
    with Database.at(Location(store)).connect() as connection:
        connection.execute(schema.patterns.delete())
        connection.commit()
    assert Recent.of(Database.at(Location(store))).requests == []
    assert (report_of(store).totals.requests, report_of(store).breaks) == (3, [])
