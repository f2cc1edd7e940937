"""The command must not be able to tell that it was started by `run`."""

import signal
import subprocess
import sys

import pytest

from support.programs import BIN, python, running

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

STATE = """
    grep -E '^(SigIgn|SigBlk|Umask)' /proc/self/status
    ulimit -n; ls /proc/self/fd
    env | grep -Ev '^(PYTHONPATH|PREFIXWATCH_RECORD|ANTHROPIC_BASE_URL)=' | sort
    yes | head -n 1
    exit 7
"""


@pytest.fixture(params=["", *(pytest.param(each, marks=pytest.mark.integration) for each in ("--proxy", "--record=c"))])
def launcher(request, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:9")
    return [BIN / "prefixwatch", "run", *request.param.split(), "--"]


def test_the_command_inherits_what_it_would_have(launcher, tmp_path):
    def state(*prefix):
        shell = ["sh", "-c", 'trap "" HUP; ulimit -Sn 900; exec "$@" 7</dev/null', "sh"]
        env = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}
        result = subprocess.run([*shell, *prefix, "sh", "-c", f"exec 2>&1; {STATE}"], env=env, capture_output=True)
        return result.returncode, result.stdout.decode()

    assert state(*launcher) == state()


def test_a_containers_first_process_can_wait_for_all_its_children(launcher):
    """Like the first process of a PID namespace, a subreaper adopts every orphan below it. It stays one across exec."""
    become_subreaper = """
import ctypes, os, sys
assert ctypes.CDLL(None).prctl(36, 1, 0, 0, 0) == 0  # PR_SET_CHILD_SUBREAPER
os.execv(sys.argv[1], sys.argv[1:])
"""
    wait_for_all = """
import os
os.fork() or os._exit(5)
try:
    while True:
        print(os.waitstatus_to_exitcode(os.wait()[1]))
except ChildProcessError:
    print("no child is left")
"""

    def output(*prefix):
        command = [sys.executable, "-c", become_subreaper, *prefix, sys.executable, "-c", wait_for_all]
        return subprocess.check_output(command, text=True, timeout=60)

    assert output(*launcher) == output() == "5\nno child is left\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_a_signal_ends_the_command_and_is_the_exit_status(launcher, number):
    with running([*launcher, "sh", "-c", "echo ready; exec sleep 600"], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(number)
        assert process.communicate(timeout=30)[0] == ""
    assert process.returncode == -number


def test_without_exec_an_interrupt_is_left_to_the_command():
    """This is the way of Windows, whose console interrupts every process on it."""
    result = python(
        """
        from prefixwatch.taps.run.command import Command
        wait = 'until grep -q "SigIgn.*[2367abef]$" /proc/$PPID/status; do :; done'
        print(Command.find(["sh", "-c", wait + "; kill -INT $PPID; exit 7"]).start_on_console().wait())
        """
    )
    assert result.stdout == "7\n"
