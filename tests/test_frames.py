import json
from datetime import UTC, datetime

import pandas as pd
import pytest
from typer.testing import CliRunner

from prefixwatch import frames
from prefixwatch.cli.main import app
from prefixwatch.errors import SettingsError
from support.captures import lines, saved
from support.history import History
from support.reports import command, serve
from support.traffic import Traffic, listed


@pytest.fixture
def history(tmp_path):
    history = History(tmp_path / "store.db")
    serve(history, "1", 90, healthy=1, broken=1)
    serve(history, "2", 5, broken=1, integration="other")
    serve(history, "2", 5, healthy=1, turns=1, integration="idle")
    history.save()
    return history


def test_the_columns_and_values_are_those_of_the_json(history):
    report = json.loads(command(history, "report", "--json").stdout)
    rates = frames.rates(by="integration", store=history.store)
    assert json.loads(rates.to_json(orient="records", double_precision=15)) == list(
        map(pytest.approx, report["by_integration"])
    )
    findings, breaks = frames.findings(store=history.store), frames.breaks(store=history.store)
    assert (list(findings), list(findings["id"])) == (
        list(report["findings"][0]),
        [each["id"] for each in report["findings"]],
    )
    assert list(breaks) == [*report["breaks"][0], "cause", "path", "detail"]
    assert breaks["time"][0].timestamp() == pytest.approx(report["breaks"][0]["time"], abs=0.001)


def test_filters(history):
    since = datetime.fromtimestamp(history.now - 600, UTC)
    assert list(frames.breaks(store=history.store, since=since)["integration"]) == ["other"]
    assert list(frames.findings(store=history.store, release="1", since="2h")["integration"]) == ["app"]
    rates = frames.rates(["integration", "release"], store=history.store, integration=["app", "idle"])
    assert rates["broken_share"].fillna(-1).tolist() == [0.5, -1]
    with pytest.raises(SettingsError, match="'modle' isn't a filter"):
        frames.rates(store=history.store, modle="x")


@pytest.mark.parametrize("frame", [frames.breaks, frames.findings, frames.rates])
def test_an_empty_frame_has_its_columns(history, frame):
    empty = frame(store=history.store, model="none")
    assert (len(empty), list(empty)) == (0, list(frame(store=history.store)))


def test_a_time_that_no_capture_gave_is_not_shown(tmp_path):
    path = saved(tmp_path, lines(Traffic(entries=[]).send().send(system="Be kind.", entries=listed(1)).captured))
    history = History(tmp_path / "untimed.db")
    assert CliRunner().invoke(app, ["import", str(path), "--store", str(history.store)]).exit_code == 0
    assert pd.isna(
        [frames.breaks(store=history.store)["time"][0], frames.findings(store=history.store)["last_seen"][0]]
    ).all()
    assert "UTC" not in command(history, "report").stdout


def test_readiness_is_that_of_the_report(tmp_path):
    history = History(tmp_path / "readiness.db")
    history.chat(release="1").turns(2)
    history.save()
    (row,) = frames.readiness(store=history.store).itertuples()
    assert (row.release, row.state, row.judged_conversations) == ("1", "not enough evidence", 1)
