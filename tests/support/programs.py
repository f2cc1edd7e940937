"""Real programs for tests. One that is missing skips the test, by name."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
import urllib.request
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from prefixwatch.store.database import Database
from prefixwatch.store.location import Location

ROOT = Path(__file__).parent.parent.parent
BIN = Path(sys.executable).parent


def need(*names):
    folders = [
        os.environ["PATH"],
        "/usr/sbin",
        *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)),
    ]
    for name in names:
        if found := shutil.which(name, path=os.pathsep.join(folders)):
            return found
    pytest.skip(f"needs the program {names[0]}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := condition():
                return result
        time.sleep(0.05)
    return condition() or pytest.fail("it never happened")


def get(url, seconds=10, **headers):
    with urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=seconds) as response:
        return response.read().decode()


def scraped(port, name, **labels):
    families = text_string_to_metric_families(get(f"http://127.0.0.1:{port}/metrics"))
    return sum(s.value for f in families for s in f.samples if s.name == name and labels.items() <= s.labels.items())


def environment(**variables):
    return os.environ | {"PYTHONPATH": str(ROOT / "tests")} | {name: str(value) for name, value in variables.items()}


def cli(*arguments, env=None, **options):
    command = [BIN / "prefixwatch", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment(**env or {}), **options)


def reported(store, *arguments):
    return json.loads(cli("report", "--json", "--store", store, *arguments, check=True).stdout)


def script(source):
    return [sys.executable, "-c", textwrap.dedent(source)]


def python(source, **variables):
    result = subprocess.run(script(source), capture_output=True, text=True, timeout=120, env=environment(**variables))
    assert result.returncode == 0, result.stderr
    assert "internal error" not in result.stderr, result.stderr
    return result


@contextmanager
def running(command, env=None, **options):
    with subprocess.Popen(list(map(str, command)), text=True, env=environment(**env or {}), **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(15)
            process.kill()


def unprivileged():
    """Options for a child that must not be root: PostgreSQL refuses to be, and file modes don't bind root."""
    return {"user": "nobody", "extra_groups": [], "cwd": "/"} if os.geteuid() == 0 else {}


def open_folder():
    folder = Path(tempfile.mkdtemp(prefix="prefixwatch-test-"))
    if os.geteuid() == 0:
        shutil.chown(folder, "nobody")
    return folder


class Postgres:
    def __init__(self):
        self.initdb, self.pg_ctl = need("initdb"), need("pg_ctl")
        self.folder, self.port = open_folder(), free_port()
        self._run(self.initdb, "-D", self.folder / "data", "-U", "admin", "-A", "trust", "-E", "UTF8", "--no-sync")

    def start(self):
        options = f"-p {self.port} -k {self.folder} -c listen_addresses=127.0.0.1 -c fsync=off"
        self._run(self.pg_ctl, "-D", self.folder / "data", "-o", options, "-l", self.folder / "log", "-w", "start")

    def stop(self):
        self._run(self.pg_ctl, "-D", self.folder / "data", "-m", "fast", "-w", "stop")

    def url(self, database, user="admin"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def new_database(self, migrate=True):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        if migrate:
            Database.at(Location(self.url(name))).migrate()
        return self.url(name)

    def _run(self, *command):
        subprocess.run(command, check=True, capture_output=True, **unprivileged())
