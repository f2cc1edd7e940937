"""SIGTERM and the ends of a process are as they would be without us, and queued work is stored first."""

import json
import signal
import subprocess

import pytest

from support.programs import environment, python, running, script
from support.watch import report_of

# One parent forks a child for each case, since loading the SDK is most of a case's cost.
CHILDREN = """
    import ctypes, hashlib, json, multiprocessing, os, pickle, signal, sys, time
    import prefixwatch
    from prefixwatch.runtime import inbox
    from prefixwatch.testing import StandIn
    from support.watch import Chat

    inbox.BATCH_SECONDS = 3600
    if "PREFIXWATCH_STORE" in os.environ:
        prefixwatch.instrument()
    fork, client = multiprocessing.get_context("fork"), StandIn().client()

    def call(*_):
        Chat(client).turn()

    def outcome(*steps, terminate=True):
        '''The child's exit code. Its last step runs once the parent has been told to terminate it.'''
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
        code = child.exitcode
        child.kill()
        return code

    sleep = lambda: time.sleep(600)
    c_code = lambda: hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)
    c_code_with_the_gil = lambda: sum(range(10**13))
    call()
"""


def same_with_and_without(app, store):
    source = CHILDREN + app
    watched = python(source, PREFIXWATCH_STORE=store)
    assert (watched.stdout, watched.stderr) == (python(source).stdout, "")
    return json.loads(watched.stdout), report_of(store).totals.requests


@pytest.mark.integration
def test_children_end_as_they_would_have_and_their_calls_are_stored(tmp_path):
    app = """
    def handle_if_nobody_does():
        if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            assert signal.signal(signal.SIGTERM, lambda *_: sys.exit(7)) is signal.SIG_DFL

    def at_once():
        child = fork.Process(target=sleep)
        child.start()
        child.terminate()
        child.join(60)
        return child.exitcode

    def pool():
        with fork.Pool(2) as pool:
            return len(pool.map(call, range(2)))

    default = lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL)
    print(json.dumps({
        "no call": [*{at_once() for _ in range(10)}, outcome(c_code), outcome(c_code_with_the_gil)],
        "killed": [outcome(call, sleep), outcome(call, c_code), outcome(call, prefixwatch.flush, c_code_with_the_gil)],
        "handled": outcome(call, handle_if_nobody_does, prefixwatch.flush, call, sleep),
        "by itself": [
            outcome(call, default, lambda: signal.raise_signal(signal.SIGTERM), terminate=False),
            outcome(call, default, lambda: os.kill(os.getpid(), signal.SIGTERM), terminate=False),
            outcome(call, lambda: os._exit(3), terminate=False),
            outcome(call, lambda: os.execlp("true", "true"), terminate=False),
            outcome(lambda: call() or pickle.dumps(os._exit), terminate=False),
        ],
        "pool": pool(),
    }))
    """
    outcomes, stored = same_with_and_without(app, tmp_path / "store.db")
    assert outcomes == {
        "no call": [-15] * 3,
        "killed": [-15] * 3,
        "handled": 7,
        "by itself": [-15, -15, 3, 0, 0],
        "pool": 2,
    }
    assert stored == 1 + 3 + 2 + 5 + 2


@pytest.mark.integration
def test_c_code_that_keeps_the_gil_cannot_put_off_the_end_for_ever(tmp_path):
    app = "    ctypes.PyDLL(None).write(1, b'\\n', 1)\n    c_code_with_the_gil()\n"
    with running(script(CHILDREN + app), {"PREFIXWATCH_STORE": tmp_path / "store.db"}, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        child.terminate()
        assert child.wait(60) in (-signal.SIGTERM, -signal.SIGALRM)


@pytest.mark.integration
def test_with_flush_on_sigterm_off_the_signal_is_not_delayed(tmp_path):
    env = environment(PREFIXWATCH_STORE=tmp_path / "store.db", PREFIXWATCH_FLUSH_ON_SIGTERM="off")
    app = "    ctypes.PyDLL(None).kill(os.getpid(), 15)\n    print('alive', flush=True)\n"
    result = subprocess.run(script(CHILDREN + app), env=env, capture_output=True, timeout=120)
    assert (result.returncode, result.stdout) == (-signal.SIGTERM, b"")
