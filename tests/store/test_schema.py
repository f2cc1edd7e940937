import shutil
import sqlite3
from contextlib import closing

import pytest

import prefixwatch
from prefixwatch.errors import StoreError
from prefixwatch.store.database import VERSION_TABLE
from prefixwatch.store.location import Location
from support.programs import cli
from support.watch import Chat, Watch


def execute(path, *statements):
    with closing(sqlite3.connect(path)) as connection, connection:
        for statement in statements:
            connection.execute(statement)


@pytest.mark.parametrize(
    ("statements", "words"),
    [
        ([f"UPDATE {VERSION_TABLE} SET version_num = '9999'"], "Upgrade prefixwatch"),
        ([f"DROP TABLE {VERSION_TABLE}"], "another program's"),
    ],
)
def test_a_schema_that_cannot_be_used_is_refused_untouched(api, tmp_path, caplog, statements, words):
    store = tmp_path / "store.db"
    cli("migrate", "--store", store, check=True)
    execute(store, *statements)
    original = store.read_bytes()
    watch = Watch(store).start()
    Chat(api.client()).break_once()
    prefixwatch.uninstrument()
    watch.assert_all_accounted_for(3)
    assert words in caplog.text
    for command in ("report", "migrate"):
        result = cli(command, "--store", store)
        assert (result.returncode, words in result.stderr) == (2, True)
    assert store.read_bytes() == original


def test_a_newer_schema_that_says_it_is_compatible_is_used(api, tmp_path):
    store = tmp_path / "store.db"
    cli("migrate", "--store", store, check=True)
    execute(
        store,
        f"UPDATE {VERSION_TABLE} SET version_num = '9999'",
        "UPDATE facts SET value = '9999' WHERE name = 'revision'",
        "ALTER TABLE hourly ADD COLUMN later BIGINT NOT NULL DEFAULT 0",
    )
    watch = Watch(store).start()
    Chat(api.client()).break_once()
    assert watch.report().totals.breaks == 1


def test_a_store_that_lost_its_key_gets_no_new_one(tmp_path):
    cli("migrate", "--store", tmp_path / "store.db", check=True)
    shutil.move(tmp_path / "store.db", tmp_path / "moved.db")
    with pytest.raises(StoreError, match="no key file"):
        Location(str(tmp_path / "moved.db")).key("")
    assert not (tmp_path / "moved.db.key").exists()
