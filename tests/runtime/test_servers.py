"""Real servers and task queues behave the same with prefixwatch as without it, and every call is stored."""

import signal
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from prefixwatch.errors import StoreError
from prefixwatch.testing import serve
from support.environments import environment_with
from support.otlp import Receiver
from support.programs import ROOT, environment, eventually, free_port, get, need, running, scraped
from support.watch import report_of

pytestmark = pytest.mark.integration

APPS = Path(__file__).with_name("apps")
ANSWER = "thinking text thinking text thinking text"


@pytest.fixture(scope="module")
def bin_folder():
    requirements = ROOT / "tests" / "integration" / "requirements" / "servers.txt"
    return environment_with("servers", "-r", requirements, "-c", ROOT / "constraints.txt", "-e", f"{ROOT}[postgres]")


@pytest.fixture
def compare(api, tmp_path):
    """Runs a scenario without prefixwatch and with it. Returns its outcome, which must be the same."""

    def compare(scenario, conversations, store=tmp_path / "store.db", **settings):
        with serve(api.handle) as url:
            plain = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "x", "HOME": tmp_path}
            outcome = scenario(plain)
            assert scenario(plain | {"PREFIXWATCH_STORE": store} | settings) == outcome
        totals = report_of(store).totals
        assert (totals.requests, totals.breaks) == (3 * conversations, conversations)
        return outcome

    return compare


@pytest.fixture
def redis(tmp_path):
    port = free_port()
    command = [need("redis-server"), "--port", port, "--bind", "127.0.0.1", "--save", ""]
    with running(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
        wait_for(port, server)
        yield f"redis://127.0.0.1:{port}"


def wait_for(port, server):
    eventually(lambda: server.poll() is not None or socket.create_connection(("127.0.0.1", port)).close() or True, 60)
    assert server.poll() is None, server.communicate()


def ended_by_sigterm(process):
    """Its exit code, and how often it complained."""
    process.terminate()
    errors = process.communicate(timeout=60)[1]
    print(errors)
    return process.returncode, sum(errors.count(sign) for sign in ("Traceback", "internal error", "gave up"))


def stored_requests(store):
    with suppress(StoreError):  # It is still being created.
        return report_of(store).totals.requests


def web_server(*command):
    def scenario(env):
        port = free_port()
        with running(
            [str(part).format(port=port) for part in command], env, cwd=APPS, stderr=subprocess.PIPE
        ) as server:
            wait_for(port, server)
            answers = [get(f"http://127.0.0.1:{port}", seconds=60)]
            if metrics_port := env.get("PREFIXWATCH_METRICS_PORT"):
                eventually(lambda: scraped(metrics_port, "prefixwatch_breaks_total") == 1)
            answers.append(get(f"http://127.0.0.1:{port}"))
            if command[0].name == "uwsgi" and (store := env.get("PREFIXWATCH_STORE")):
                # uWSGI runs no exit hooks in a worker that a signal finds busy, or already exiting.
                eventually(lambda: stored_requests(store) == 6)
            return answers, *ended_by_sigterm(server)

    return scenario


@pytest.mark.parametrize(
    ("worker", "module", "preload"),
    [
        *[(worker, "web", preload) for worker in ("sync", "gthread", "gevent") for preload in ("", "preload")],
        ("gevent", "patched_web", "preload"),
    ],
)
def test_gunicorn(bin_folder, compare, worker, module, preload):
    options = ["-k", worker, "--bind=127.0.0.1:{port}", *(["--preload"] if preload else [])]
    scenario = web_server(bin_folder / "gunicorn", *options, f"{module}:wsgi")
    assert compare(scenario, 2, PREFIXWATCH_METRICS_PORT=free_port()) == ([ANSWER] * 2, 0, 0)


def test_uvicorn_which_ends_by_raising_sigterm_again(bin_folder, compare):
    scenario = web_server(bin_folder / "uvicorn", "web:asgi", "--port={port}", "--lifespan=off")
    assert compare(scenario, 2) == ([ANSWER] * 2, -signal.SIGTERM, 0)


@pytest.mark.parametrize("mode", ["--max-requests=1", "--threads=2", "--lazy-apps"])
def test_uwsgi(bin_folder, compare, mode):
    options = ["--master", "--die-on-term", "--min-worker-lifetime=0", "--home", bin_folder.parent, mode]
    options += ["--http-socket=127.0.0.1:{port}", "--module=web:wsgi"]
    metrics = {} if "max-requests" in mode else {"PREFIXWATCH_METRICS_PORT": free_port()}
    assert compare(web_server(bin_folder / "uwsgi", *options), 2, **metrics) == ([ANSWER] * 2, 0, 0)


def test_uwsgis_master_runs_no_thread_that_a_fork_could_find_holding_the_gil(bin_folder, api, tmp_path):
    port, metrics_port = free_port(), free_port()
    command = [bin_folder / "uwsgi", "--master", "--die-on-term", "--home", bin_folder.parent]
    command += ["--module=warmed_web:wsgi", f"--http-socket=127.0.0.1:{port}"]
    with serve(api.handle) as url:
        env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "x", "HOME": tmp_path}
        env |= {"PREFIXWATCH_STORE": tmp_path / "store.db", "PREFIXWATCH_METRICS_PORT": metrics_port}
        with running(command, env, cwd=APPS, stderr=subprocess.PIPE) as server:
            wait_for(port, server)
            assert get(f"http://127.0.0.1:{port}", seconds=60) == ANSWER
            eventually(lambda: scraped(metrics_port, "prefixwatch_breaks_total") == 1)
            assert len(list(Path(f"/proc/{server.pid}/task").iterdir())) == 1
            server.terminate()
            assert "uWSGI's master makes before it forks aren't observed" in server.communicate(timeout=60)[1]


def printed_by(bin_folder, script, env):
    options = {"env": environment(**env), "cwd": APPS, "text": True, "timeout": 180}
    return subprocess.check_output([bin_folder / "python", script], **options).strip()


def test_celery_with_a_new_child_for_each_task(bin_folder, compare, redis):
    def scenario(env):
        env = env | {"REDIS_URL": redis}
        command = [bin_folder / "celery", "-A", "tasks", "worker", "--concurrency=2", "--max-tasks-per-child=1"]
        with running([*command, "--without-mingle"], env, cwd=APPS, stderr=subprocess.PIPE) as worker:
            return printed_by(bin_folder, "tasks.py", env), *ended_by_sigterm(worker)

    assert compare(scenario, 4) == (str([ANSWER] * 4), 0, 0)


def test_rq(bin_folder, compare, redis, store):
    answers = compare(lambda env: printed_by(bin_folder, "jobs.py", env | {"REDIS_URL": redis}), 4, store)
    assert answers == str([ANSWER] * 4)


def test_python_daemon_which_closes_every_descriptor(bin_folder, compare):
    assert compare(lambda env: printed_by(bin_folder, "daemonized.py", env), 2) == "[0, 0, 0, 0, 0, 0, 0, 0]"


@contextmanager
def locked(store):
    if store is None:
        yield
    elif store.startswith("postgresql"):
        with psycopg.connect(store) as connection:
            connection.execute("LOCK TABLE requests")
            yield
    else:
        eventually(lambda: Path(store).exists() and report_of(store).totals.requests)
        with closing(sqlite3.connect(store)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield


@pytest.mark.parametrize(
    ("library", "when", "store"),
    [
        ("gevent", "before", "postgresql"),
        ("gevent", "after", "sqlite"),
        ("eventlet", "before", "postgresql"),
        ("eventlet", "after", "sqlite"),
    ],
    indirect=["store"],
)
def test_a_locked_store_does_not_stall_the_hub(bin_folder, compare, library, when, store):
    def scenario(env):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with running([bin_folder / "python", "green.py", library, when], env, cwd=APPS, **pipes) as app:
            lines = [app.stdout.readline()]
            with locked(env.get("PREFIXWATCH_STORE")):
                print(file=app.stdin, flush=True)
                lines.append(app.stdout.readline())
            print(file=app.stdin, flush=True)
            lines.append(app.stdout.readline())
            return [line.strip() for line in lines], *ended_by_sigterm(app)

    receiver = Receiver()
    with serve(receiver.handle) as url:
        outcome = compare(
            scenario,
            3,
            store,
            OTEL_EXPORTER_OTLP_ENDPOINT=url,
            PREFIXWATCH_PUSH_METRICS=1,
            PREFIXWATCH_FLUSH_ON_SIGTERM=1,
        )
    assert outcome[:2] == ([ANSWER, f"{ANSWER} ran", ANSWER], -signal.SIGTERM)
    assert (len(receiver.spans()), bool(receiver.metrics)) == (9, True)
