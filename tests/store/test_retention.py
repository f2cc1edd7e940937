import time

import pytest
from sqlalchemy import func, select

import prefixwatch
from prefixwatch.settings import DAY, Settings
from prefixwatch.store import retention, schema
from prefixwatch.store.buffered import BufferedStore
from prefixwatch.store.clock import StoreClock
from prefixwatch.store.conversations import find_conversations
from prefixwatch.store.database import Database
from prefixwatch.store.location import Location
from prefixwatch.store.queries import Queries
from prefixwatch.store.retention import Retention
from prefixwatch.store.rows import Rows
from support.programs import eventually
from support.watch import Chat, Watch, first_edits, report_of


def database(store):
    return Database.at(Location(store))


def days_pass(store, days, sweeps=1):
    prefixwatch.uninstrument()
    with database(store).connect() as connection:
        for table in schema.metadata.tables.values():
            if "written" in table.c:
                connection.execute(table.update().values(written=table.c.written - days * DAY))
        connection.commit()
        policy = Retention(Settings(), StoreClock(Settings()))
        for _ in range(sweeps):
            policy.sweep(connection)


def rows(store, table):
    with database(store).connect() as connection:
        return connection.scalar(select(func.count()).select_from(table))


@pytest.mark.parametrize("slice_rows", [20_000, 2])
def test_text_goes_first_then_requests_then_rollups(api, store, monkeypatch, slice_rows):
    monkeypatch.setattr(retention, "_SLICE_ROWS", slice_rows)
    Watch(store).start(capture_content=True)
    Chat(api.client()).break_once()
    days_pass(store, 1, sweeps=20)
    assert rows(store, schema.texts)
    days_pass(store, 2, sweeps=20)
    assert (rows(store, schema.texts), rows(store, schema.requests)) == (0, 3)
    days_pass(store, 40, sweeps=20)
    assert [rows(store, table) for table in (schema.requests, schema.ledger, schema.marks, schema.breaks)] == [0] * 4
    report = report_of(store)
    assert (report.totals.requests, report.findings[0].example.first_edit.path) == (3, "system.0")
    days_pass(store, 400)
    assert Queries.open(store).span() is None


def test_in_the_end_only_the_stores_facts_are_left(api, store):
    Watch(store).start()
    chat = Chat(api.client()).turns(2)
    chat.messages[0]["content"] = "Hi."
    chat.turn(system="Be kind.")
    prefixwatch.uninstrument()
    assert all(rows(store, table) for table in (schema.minutely, schema.break_findings))
    with database(store).connect() as connection:
        for table in (schema.minutely, schema.minutely_entries, schema.minutely_findings):
            connection.execute(table.update().values(minute=table.c.minute - 4 * DAY))
        connection.commit()
    days_pass(store, 4)
    assert (rows(store, schema.minutely), bool(rows(store, schema.hourly))) == (0, True)
    days_pass(store, 400)
    assert [name for name, table in schema.metadata.tables.items() if rows(store, table)] == ["facts"]


def test_a_conversation_that_is_still_replayed_keeps_its_records(api, store):
    watch = Watch(store).start()
    live, idle = Chat(api.client(), system="It is 2026-12-31.").turns(3), Chat(api.client()).turns(3)
    for _ in range(3):
        days_pass(store, 20)
        watch.start()
        live.turn()
    del live.messages[1:3]
    live.turn(system="It is 2027-01-01.")
    idle.turn(system="Be kind.")
    breaks = watch.report().breaks
    assert [edit.detail for edit in breaks[0].edits] == ["line 1: only a date differs", "2 messages were removed"]
    assert first_edits(breaks)[1][0] == "unobserved"


@pytest.mark.integration
def test_it_runs_in_the_background_and_renews_what_is_only_in_memory(api, store):
    watch = Watch(store).start(retention_days=4 / DAY)
    chat = Chat(api.client()).turns(2)
    first = chat.turn().id
    assert prefixwatch.flush()
    until = time.monotonic() + 7
    while time.monotonic() < until:
        chat.turn()
        time.sleep(0.25)
    eventually(lambda: not find_conversations(Queries.open(store).database, first, 1))
    watch.start()
    chat.turn(system="Be kind.")
    (found,) = watch.report().breaks
    assert (found.block, found.first_edit.detail) == ("messages.1.content.0", "line 1: the text differs")


def test_it_runs_in_a_process_that_works_in_bursts(tmp_path):
    path = str(tmp_path / "store.db")
    store = BufferedStore(Settings(retention_days=1.5 / DAY), Location(path), lambda: False)

    def burst(*marks):
        store.recover()
        store.claim(marks)
        store.write(Rows([], [], 0, 0))
        store.sweep()
        store.disconnect()
        return rows(path, schema.marks)

    assert burst(1, 2) == 2
    eventually(lambda: burst() == 0)


def test_expired_text_is_overwritten(api, tmp_path):
    store = str(tmp_path / "store.db")
    Watch(store).start(capture_content=True)
    Chat(api.client(), system="MARKER " * 2000).turn()
    days_pass(store, 3)
    assert b"MARKER" not in b"".join(path.read_bytes() for path in tmp_path.glob("store.db*"))
