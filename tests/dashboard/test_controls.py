"""What people type and choose: ranges, filters and dates."""

import json
import re
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from prefixwatch import frames
from prefixwatch.cli.main import app
from prefixwatch.insights.words import moment
from support.reports import serve
from support.traffic import tool
from support.watch import ENFORCING_MODEL, report_of


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def break_in(history, integration="app", **options):
    return history.chat(integration, **options).turns().turns(system="Be kind.")


@pytest.mark.parametrize("until", [f"{datetime.now(UTC):%Y-%m-%d}", "2001-01-01", "2027-13"])
def test_an_until_that_has_passed_or_is_no_date_ignores_nothing(history, visit, until):
    break_in(history)
    history.save()
    (finding,) = report_of(history.store).findings
    page = visit(history.store, "finding", id=finding.id)
    page.app.text_input("ignore-reason").set_value("Known.")
    page.app.text_input("ignore-until").set_value(until)
    next(each for each in page.app.button if each.label == "Ignore this finding").click()
    assert "Nothing was changed." in page.redraw().text
    assert command("ignore", finding.id, "--reason=Known.", "--until", until, "--store", history.store).exit_code
    assert report_of(history.store).findings[0].ignored is None


def test_from_and_to_take_a_time_as_the_app_writes_it(history, visit):
    break_in(history, minutes_ago=30)
    history.save()
    since, until = moment(history.now - 3600), moment(history.now - 600)
    page = visit(history.store, **{"from": "2h"})
    for key, text in (("from", since), ("to", until.lower())):
        page.app.text_input(key).set_value(text)
        page.redraw()
    assert f"{since.removesuffix(' UTC')} to {until}" in page.text
    assert "1 break" in command("report", "--store", history.store, "--since", since, "--until", until).stdout


def test_a_new_range_shows_the_top_of_the_list(history, visit):
    for number in range(22):
        break_in(history, f"app-{number}")
    history.save()
    page = visit(history.store, "findings", start="20")
    assert "21 to 22 of 22" in page.text
    page.app.selectbox("range").set_value("1h")
    assert "1 to 20 of 22" in page.redraw().text
    assert "1 to 20 of 22" in page.go("findings", start="40").text


@pytest.mark.parametrize("only", [{"account": "mine"}, {"until": "20m"}])
def test_every_example_is_from_inside_the_filters(history, run, only):
    for account, minutes_ago in (("mine", 30), ("theirs", 5)):
        chat = history.chat(account=account, conversation=f"of-{account}", minutes_ago=minutes_ago).turns()
        chat.messages[0]["content"] = "Hi."
        chat.turns(tools=[tool(f"{account}_tool")])
    history.save()
    ((name, value),) = only.items()
    found = frames.findings(store=history.store, **only)
    assert [example["account"] for example in found["example"]] == ["mine", "mine"]
    in_url = {"to" if name == "until" else name: value}
    shown = [run(history.store, page, **in_url) for page in ("overview", "findings")]
    shown += [run(history.store, "finding", id=id, **in_url).partition("Most common places")[0] for id in found["id"]]
    assert ["mine_tool" in shown[0], "theirs" in "".join(shown)] == [True, False]
    listed = json.loads(command("report", "--store", history.store, f"--{name}", value, "--json").stdout)["findings"]
    assert [each["example"]["account"] for each in listed] == ["mine", "mine"]


def test_an_example_that_has_to_come_from_outside_the_filters_says_so(history, run):
    break_in(history).turns(model=ENFORCING_MODEL)
    history.save()
    (finding,) = report_of(history.store).findings
    note = "this one is from outside them"
    assert note in run(history.store, "finding", id=finding.id, model=ENFORCING_MODEL)
    assert note in command("report", "--store", history.store, "--model", ENFORCING_MODEL).stdout
    assert note not in run(history.store, "finding", id=finding.id)


def test_a_small_integration_that_always_breaks_has_its_own_line(history, visit):
    for number in range(9):
        break_in(history, f"large-{number}").turns(2)
        history.chat(f"large-{number}").turns(5)
    break_in(history, "tiny")
    history.save()
    legend = re.search('"pw-legend".*?</div>', visit(history.store).markup)[0]
    assert "tiny" in legend
    assert "all others" in legend


def test_the_places_and_the_recently_broken_have_a_csv(history, visit):
    break_in(history)
    history.save()
    (finding,) = report_of(history.store).findings
    assert visit(history.store, "finding", id=finding.id).downloads == ["examples", "places"]
    assert visit(history.store, "conversation").downloads == ["recently-broken"]


def test_the_overview_says_once_why_verdicts_are_predictions(history, run):
    for name, turns in (("busy", 4), ("quiet", 2)):
        history.chat(name, beta=False).turns(turns)
    history.save()
    text = run(history.store)
    assert "There is a note on how to read the figures of busy, quiet." in text
    assert "busy: 3 of 3 verdicts had to be predicted" in text
    assert "The same goes for quiet." in text


def test_a_finding_that_is_gone_is_listed_but_not_to_be_fixed_first(history, run):
    serve(history, "1", 300, 280, broken=10)
    serve(history, "2", 270, 240, healthy=25)
    history.save()
    text = run(history.store)
    assert ("What to fix first" in text, "All findings (1)" in text) == (False, True)
    assert "gone since 2" in run(history.store, "findings")
