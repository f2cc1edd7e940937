"""The app's script, with no browser."""

import sqlite3

import psycopg
import pytest

from support.history import History
from support.programs import cli
from support.watch import report_of


def test_an_empty_store_is_named_and_not_created(run, tmp_path):
    text = run(tmp_path / "store.db")
    assert f"This app reads {tmp_path / 'store.db'}," in text
    assert f'prefixwatch.instrument(store="{tmp_path / "store.db"}")' in text
    for command in ("run", "proxy", "import"):
        assert f"prefixwatch {command} --store {tmp_path / 'store.db'} " in text
    assert not list(tmp_path.glob("store*"))


def test_a_damaged_store_is_named_and_the_runbook_still_opens(run, tmp_path):
    (store := tmp_path / "store.db").write_text("not a database" * 100)
    assert "file is not a database" in run(store)
    assert "Runbook" in run(store, "runbook")


@pytest.mark.parametrize(("bounds", "step"), [({}, "per minute"), ({"from": "7d", "to": "1m"}, "per 6 hours")])
def test_the_charts_of_an_open_range_begin_with_the_stores_traffic(run, tmp_path, bounds, step):
    history = History(tmp_path / "store.db")
    history.chat(minutes_ago=5).turns(2)
    history.save()
    assert step in run(history.store, **bounds)


def test_a_range_with_no_minutes_kept_shows_its_real_bounds(run, tmp_path):
    history = History(tmp_path / "store.db")
    history.now = 1_700_000_000  # 2023-11-14 22:13:20 UTC.
    history.chat(minutes_ago=0).turns(2)
    history.save()
    with sqlite3.connect(history.store) as connection:
        connection.execute("DELETE FROM minutely")
    text = run(history.store, **{"from": "2023-11-14T22:10", "to": "2023-11-14T22:20"})
    assert "2023-11-14 22:00 to 2023-11-14 23:00 UTC (widened to whole hours" in text


def test_a_read_only_role_is_shown_the_command_that_ignores(run, postgres):
    history = History(postgres)
    history.chat().turns().turns(system="Be kind.")
    history.save()
    with psycopg.connect(postgres) as connection:
        connection.execute("CREATE ROLE app_reader LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO app_reader")
    (finding,), reader = report_of(postgres).findings, postgres.replace("admin@", "app_reader@")
    assert f"prefixwatch ignore {finding.id} --reason" in run(reader, "finding", id=finding.id)
    assert f"prefixwatch ignore {finding.id}" not in run(postgres, "finding", id=finding.id)


@pytest.mark.integration
def test_every_page_opens_on_the_demo_and_only_the_integration_that_opted_in_shows_text(run, demo_store):
    before, findings = demo_store.read_bytes(), report_of(demo_store).findings
    for page in ("overview", "findings", "conversation", "readiness", "capture"):
        assert "Simulated data" in run(demo_store, page)
    pages = [(each.integration, run(demo_store, "finding", id=each.id)) for each in findings]
    assert {name for name, text in pages if "has content capture on" in text} == {"support-bot"}
    assert "No such finding" in run(demo_store, "finding", id="nonsense")
    assert demo_store.read_bytes() == before


def test_the_script_refuses_when_streamlit_is_started_on_every_address_without_us(run, tmp_path):
    assert "needs a login" in run(tmp_path / "store.db", behind_proxy="")


def test_another_address_needs_a_login_or_a_proxy():
    result = cli("dashboard", "--host", "0.0.0.0")
    assert (result.returncode, "--behind-authenticating-proxy" in result.stderr) == (2, True)


def test_an_upgrade_that_fails_what_was_allowed_shows_on_the_findings_page(run, tmp_path):
    history = History(tmp_path / "store.db")
    history.chat().turns(2).turns(2, system="Be kind.").turns(3, model="claude-fable-5-2")
    history.save()
    text = run(history.store, "finding", id=report_of(history.store).findings[0].id)
    for words in ("Failed requests3", "Thinking tokens lost240", "since been rejected", "getting the 400 now?"):
        assert words in text


def test_readiness_says_what_traffic_would_settle_it(run, tmp_path):
    history = History(tmp_path / "store.db")
    history.chat(release="1", minutes_ago=900).turns(6).turns(system="Be kind.")
    for _ in range(20):
        history.chat(release="2").turns(2)
    history.save()
    assert "usually shows at turn 7, which 0 conversations reached" in run(history.store, "readiness")
