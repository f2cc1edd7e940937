import logging
import os
import shutil
import signal

import pytest
from hypothesis import HealthCheck, settings

import prefixwatch
from prefixwatch import logs
from prefixwatch.testing import StandIn
from support import programs
from support.watch import Watch

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure():
    """Nothing in a test may use the developer's settings, or look beyond this machine."""
    for name in list(os.environ):
        is_setting = name.startswith(("PREFIXWATCH_", "OTEL_", "ANTHROPIC_", "AWS_", "PROMETHEUS_"))
        if is_setting or name.lower().endswith("_proxy"):
            os.environ[f"OUTER_{name}"] = os.environ.pop(name)
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:  # As in a shell's background job. Children would inherit it.
        signal.signal(signal.SIGINT, signal.default_int_handler)
    # Without cached bytecode, each of the many child processes would compile all that it imports.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, NO_GCE_CHECK="true", DO_NOT_TRACK="1"
    )
    os.environ["PREFIXWATCH_BETA_HEADER"] = "on"  # The stand-in isn't a host that `auto` knows.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("NO_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch, caplog, request):
    """In production our faults are logged and swallowed. Here they fail the test."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    logs._reported.clear()
    caplog.set_level(logging.INFO, "prefixwatch")
    yield
    prefixwatch.uninstrument()
    bugs = [
        r.getMessage() for when in ("call", "teardown") for r in caplog.get_records(when) if "internal error" in r.msg
    ]
    assert not bugs or "injects_bug" in request.fixturenames, bugs[0]


@pytest.fixture
def injects_bug():
    """For a test that causes an internal error on purpose."""


@pytest.fixture
def api():
    return StandIn()


@pytest.fixture
def watch(tmp_path):
    return Watch(tmp_path / "store.db").start()


@pytest.fixture(scope="session")
def postgres_server():
    server = programs.Postgres()
    try:
        server.start()
        yield server
    finally:
        server.stop()
        shutil.rmtree(server.folder)


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    monkeypatch.setenv("PREFIXWATCH_KEY", "the key of the whole fleet")
    return postgres_server.new_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    """The setting for a new store of each kind."""
    return request.getfixturevalue("postgres") if request.param == "postgresql" else str(tmp_path / "store.db")


@pytest.fixture(scope="session")
def demo_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "demo.db"
    programs.cli("demo", "--no-app", "--store", path, check=True)
    return path
