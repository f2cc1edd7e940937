import time

import pytest

from prefixwatch.errors import SettingsError
from prefixwatch.insights.times import filter_of, parse_time


@pytest.mark.parametrize("text", ["2027-01-01", "2027-01-01T01:00+01:00", "1798761600", " 1798761600000 "])
def test_one_moment_in_each_form(text):
    assert parse_time(text) == 1_798_761_600


@pytest.mark.parametrize(("text", "seconds"), [("6m", 360), ("24H", 86_400), ("2w", 1_209_600)])
def test_durations_go_back_or_ahead(text, seconds):
    before = time.time()
    assert before <= parse_time(text) + seconds <= parse_time(text, ahead=True) - seconds <= time.time()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("6M", "minutes or months"),
        ("0001-01-01", "out of range"),
        ("0001-01-01T00:00+14:00", "out of range"),
        ("9999-12-31", "out of range"),
        ("99999w", "out of range"),
        ("yesterday", "isn't a time"),
    ],
)
def test_a_time_that_cannot_be_used(text, words):
    with pytest.raises(SettingsError, match=words):
        parse_time(text)


def test_a_range_that_ends_before_it_starts():
    with pytest.raises(SettingsError, match="range is empty"):
        filter_of("1h", "2h", {})
