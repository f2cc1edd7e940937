"""Forks, exits and kills."""

import signal
import sqlite3
import subprocess
import textwrap
from contextlib import closing

import pytest

from support.programs import BIN, eventually, free_port, get, python, running, script
from support.watch import report_of

SETUP = """
    import os, signal, sys, time
    import prefixwatch
    from prefixwatch.runtime import inbox
    from prefixwatch.testing import StandIn
    from support.watch import Chat
    prefixwatch.instrument()
    client = StandIn().client()
"""
# So that work is certainly still queued when the end comes.
SLOW = SETUP + "    inbox.BATCH_SECONDS = 30\n"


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


def test_a_request_from_a_later_exit_hook_is_stored(tmp_path):
    hook = "    import atexit; atexit.register(lambda: Chat(client).turn())\n"
    python(hook + SETUP + "    Chat(client).turn()", PREFIXWATCH_STORE=tmp_path / "store.db")
    assert report_of(tmp_path / "store.db").totals.requests == 2


def test_the_sigterm_handler_can_be_left_out_and_a_failed_start_does_not_raise(tmp_path):
    python(SETUP + "    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL", PREFIXWATCH_FLUSH_ON_SIGTERM="off")
    result = python(SETUP + "    Chat(client).turn()", PROMETHEUS_MULTIPROC_DIR=tmp_path / "missing")
    assert "nothing is observed" in result.stderr


def test_multiprocessing_children_flush_as_they_end(tmp_path):
    app = """
    import multiprocessing
    def talk(_):
        Chat(client).break_once()
    process = multiprocessing.get_context("fork").Process(target=talk, args=(0,))
    process.start()
    process.join()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(talk, range(4))
    """
    python(SLOW + app, PREFIXWATCH_STORE=tmp_path / "store.db")
    assert report_of(tmp_path / "store.db").totals.breaks == 5


def test_queued_work_and_open_streams_are_flushed_at_exit(tmp_path):
    app = """
    chat = Chat(client).turns(2)
    stream = client.messages.create(**chat.request(system="Be kind.", stream=True))
    next(stream)
    """
    python(SLOW + app, PREFIXWATCH_STORE=tmp_path / "store.db")
    assert [each.outcome for each in report_of(tmp_path / "store.db").breaks] == ["allowed"]


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        ("", "", -signal.SIGTERM),
        ("    import signal, sys; signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))\n", "", 7),
        ("", "    signal.signal(signal.SIGTERM, lambda *_: sys.exit(8))\n", 8),
    ],
)
def test_sigterm_flushes_and_then_does_what_it_would_have(tmp_path, before, after, code):
    app = before + SLOW + after + "    Chat(client).break_once()\n    print(flush=True)\n    time.sleep(60)\n"
    with running(script(app), {"PREFIXWATCH_STORE": tmp_path / "store.db"}, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(20) == code
    assert report_of(tmp_path / "store.db").totals.requests == 3


def test_uvicorn_ends_by_raising_sigterm_again(tmp_path):
    app = """
    async def app(scope, receive, send):
        Chat(client).break_once()
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"ok"})
    """
    (tmp_path / "web.py").write_text(textwrap.dedent(SLOW + app))
    port = free_port()
    command = [BIN / "uvicorn", "web:app", f"--port={port}", "--lifespan=off", "--log-level=error"]
    with running(command, {"PREFIXWATCH_STORE": tmp_path / "store.db"}, cwd=tmp_path):
        eventually(lambda: get(f"http://127.0.0.1:{port}"))
    assert report_of(tmp_path / "store.db").totals.requests == 3


def test_after_kill_9_the_store_opens_whole(tmp_path):
    store = tmp_path / "store.db"
    app = """
    inbox.BATCH_SECONDS = 0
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
