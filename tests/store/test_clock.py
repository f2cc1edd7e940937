"""A writer whose clock is wrong neither deletes the store nor blocks retention."""

import time
from contextlib import contextmanager

import pytest
from sqlalchemy import func, select

import prefixwatch
from prefixwatch.settings import DAY
from prefixwatch.store import retention, schema
from prefixwatch.store.database import Database
from prefixwatch.store.location import Location
from support.watch import Chat, Watch, report_of


@pytest.fixture
def visit(api, monkeypatch):
    """A process that makes three requests, with its clock this many days ahead."""
    real_time = time.time

    def visit(store, days=0):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: real_time() + days * DAY)
            Watch(store).start()
            Chat(api.client()).break_once()
            prefixwatch.uninstrument()

    return visit


@contextmanager
def connected(store):
    with Database.at(Location(str(store))).connect() as connection:
        yield connection
        connection.commit()


def requests(store):
    with connected(store) as connection:
        return connection.scalar(select(func.count()).select_from(schema.requests))


@pytest.mark.parametrize("days", [365, 3650, -365, -3650])
def test_a_wrong_clock_deletes_nothing(visit, store, days):
    for offset in (0, days, days, 0):
        visit(store, offset)
    assert (requests(store), len(report_of(store).breaks)) == (12, 4)


def test_rows_from_the_future_do_not_block_retention(visit, store, monkeypatch):
    monkeypatch.setattr(retention, "_SLICE_ROWS", 3)
    visit(store)
    visit(store)
    with connected(store) as connection:
        table = schema.requests
        connection.execute(table.update().where(table.c.id <= 3).values(written=table.c.written + 365 * DAY))
        connection.execute(table.update().where(table.c.id > 3).values(written=table.c.written - 31 * DAY))
    visit(store)
    assert requests(store) == 6


def test_a_store_that_really_lay_idle_is_swept_a_day_later(visit, tmp_path):
    kept = []
    for days in (0, 100, 100.5, 101.1):
        visit(store := tmp_path / "store.db", days)
        kept.append(requests(store))
    assert kept == [3, 6, 9, 9]


def test_a_right_clock_in_between_contradicts_a_wrong_one(visit, tmp_path):
    for days in (0, 365, 1, 367):
        visit(store := tmp_path / "store.db", days)
    assert requests(store) == 12
