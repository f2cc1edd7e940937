"""A range counts what its bounds say."""

import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prefixwatch.model.tally import HOUR, MINUTE, hour_of
from prefixwatch.store import schema
from prefixwatch.store.database import Database
from prefixwatch.store.location import Location
from prefixwatch.store.occurrences import breaks_in
from prefixwatch.store.queries import Filter, Queries
from support.history import History

START = hour_of(time.time()) - 5 * HOUR
MINUTES = range(3, 240, 10)


@pytest.fixture
def queries(store):
    """Four hours, with one broken conversation every ten minutes. The second hour has lost one of its minutes."""
    history = History(store)
    for minute in MINUTES:
        history.chat(minutes_ago=(history.now - START) / 60 - minute).turns().turns(system="Be kind.")
    history.save()
    with Database.at(Location(store)).connect() as connection:
        connection.execute(schema.minutely.delete().where(schema.minutely.c.minute == START + 73 * MINUTE))
        connection.commit()
    return Queries.open(store)


def between(first, last):
    return Filter(since=START + first * MINUTE, until=START + last * MINUTE)


def test_an_end_is_widened_only_where_minutes_are_missing(queries):
    assert queries.bounds(between(10.5, 129.5)) == between(10, 130)
    assert queries.bounds(between(90, 130)) == between(60, 130)
    assert queries.bounds(between(10, 61)) == between(10, 120)
    assert queries.bounds(Filter()) == Filter()
    assert queries.span() == (START + 3 * MINUTE, START + 234 * MINUTE)


def test_periods_give_their_real_bounds(queries):
    periods = queries.periods(between(40, 140), 30 * MINUTE)
    assert [((each.start - START) // 60, (each.end - START) // 60, each.tally.breaks) for each in periods] == [
        (40, 60, 2),
        (60, 120, 6),
        (120, 140, 2),
    ]


def test_every_count_agrees_with_the_bounds(queries):
    @settings(max_examples=10)
    @given(st.integers(-20, 250), st.integers(1, 250), st.sampled_from([MINUTE, 15 * MINUTE, HOUR, 3 * HOUR]))
    def check(first, length, step):
        where = between(first, first + length)
        real = queries.bounds(where)
        expected = sum(real.since <= START + minute * MINUTE < real.until for minute in MINUTES)
        findings = queries.finding_tallies(where)
        assert {
            sum(each.breaks for each in queries.tallies(where).values()),
            sum(each.tally.breaks for each in queries.periods(where, step)),
            sum(each.tally.breaks for each in queries.finding_periods(where, step, findings)),
            sum(each.breaks for tallies in findings.values() for each in tallies.values()),
            sum(count for _, _, count in queries.entries(where)),
            len(breaks_in(queries, where, None)),
        } == {expected}
        assert len(breaks_in(queries, Filter(since=where.since, until=where.until, account=("acme",)), 4)) == min(
            expected, 4
        )

    check()
