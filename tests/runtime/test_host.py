"""A program's threads, imports, signals, descriptors and children are the same with prefixwatch as without it."""

import json
import signal
import socket
import subprocess
import textwrap
from functools import partial

import pytest

from prefixwatch.logs import guarded
from prefixwatch.testing import serve
from support.otlp import Receiver
from support.programs import environment, free_port, python, script
from support.watch import report_of

pytestmark = pytest.mark.integration

SETUP = """
import faulthandler, json, multiprocessing, os, pickle, signal, subprocess, sys, threading, time
import prefixwatch
from prefixwatch.testing import StandIn
from support.watch import Chat

if "PREFIXWATCH_STORE" in os.environ:
    prefixwatch.instrument()
client = StandIn().client()

def call(*_):
    Chat(client).turn()
"""


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store.db"


def same_with_and_without(app, store, **variables):
    """Returns the exit status and the output."""

    def outcome(**more):
        command = script(SETUP + textwrap.dedent(app))
        result = subprocess.run(command, env=environment(**variables, **more), capture_output=True, timeout=120)
        assert b"internal error" not in result.stderr
        print(result.stderr.decode())
        return result.returncode, result.stdout.decode().strip()

    plain = outcome()
    assert outcome(PREFIXWATCH_STORE=store) == plain
    return plain


@pytest.fixture
def hung_collector():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        yield f"http://127.0.0.1:{silent.getsockname()[1]}"


@pytest.mark.parametrize("is_store_usable", [True, False])
def test_after_a_logged_break_every_thread_can_be_joined(store, is_store_usable):
    app = """
    Chat(client).break_once()
    prefixwatch.flush()
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join()
    print(threading.active_count(), len(os.listdir("/proc/self/fd")))
    call()
    """
    if not is_store_usable:
        store.write_text("Another program's file, which is long enough to have a header.")
    assert same_with_and_without(app, store, PREFIXWATCH_KEY="k" * 32) == (0, "1 4")
    assert not is_store_usable or report_of(store).totals.requests == 4


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_nothing_is_imported_behind_the_application(request, store, kind):
    app = """
    def note(event, arguments):
        if event == "import" and threading.current_thread() is not threading.main_thread():
            imported.append(arguments[0])
    imported = []
    sys.addaudithook(note)
    Chat(client).break_once().turn(stream=False)
    time.sleep(0.15)
    import sqlalchemy.dialects.postgresql
    prefixwatch.flush()
    print(imported)
    """
    store = request.getfixturevalue("postgres") if kind == "postgresql" else store
    with serve(Receiver().handle) as url:
        outcome = same_with_and_without(app, store, OTEL_EXPORTER_OTLP_ENDPOINT=url, PREFIXWATCH_PUSH_METRICS=1)
    assert outcome == (0, "[]")


def test_sigterm_ends_a_calling_loop_at_once_while_the_collector_is_down(store):
    app = """
    for number in range(100):
        call()
        print(number, flush=True)
        if number == 3:
            os.kill(os.getpid(), signal.SIGTERM)
    """
    outcome = same_with_and_without(app, store, OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{free_port()}")
    assert outcome == (-signal.SIGTERM, "0\n1\n2\n3")


def test_a_faulthandler_for_sigterm_stays(store):
    app = """
    call()
    faulthandler.register(signal.SIGTERM, open(os.devnull, "w"))
    prefixwatch.flush()
    call()
    os.kill(os.getpid(), signal.SIGTERM)
    print(signal.alarm(0), faulthandler.unregister(signal.SIGTERM), signal.getsignal(signal.SIGTERM) is signal.SIG_DFL)
    """
    assert same_with_and_without(app, store) == (0, "0 True True")


def test_exec_and_preexec_fn_wait_for_no_collector(store, hung_collector):
    app = """
    Chat(client).break_once()
    prefixwatch.flush(0.2)
    subprocess.run(["true"], preexec_fn=os.setsid, check=True)
    call()
    exporting = f"import time; print(time.time() - {time.time()} < 4)"
    os.execvp(sys.executable, [sys.executable, "-S", "-c", exporting])
    """
    assert same_with_and_without(app, store, OTEL_EXPORTER_OTLP_ENDPOINT=hung_collector) == (0, "True")


def test_a_signal_handlers_exceptions_all_arrive_and_leave_nothing_held(store):
    app = """
    from prefixwatch.model.exchange import Exchange
    from prefixwatch.taps import in_process

    class TimeLimit(Exception):
        pass

    def time_limit(*_):
        raise TimeLimit

    signal.signal(signal.SIGALRM, time_limit)
    submit = in_process.session.observer.submit if in_process.session else lambda _: None
    arrived = 0
    for number in range(300):
        try:
            signal.setitimer(signal.ITIMER_REAL, (number % 50 + 1) * 1e-5)
            for _ in range(10):
                submit(Exchange(url="/v1/messages", status=500))
            time.sleep(5)
        except TimeLimit:
            arrived += 1
    Chat(client).break_once()
    print(arrived)
    """
    assert same_with_and_without(app, store) == (0, "300")
    assert report_of(store).totals.breaks == 1


def time_limit(*_):
    raise TimeoutError


class TimeLimit:
    def __call__(self, *_):
        raise TimeoutError


@pytest.mark.parametrize("handler", [time_limit, partial(time_limit, "job"), TimeLimit(), TimeLimit().__call__])
def test_no_kind_of_signal_handler_has_its_exception_swallowed(handler):
    before = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(TimeoutError), guarded():
            signal.raise_signal(signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, before)


CHILDREN = """
fork = multiprocessing.get_context("fork")

def outcome(*steps, terminate=False):
    '''The child's exit code. Its last step runs once the parent has been told that it may terminate it.'''
    reader, writer = os.pipe()
    def run():
        for step in steps[:-1]:
            step()
        os.write(writer, b".")
        steps[-1]()
    child = fork.Process(target=run)
    child.start()
    os.read(reader, 1)
    if terminate:
        child.terminate()
    child.join(60)
    return child.exitcode

def sleep():
    while True:
        time.sleep(0.1)
"""


def test_children_end_as_they_would_have_and_their_calls_are_stored(store):
    app = """
    def pool():
        with fork.Pool(2) as pool:
            results = pool.map(call, range(2))
            pool.close()
            pool.join()
        return len(results)

    print(json.dumps([
        outcome(call, lambda: signal.signal(signal.SIGTERM, lambda *_: sys.exit(7)), sleep, terminate=True),
        outcome(call, lambda: signal.raise_signal(signal.SIGTERM)),
        outcome(call, lambda: os._exit(3)),
        outcome(call, lambda: pickle.dumps(os._exit)),
        pool(),
    ]))
    """
    status, printed = same_with_and_without(CHILDREN + textwrap.dedent(app), store)
    assert (status, json.loads(printed), report_of(store).totals.requests) == (0, [7, -15, 3, 0, 2], 6)


def test_flush_on_sigterm_stores_what_is_queued_or_still_open(store):
    app = """
    def open_stream():
        global stream
        stream = client.messages.create(**Chat(client).request(stream=True))
        next(stream)

    print(outcome(sleep, terminate=True), outcome(call, open_stream, sleep, terminate=True))
    prefixwatch.uninstrument()
    print(signal.getsignal(signal.SIGTERM) is signal.SIG_DFL)
    """
    outcome = same_with_and_without(CHILDREN + textwrap.dedent(app), store, PREFIXWATCH_FLUSH_ON_SIGTERM="on")
    assert (outcome, report_of(store).totals.requests) == ((0, "-15 -15\nTrue"), 2)


def test_where_no_thread_can_start_the_exit_stores_what_is_queued(store):
    app = """
    def refuse(_):
        raise RuntimeError("can't create new thread at interpreter shutdown")
    threading.Thread.start = refuse
    Chat(client).break_once()
    """
    python(SETUP + textwrap.dedent(app), PREFIXWATCH_STORE=store)
    assert report_of(store).totals.breaks == 1
