"""Whatever happens to the store, the application's calls succeed, and every observation is stored or counted."""

import os
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

import prefixwatch
from prefixwatch.store import buffered
from prefixwatch.store.database import Database
from prefixwatch.store.location import Location
from support.programs import cli, eventually, python
from support.watch import Chat, Watch, first_edits, report_of

# Root ignores file modes unless it gives up the capability that lets it.
WITHOUT_PRIVILEGE = """
    import ctypes, os, struct
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).capset(struct.pack("Ii", 0x20080522, 0), bytes(24)) == 0
"""
BREAKING_APP = """
    import prefixwatch
    from prometheus_client import REGISTRY
    from prefixwatch.testing import StandIn
    from support.watch import Chat
    prefixwatch.instrument()
    for _ in range({conversations}):
        Chat(StandIn().client()).break_once()
        prefixwatch.flush()
    prefixwatch.uninstrument()
    samples = [sample for family in REGISTRY.collect() for sample in family.samples]
    for name in ("breaks", "observations", "observations_stored", "observations_dropped"):
        print(int(sum(sample.value for sample in samples if sample.name == f"prefixwatch_{{name}}_total")))
"""


def run_app(preamble, conversations=1, **variables):
    result = python(preamble + BREAKING_APP.format(conversations=conversations), **variables)
    breaks, made, stored, dropped = map(int, result.stdout.split())
    assert (breaks, made, stored + dropped) == (conversations, 3 * conversations, 3 * conversations)
    return stored, result.stderr


@pytest.fixture
def existing(tmp_path):
    location = Location(str(tmp_path / "store.db"))
    location.key("")
    Database.at(location).migrate()
    return tmp_path / "store.db"


def test_locked_and_then_free(api, existing, monkeypatch, caplog):
    monkeypatch.setattr(buffered, "LOCK_WAIT_SECONDS", 0.05)
    watch = Watch(existing).start()
    chat = Chat(api.client()).turns(1)
    assert prefixwatch.flush()
    with closing(sqlite3.connect(existing)) as other:
        other.execute("BEGIN IMMEDIATE")
        chat.break_once()
        assert watch.verdicts == ["no_thinking", "clean", "clean", "mismatch"]
    eventually(lambda: report_of(existing).totals.requests == 4)
    assert first_edits(watch.report().breaks) == [("system_rerendered", "system.0")]
    assert caplog.text.count("database is locked") == 1
    watch.assert_all_accounted_for(4)


def test_a_store_that_others_are_writing_to_is_not_taken_for_down(api, existing, monkeypatch, caplog):
    monkeypatch.setattr(buffered, "LOCK_WAIT_SECONDS", 0.5)
    watch = Watch(existing).start()
    chat = Chat(api.client()).turns(1)
    assert prefixwatch.flush()
    with closing(sqlite3.connect(existing)) as other:
        other.execute("PRAGMA cache_size = 1")  # So that its writes reach the log, with no gap in its lock.
        other.execute("BEGIN IMMEDIATE")
        chat.break_once()
        for key in range(50):
            other.execute("INSERT INTO texts VALUES (?, zeroblob(100000), 0)", (key,))
            assert prefixwatch.flush(0.03) is False
    assert (watch.report().totals.breaks, watch.metric("store_errors_total"), caplog.text.count("locked")) == (1, 0, 0)


def test_a_locked_store_is_still_read_so_nothing_is_doubled(api, existing, monkeypatch):
    monkeypatch.setattr(buffered, "LOCK_WAIT_SECONDS", 0.05)
    watch = Watch(existing).start()
    broken, healthy = Chat(api.client()).break_once(), Chat(api.client()).turns(2)
    watch.start()  # As another replica would, it knows nothing yet.
    with closing(sqlite3.connect(existing)) as other:
        other.execute("BEGIN IMMEDIATE")
        for chat in (Chat(api.client()), broken, healthy):
            chat.turn(system="Be kind.")
            assert prefixwatch.flush() is False
    report = watch.report()
    assert first_edits(report.breaks) == [("system_rerendered", "system.0")] * 2
    assert (report.totals.breaks, report.totals.conversations, report.totals.broken_conversations) == (2, 3, 2)


@pytest.mark.parametrize(
    "setting",
    [
        "postgresql://u:Sec@MARKER@127.0.0.1:1/db",
        "postgresql:/u:MARKER@127.0.0.1/db",
        "host=127.0.0.1 password=MARKER",
        "postgresql://u:MARKER@127.0.0.1/db?port=abc",
        "~no-such-user/store.db",
        "mysql://u:MARKER@127.0.0.1/db",
    ],
)
def test_a_store_setting_that_makes_no_sense(api, caplog, setting):
    watch = Watch(setting).start(key="key")
    Chat(api.client()).break_once()
    watch.assert_all_accounted_for(3)
    assert ("go on from memory" in caplog.text, "MARKER" in caplog.text) == (True, False)


def test_the_longest_labels_are_stored(api, store):
    watch, name = Watch(store).start(), "".join(map(chr, random.Random(0).sample(range(0x20000, 0x2A000), 300)))
    with prefixwatch.context(integration=name, account=name[::-1], release=name[1:]):
        Chat(api.client(), name[2:]).break_once()
    assert watch.report().totals.requests == 3


@pytest.mark.integration
def test_an_outage_longer_than_the_backlog_is_counted(api, existing, monkeypatch):
    monkeypatch.setattr(buffered, "LOCK_WAIT_SECONDS", 0.05)
    monkeypatch.setattr(buffered, "MAX_BACKLOG_BYTES", 20_000)
    watch = Watch(existing).start()
    with closing(sqlite3.connect(existing)) as other:
        other.execute("BEGIN IMMEDIATE")
        for _ in range(6):
            Chat(api.client()).break_once()
            prefixwatch.flush()
    assert 0 < watch.report().totals.requests == watch.metric("observations_stored_total") < 18
    watch.assert_all_accounted_for(18)


@pytest.mark.integration
def test_read_only(existing):
    existing.chmod(0o400)
    original = existing.read_bytes()
    stored, log = run_app(WITHOUT_PRIVILEGE, PREFIXWATCH_STORE=existing)
    assert (stored, log.count("readonly database"), existing.read_bytes()) == (0, 1, original)


@pytest.mark.integration
def test_the_home_folder_is_read_only(tmp_path):
    tmp_path.chmod(0o500)
    stored, log = run_app(WITHOUT_PRIVILEGE, HOME=tmp_path, XDG_DATA_HOME="")
    assert (stored, log.count("Set PREFIXWATCH_STORE to a writable place")) == (0, 1)


@pytest.mark.integration
def test_full(existing):
    limit = """
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
    """
    stored, log = run_app(limit, conversations=20, PREFIXWATCH_STORE=existing)
    assert "Can't use the store" in log
    assert report_of(existing).totals.requests == stored > 0


@pytest.mark.parametrize("kept_bytes", [0, 4096])
@pytest.mark.integration
def test_a_damaged_file_is_never_overwritten(existing, kept_bytes):
    damaged = existing.read_bytes()[:kept_bytes] + os.urandom(100_000)
    existing.write_bytes(damaged)
    stored, log = run_app("", PREFIXWATCH_STORE=existing)
    assert (stored, log.count("Can't use the store"), existing.read_bytes()) == (0, 1, damaged)
    assert cli("doctor", "--store", existing).returncode == 1


def test_deleted_with_its_folder(api, tmp_path):
    watch = Watch(tmp_path / "folder" / "store.db").start()
    chat = Chat(api.client()).turns(2)
    assert prefixwatch.flush()
    shutil.rmtree(tmp_path / "folder")
    chat.turn()
    watch.start()
    chat.turn(system="Be kind.")
    report = watch.report()
    assert (report.totals.requests, report.breaks[0].block) == (2, "messages.1.content.0")
    assert first_edits(report.breaks) == [("system_rerendered", "system.0")]
    watch.assert_all_accounted_for(4)
