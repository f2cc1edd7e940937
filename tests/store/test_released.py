"""A store that a release wrote opens whole, and its conversations go on. `released/make.py` writes the fixtures."""

import gzip
import json
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import inspect, text
from typer.testing import CliRunner

from prefixwatch.cli.main import app
from prefixwatch.store import schema
from prefixwatch.store.database import Database
from prefixwatch.store.location import Location
from prefixwatch.store.occurrences import broken_conversations
from prefixwatch.store.queries import Filter

RELEASED = sorted(Path(__file__).with_name("released").glob("0*"))


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def report(store):
    return json.loads(run("report", "--json", "--store", store))


def restricted(value, model):
    """Without the fields that have been added since `model` was written."""
    if isinstance(model, dict):
        return {name: restricted(value[name], each) for name, each in model.items()}
    return list(map(restricted, value, model)) if isinstance(model, list) and len(value) == len(model) else value


@pytest.fixture(params=RELEASED, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture(params=["sqlite", "postgresql"])
def upgraded(request, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("PREFIXWATCH_KEY", "released")
    store = tmp_path / "store.db"
    if request.param == "sqlite":
        store.write_bytes(gzip.decompress((folder / "store.db.gz").read_bytes()))
    else:
        store = request.getfixturevalue("postgres_server").new_database(migrate=False)
        with psycopg.connect(store) as connection:
            connection.execute(gzip.decompress((folder / "postgresql.sql.gz").read_bytes()))
    run("migrate", "--store", store)
    return store


def test_each_earlier_revision_has_fixtures():
    assert [int(folder.name) for folder in RELEASED] == list(range(1, int(schema.REVISION)))


def layout(store):
    with Database.at(Location(str(store))).connect() as connection:
        inspector = inspect(connection)
        columns = {
            (table, each["name"], str(each["type"]), each["nullable"])
            for table in schema.metadata.tables
            for each in inspector.get_columns(table)
        }
        keys = {table: inspector.get_pk_constraint(table)["constrained_columns"] for table in schema.metadata.tables}
        indexes = {
            "sqlite": "SELECT sql FROM sqlite_master WHERE type = 'index'",
            "postgresql": "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND indexname !~ 'version'",
        }
        return (
            columns,
            keys,
            set(connection.scalars(text(indexes[connection.dialect.name]))),
        )


def test_it_has_the_tables_and_indexes_of_a_new_store(upgraded, request, tmp_path):
    new = tmp_path / "new.db"
    if not isinstance(upgraded, Path):
        new = request.getfixturevalue("postgres_server").new_database(migrate=False)
    run("migrate", "--store", new)
    assert layout(upgraded) == layout(new)


def test_its_totals_findings_and_examples_are_all_there(upgraded, folder):
    then, now = json.loads((folder / "report.json").read_text()), report(upgraded)
    del then["totals"]["broken_share"]  # A rate, whose definition isn't the store's.
    assert restricted(now["totals"], then["totals"]) == then["totals"]
    kept = ("id", "cause", "place", "breaks", "conversations", "blocks", "lost_tokens", "at_risk_tokens")
    old, new = ({tuple(each[name] for name in kept) for each in side["findings"]} for side in (then, now))
    assert len(old) >= 4
    assert new == old
    for side in (then, now):
        for found in side["breaks"]:
            del found["conversation"], found["id"], found["time"]  # Each store drew or was given its own.
    assert restricted(now["breaks"], then["breaks"]) == then["breaks"]
    examples = {each["id"]: each["example"]["edits"] for each in now["findings"]}
    for each in then["findings"]:
        assert restricted(examples[each["id"]], each["example"]["edits"]) == each["example"]["edits"]


def test_the_gate_reads_the_conversation_of_each_of_its_breaks(upgraded):
    read = broken_conversations(Database.at(Location(str(upgraded))), Filter())
    assert sorted(row[2] for row in read) == sorted(each["conversation"] for each in report(upgraded)["breaks"])


def test_what_it_imported_is_not_imported_again(upgraded, folder):
    assert "Imported 0 requests" in run("import", "--store", upgraded, folder / "earlier.jsonl")


def test_its_conversations_go_on_with_no_false_break(upgraded, folder):
    before = report(upgraded)
    run("import", "--store", upgraded, folder / "later.jsonl")
    after = report(upgraded)
    growth = {name: after["totals"][name] - before["totals"][name] for name in ("requests", "conversations", "breaks")}
    assert growth == {"requests": 8, "conversations": 0, "breaks": 0}
    assert after["totals"]["predicted_clean"] - before["totals"]["predicted_clean"] == 6
    assert len(after["findings"]) == len(before["findings"])

    run("import", "--store", upgraded, folder / "edited.jsonl")
    assert [edit["detail"] for edit in report(upgraded)["breaks"][-1]["edits"]] == [
        "line 2: only a date differs",
        "description: the text differs",
        "user text went from 14 to 10 bytes",
    ]


@pytest.fixture
def revised(folder, tmp_path, monkeypatch):
    """Loads captures into a store from `released/make_revised.py` and reports on it."""
    monkeypatch.setenv("PREFIXWATCH_KEY", "released")
    for packed in (folder / "revised").iterdir():
        (tmp_path / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))

    def after(*names):
        for name in names:
            run("import", "--store", tmp_path / "store.db", tmp_path / f"{name}.jsonl")
        return report(tmp_path / "store.db")

    return after


def test_shapes_that_the_rules_now_read_differently_go_on_with_no_false_break(revised):
    before, after = revised("earlier"), revised("later")
    assert (before["totals"]["requests"], before["totals"]["conversations"]) == (46, 17)
    growth = {name: after["totals"][name] - before["totals"][name] for name in ("conversations", "predicted_clean")}
    assert growth == {"conversations": 0, "predicted_clean": 15}
    assert [each["cause"] for each in after["findings"]] == ["model_binding_mismatch"]


@pytest.mark.parametrize("captures", [["edited"], ["later", "edited"]], ids=["old records alone", "old and new"])
def test_their_real_breaks_are_named(revised, captures, tmp_path):
    shapes = [json.loads(line)["shape"] for line in (tmp_path / "edited.jsonl").read_text().splitlines()]
    found = {
        shapes[each["line"] - 1]: [(edit["cause"], edit["path"]) for edit in each["edits"]]
        for each in revised(*captures)["breaks"]
    }
    opening = ("null and a merge", "caller", "caller added", "null in an inline tool", "split", "listing")
    tools = ("null in a schema", "eager", "no examples", "no examples added")
    calls = ("null in an input", "null dropped") if "later" in captures else ("null in an input",)
    assert found == {
        **{name: [("first_message_rewritten", "messages.0.content.0")] for name in opening},
        **{name: [("tool_schema_changed", "tools.search")] for name in tools},
        **{name: [("tool_use_rewritten", "messages.1.content.1")] for name in calls},
        **{name: [("message_rewritten", "messages.2.content.0")] for name in ("compacted", "listing left out")},
        "adjacent": [("predecessor_missing", "messages.1.content.0")],
    }
