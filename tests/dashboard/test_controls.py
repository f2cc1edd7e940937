"""What people type and choose: ranges, filters and dates."""

from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from prefixwatch.cli.main import app
from prefixwatch.insights.words import moment
from support.watch import report_of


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
