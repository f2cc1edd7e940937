"""`run --proxy`. What it shares with plain `run` is in test_command.py."""

import os
import pty
import select
import signal
import subprocess
import sys

import pytest

from prefixwatch.testing import serve
from support.programs import BIN, cli, need, running
from support.watch import first_edits, report_of

NODE_APP = """
const messages = [];
for (const system of ["One.", "One.", "Two."]) {
  messages.push({ role: "user", content: "Hi." });
  const response = await fetch(`${process.env.ANTHROPIC_BASE_URL}/v1/messages`, {
    method: "POST",
    body: JSON.stringify({ model: "claude-fable-5-1", max_tokens: 9, system, messages }),
  });
  messages.push({ role: "assistant", content: (await response.json()).content });
}
console.log("done");
process.exit(3);
"""
RUN = [BIN / "prefixwatch", "run", "--proxy", "--"]


@pytest.fixture(autouse=True)
def upstream(api, monkeypatch):
    with serve(api.handle) as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        yield url


def test_a_node_program_is_diagnosed(tmp_path):
    store = tmp_path / "store.db"
    result = cli("run", "--proxy", "--store", store, "--", need("node"), "--input-type=module", "-e", NODE_APP)
    assert (result.returncode, result.stdout) == (3, "done\n")
    finding, totals = result.stderr.splitlines()
    assert totals == "prefixwatch: 3 requests observed. See `prefixwatch report`."
    assert "system_rerendered at system.0" in finding
    assert first_edits(report_of(store).breaks) == [("system_rerendered", "system.0")]


@pytest.mark.integration
def test_on_a_terminal_a_finding_is_printed_once_and_after_the_command():
    terminal, its_end = pty.openpty()
    script = '"$0" --input-type=module -e "$1"; "$0" --input-type=module -e "$1"; sleep 2; echo ended'
    subprocess.run([*RUN, "sh", "-c", script, need("node"), NODE_APP], stdout=its_end, stderr=its_end, timeout=60)
    during, _, after = os.read(terminal, 4096).decode().partition("ended")
    os.close(terminal)
    os.close(its_end)
    assert (during.split(), after.count("system_rerendered at system.0")) == (["done", "done"], 1)


def test_a_command_behind_a_forward_proxy_reaches_ours_and_silence_is_explained(upstream):
    env = {"HTTPS_PROXY": upstream, "NO_PROXY": "internal.test"}
    result = cli("run", "--proxy", "--", "sh", "-c", "echo $NO_PROXY $no_proxy", env=env)
    assert result.stdout.split() == ["internal.test,127.0.0.1"] * 2
    assert "nothing was observed. No request reached the proxy." in result.stderr


def test_a_bad_base_url_is_named_before_the_command_starts():
    result = cli("run", "--proxy", "--", "echo", "ran", env={"ANTHROPIC_BASE_URL": "gateway"})
    assert (result.returncode, result.stdout, "ANTHROPIC_BASE_URL takes a URL" in result.stderr) == (2, "", True)


@pytest.mark.integration
def test_a_signal_that_the_command_handles_does_not_end_the_run():
    script = 'trap "echo got" TERM; echo ready; until read line; do :; done; exit 5'
    with running([*RUN, "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ready\n"
        process.terminate()
        assert process.stdout.readline() == "got\n"
        process.communicate("go on\n", timeout=30)
    assert process.returncode == 5


@pytest.mark.integration
@pytest.mark.skipif(sys.platform != "linux", reason="counts signals with sigwaitinfo")
def test_on_a_terminal_ctrl_c_comes_once_and_ctrl_z_gives_the_shell_back(tmp_path):
    (tmp_path / "app.py").write_text(
        "import os, signal\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, awaited := {signal.SIGINT, signal.SIGUSR1, signal.SIGWINCH})\n"
        "print('ready', os.isatty(0) and os.isatty(1), flush=True)\n"
        "print('interrupted by', signal.sigwaitinfo(awaited).si_pid, flush=True)\n"
        "os.kill(os.getppid(), signal.SIGUSR1)\n"  # Passed on after any second SIGINT would have been.
        "print('next', signal.Signals(signal.sigwaitinfo(awaited).si_signo).name, flush=True)\n"
        "print('typed', input().upper(), flush=True)\n"
        "os.kill(os.getppid(), signal.SIGWINCH)\n"  # Passed on after `fg`'s SIGCONT, which would undo the stop.
        "signal.sigwait({signal.SIGWINCH})\n"
        "os.kill(os.getpid(), signal.SIGSTOP)\n"
        "raise SystemExit(9)\n"
    )
    terminal, its_end = pty.openpty()
    shell = [need("setsid"), "--ctty", need("bash"), "--norc", "--noediting", "-i"]
    screen = bytearray()

    def expect(text):
        while text.encode() not in screen:
            assert select.select([terminal], [], [], 60)[0], screen
            screen.extend(os.read(terminal, 4096))
        del screen[: screen.index(text.encode()) + len(text)]

    env = {"PS1": "prompt>", "HISTFILE": ""}
    with running(shell, env, stdin=its_end, stdout=its_end, stderr=its_end, cwd=tmp_path) as process:
        for keys, answer in [
            ("", "prompt>"),
            (f"{' '.join(map(str, RUN))} {sys.executable} app.py\n", "ready True"),
            ("\x03", "interrupted by 0"),
            ("", "next SIGUSR1"),
            ("\x1a", "Stopped"),
            ("fg\n", "app.py"),
            ("hello\n", "typed HELLO"),
            ("", "Stopped"),
            ("fg; echo code=$?\n", "code=9"),
        ]:
            os.write(terminal, keys.encode())
            expect(answer)
        process.send_signal(signal.SIGHUP)
    os.close(terminal)
    os.close(its_end)
