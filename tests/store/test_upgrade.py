"""An application upgrades a SQLite store only if that takes a moment."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import prefixwatch
from prefixwatch.store import migrations, schema
from support.programs import cli, python
from support.watch import Chat, Watch, report_of

SHORT_SCRIPT = """
    import atexit, os, time
    atexit.register(lambda: print(time.monotonic() - ended))  # Registered first, so it runs last.

    import prefixwatch
    from prefixwatch.testing import StandIn
    from support.watch import Chat

    if "PREFIXWATCH_STORE" in os.environ:
        prefixwatch.instrument()
    Chat(StandIn().client()).break_once()
    ended = time.monotonic()
"""


@pytest.fixture
def released(tmp_path, monkeypatch):
    def released(revision, more_requests=0):
        monkeypatch.setenv("PREFIXWATCH_KEY", "released")
        store, packed = tmp_path / "store.db", Path(__file__).with_name("released") / revision / "store.db.gz"
        store.write_bytes(gzip.decompress(packed.read_bytes()))
        with closing(sqlite3.connect(store)) as connection, connection:
            connection.executemany(
                "INSERT INTO requests (time, conversation, response_id, detail, written) "
                "SELECT time, conversation, ?, detail, written FROM requests LIMIT 1",
                [(f"msg_{number}",) for number in range(more_requests)],
            )
        return store

    return released


def revision_of(store):
    with closing(sqlite3.connect(store)) as connection:
        return connection.execute("SELECT version_num FROM prefixwatch_version").fetchone()[0]


@pytest.mark.parametrize(("revision", "more_requests"), [("0001", 0), ("0002", migrations.MAX_QUICK_ROWS)])
def test_a_quick_upgrade_is_made_by_the_first_writer(api, released, revision, more_requests):
    watch = Watch(released(revision, more_requests)).start()
    Chat(api.client()).break_once()
    assert prefixwatch.flush()
    assert (revision_of(watch.store), watch.metric("observations_stored_total")) == (schema.REVISION, 3)


def test_a_slow_one_waits_for_migrate_while_spans_and_metrics_go_on(api, released, caplog):
    watch = Watch(released("0001", migrations.MAX_QUICK_ROWS)).start(integration="waiting")
    Chat(api.client()).break_once()
    assert watch.verdicts == ["no_thinking", "clean", "mismatch"]
    assert (watch.metric("breaks_total"), revision_of(watch.store)) == (1, "0001")
    assert caplog.text.count("Run `prefixwatch migrate`") == 1
    refused = cli("report", "--store", watch.store)
    assert (refused.returncode, "Run `prefixwatch migrate`" in refused.stderr) == (2, True)

    cli("migrate", "--store", watch.store, check=True)
    assert prefixwatch.flush()
    assert watch.metric("observations_stored_total") == 3
    assert "waiting" in {found.integration for found in report_of(watch.store).findings}


@pytest.mark.integration
def test_a_short_script_neither_begins_a_slow_one_nor_exits_late(released):
    store = released("0001", migrations.MAX_QUICK_ROWS)
    original = store.read_bytes()
    without, observed = python(SHORT_SCRIPT), python(SHORT_SCRIPT, PREFIXWATCH_STORE=store)
    assert float(observed.stdout) < float(without.stdout) + 2  # Waiting for the store would take 5 seconds.
    assert "Run `prefixwatch migrate`" in observed.stderr
    assert store.read_bytes() == original
