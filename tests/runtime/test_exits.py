"""Forks, exits and kills."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from support.programs import python, running, script
from support.watch import report_of

SETUP = """
    import os, signal, sys, time
    import prefixwatch
    from prefixwatch.runtime import worker
    from prefixwatch.testing import StandIn
    from support.watch import Chat
    prefixwatch.instrument()
    client = StandIn().client()
"""
# So that work is certainly still queued when the end comes.
SLOW = SETUP + "    worker.BATCH_SECONDS = 30\n"


@pytest.mark.integration
def test_a_fork_in_mid_flight_loses_and_doubles_nothing(store):
    app = """
    chat = Chat(client).turns(1)
    prefixwatch.flush()
    for _ in range(5):
        chat.turn()
        stream = client.messages.create(**chat.request(stream=True))
        if os.fork() == 0:
            Chat(client).break_once()
            sys.exit()
        list(stream)
    assert [os.wait()[1] for _ in range(5)] == [0] * 5
    """
    assert "store" not in python(SETUP + app, PREFIXWATCH_STORE=store).stderr
    totals = report_of(store).totals
    assert (totals.requests, totals.breaks) == (1 + 5 * 5, 5)


@pytest.mark.integration
def test_a_fork_does_not_wait_for_a_locked_store(tmp_path):
    app = """
    import subprocess
    from prefixwatch.store import buffered
    buffered.LOCK_WAIT_SECONDS = 600
    Chat(client).turn()
    prefixwatch.flush()
    lock = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('BEGIN IMMEDIATE'); input('held\\\\n')"
    command = [sys.executable, "-c", lock, os.environ["PREFIXWATCH_STORE"]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        Chat(client).turn()
        time.sleep(1)
        if (child := os.fork()) == 0:
            Chat(client).turn()
            sys.exit()
        holder.communicate(b"\\n")
    os.waitpid(child, 0)
    """
    python(SETUP + app, PREFIXWATCH_STORE=tmp_path / "store.db")
    assert report_of(tmp_path / "store.db").totals.requests == 3


@pytest.mark.integration
def test_a_request_from_a_later_exit_hook_is_stored(tmp_path):
    hook = "    import atexit; atexit.register(lambda: Chat(client).turn())\n"
    python(hook + SETUP + "    Chat(client).turn()", PREFIXWATCH_STORE=tmp_path / "store.db")
    assert report_of(tmp_path / "store.db").totals.requests == 2


@pytest.mark.integration
def test_a_missing_metrics_folder_costs_the_store_nothing(tmp_path):
    variables = {"PROMETHEUS_MULTIPROC_DIR": tmp_path / "missing", "PREFIXWATCH_STORE": tmp_path / "store.db"}
    assert "metrics can't be kept" in python(SETUP + "    Chat(client).turn()", **variables).stderr
    assert report_of(tmp_path / "store.db").totals.requests == 1


@pytest.mark.integration
def test_queued_work_and_open_streams_are_flushed_at_exit(tmp_path):
    app = """
    chat = Chat(client).turns(2)
    stream = client.messages.create(**chat.request(system="Be kind.", stream=True))
    next(stream)
    """
    python(SLOW + app, PREFIXWATCH_STORE=tmp_path / "store.db")
    assert [each.outcome for each in report_of(tmp_path / "store.db").breaks] == ["allowed"]


@pytest.mark.integration
def test_after_kill_9_the_store_opens_whole(tmp_path):
    store = tmp_path / "store.db"
    app = """
    worker.BATCH_SECONDS = 0.001
    for number in range(100_000):
        Chat(client).break_once()
        if number == 50:
            prefixwatch.flush()
        if number == 80:
            print(flush=True)
    """
    for _ in range(2):
        with running(
            script(SETUP + app), {"PREFIXWATCH_STORE": store}, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process:
            process.stdout.readline()
            process.kill()
    report = report_of(store)
    with closing(sqlite3.connect(store)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert connection.execute("SELECT count(*) FROM requests").fetchone()[0] == report.totals.requests >= 300
    assert len(report.breaks) == report.totals.breaks
