import re
import socket
import subprocess
import time

import psycopg
import pytest

import prefixwatch
from prefixwatch.errors import StoreError
from prefixwatch.store import buffered
from prefixwatch.store.writer import Writer
from support.programs import ROOT, cli, eventually, free_port, need, open_folder, reported, running, unprivileged
from support.watch import Chat, Watch, report_of

DROPPED = "prefixwatch_observations_dropped_total"


@pytest.mark.integration
def test_only_migrate_makes_the_schema(api, postgres_server, caplog):
    store = postgres_server.new_database(migrate=False)
    watch = Watch(store).start(key="fleet")
    Chat(api.client()).break_once()
    assert prefixwatch.flush() is False
    assert "Run `prefixwatch migrate`" in caplog.text
    assert "nothing to do" not in cli("migrate", "--store", store, check=True).stdout
    assert "nothing to do" in cli("migrate", "--store", store, check=True).stdout
    assert watch.report().totals.breaks == 1


def test_a_fleet_needs_a_key(api, postgres, monkeypatch, caplog):
    monkeypatch.delenv("PREFIXWATCH_KEY")
    watch = Watch(postgres).start()
    Chat(api.client()).break_once()
    watch.assert_all_accounted_for(3)
    assert "needs PREFIXWATCH_KEY" in caplog.text


@pytest.mark.integration
def test_the_password_is_never_shown():
    store = f"postgresql://user:s3cret@127.0.0.1:{free_port()}/db?password=s3cret"
    for command in ("report", "doctor", "migrate"):
        result = cli(command, "--store", store)
        assert result.returncode
        assert "s3cret" not in result.stdout + result.stderr


def test_a_process_holds_one_connection(api, postgres):
    watch = Watch(postgres).start()
    for _ in range(3):
        Chat(api.client()).break_once()
        assert watch.metric("observations_stored_total")
    with psycopg.connect(postgres) as connection:
        ours = (
            "SELECT state FROM pg_stat_activity WHERE application_name = 'prefixwatch' AND datname = current_database()"
        )
        assert connection.execute(ours).fetchall() == [("idle",)]


@pytest.mark.integration
def test_the_roles_in_the_docs(api, postgres):
    (statements,) = re.findall(r"```sql\n(.*?)```", (ROOT / "docs" / "operating.md").read_text(), re.DOTALL)
    with psycopg.connect(postgres) as connection:
        connection.execute(statements)
    writer, reader = (postgres.replace("admin@", f"prefixwatch_{role}@") for role in ("writer", "reader"))
    watch = Watch(writer).start()
    Chat(api.client()).break_once()
    assert watch.metric("store_errors_total") == 0
    assert len(reported(reader)["breaks"]) == 1
    assert "permission denied" in cli("doctor", "--store", reader).stdout


@pytest.fixture
def pooled(postgres, postgres_server):
    """The store's URL through PgBouncer in transaction mode."""
    program, folder, port = need("pgbouncer"), open_folder(), free_port()
    (folder / "users").write_text('"admin" ""\n')
    (folder / "ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres_server.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
        f"listen_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = {folder}/users\n"
        "pool_mode = transaction\ndefault_pool_size = 1\nadmin_users = admin\n"
    )
    with running([program, folder / "ini"], stderr=subprocess.DEVNULL, **unprivileged()):
        eventually(lambda: socket.create_connection(("127.0.0.1", port)).close() or True)
        yield postgres.replace(f":{postgres_server.port}/", f":{port}/")
        prefixwatch.uninstrument()


def test_through_pgbouncer_in_transaction_mode(api, pooled):
    watch = Watch(pooled).start()
    for count in range(1, 9):
        Chat(api.client()).break_once()
        assert watch.report().totals.breaks == count
    assert watch.metric("store_errors_total") == 0


@pytest.mark.integration
def test_while_pgbouncer_is_paused_spans_metrics_and_the_drop_counter_go_on(api, pooled, monkeypatch, caplog):
    watch = Watch(pooled).start()
    Chat(api.client()).break_once()
    assert prefixwatch.flush()
    with psycopg.connect(pooled.rpartition("/")[0] + "/pgbouncer", autocommit=True) as console:
        console.execute("PAUSE")
        with monkeypatch.context() as patch:
            patch.setattr(buffered, "MAX_BACKLOG_BYTES", 1)
            Chat(api.client()).break_once()
            eventually(lambda: watch.registry.get_sample_value(DROPPED, {"reason": "store"}) == 3)
        Chat(api.client()).break_once()
        assert watch.verdicts == ["no_thinking", "clean", "mismatch"] * 3
        console.execute("RESUME")
    eventually(prefixwatch.flush)
    assert (watch.report().totals.breaks, watch.metric("breaks_total")) == (2, 3)
    assert caplog.text.count("no answer in 4 seconds") == 1
    watch.assert_all_accounted_for(9)


def test_a_server_that_goes_down_and_comes_back_loses_nothing(api, postgres, postgres_server, caplog):
    watch = Watch(postgres).start()
    chat = Chat(api.client()).turns(2)
    assert prefixwatch.flush()
    postgres_server.stop()
    try:
        chat.turns(2, system="Be kind.")
        assert prefixwatch.flush() is False
        assert watch.metric("breaks_by_cause_total", cause="system_rerendered") == 1
    finally:
        postgres_server.start()
    eventually(lambda: report_of(postgres).totals.requests == 4)
    watch.start()
    chat.turn(system="Be kind.")
    assert (watch.report().totals.breaks, caplog.text.count("Can't use the store")) == (1, 1)
    watch.assert_all_accounted_for(5)


@pytest.mark.integration
def test_traffic_goes_on_without_the_server(api, postgres, postgres_server):
    watch, client, conversations = Watch(postgres).start(), api.client(), 1
    Chat(client).break_once()
    assert prefixwatch.flush()
    postgres_server.stop()
    try:
        until = time.monotonic() + 15
        while time.monotonic() < until:
            Chat(client).break_once()
            conversations += 1
            time.sleep(0.05)
        assert watch.verdicts == ["no_thinking", "clean", "mismatch"] * conversations
    finally:
        postgres_server.start()

    def has_caught_up():
        Chat(client).turn()
        later.append(1)
        return report_of(postgres).totals.breaks == conversations

    later = []
    eventually(has_caught_up)
    assert watch.report().totals.breaks == watch.metric("breaks_total") == conversations
    watch.assert_all_accounted_for(3 * conversations + len(later))


def test_a_commit_that_goes_unanswered_is_not_repeated(api, postgres, monkeypatch):
    write, failures = Writer.write, [StoreError("The connection was lost.")]

    def write_then_fail(self, rows):
        write(self, rows)
        if failures and rows.observations:
            raise failures.pop()

    monkeypatch.setattr(Writer, "write", write_then_fail)
    watch = Watch(postgres).start()
    Chat(api.client()).break_once()
    eventually(prefixwatch.flush)
    assert (failures, watch.report().totals.requests) == ([], 3)


@pytest.mark.parametrize("scheme", ["postgres", "postgresql+psycopg2"])
def test_other_spellings_of_the_url(postgres, scheme):
    assert report_of(postgres.replace("postgresql", scheme, 1)).totals.requests == 0
