"""SQLite's log levels off, also where SQLite itself would never start it again."""

import sqlite3
from contextlib import closing

import pytest

import prefixwatch
from prefixwatch.store import database, wal
from support.watch import Chat, Watch

LIMIT = 200_000


@pytest.fixture
def watch(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_WAL_BYTES", 2**30)  # As when another writer spoils every checkpoint.
    monkeypatch.setattr(wal, "MAX_BYTES", LIMIT)
    return Watch(tmp_path / "store.db").start()


def log_sizes(api, watch, batches):
    sizes, client = [], api.client()
    for _ in range(batches):
        Chat(client).break_once()
        assert prefixwatch.flush()
        sizes.append(watch.store.with_name("store.db-wal").stat().st_size)
    return sizes


def test_the_log_is_started_again(api, watch):
    assert max(log_sizes(api, watch, 20)) <= LIMIT
    assert watch.report().totals.breaks == 20


def test_a_long_reader_only_delays_that(api, watch):
    log_sizes(api, watch, 1)
    with closing(sqlite3.connect(watch.store)) as backup:
        backup.execute("BEGIN")
        assert backup.execute("SELECT count(*) FROM requests").fetchone() == (3,)
        assert log_sizes(api, watch, 20)[-1] > 4 * LIMIT
    assert max(log_sizes(api, watch, 2)) <= LIMIT
    watch.assert_all_accounted_for(3 * 23)
