"""Worked examples. Dollars for a million tokens, from Anthropic's list:

                      read   write   one-hour write   output
claude-sonnet-4-5     0.30   3.75    6                15
claude-haiku-4-5      0.10   1.25    2                5
"""

import subprocess
import sys

import pytest

from prefixwatch.insights import words
from prefixwatch.insights.prices import cost_of
from prefixwatch.model.tally import FindingTally, hour_of
from support.history import History
from support.reports import saved_report

SONNET, HAIKU, UNKNOWN = "claude-sonnet-4-5", "claude-haiku-4-5-20251001", "claude-novel-9"


def spent(wasted=0, of_which_1h=0, lost=0):
    return FindingTally(wasted_cache_tokens=wasted, wasted_1h_cache_tokens=of_which_1h, lost_tokens=lost)


@pytest.mark.parametrize(
    ("tallies", "expected"),
    [
        ([(SONNET, spent(1_000_000))], (3.45, 0, [])),
        ([(SONNET, spent(1_000_000, 400_000))], (0.6 * 3.45 + 0.4 * 5.70, 0, [])),
        ([(SONNET, spent(lost=200_000))], (0, 3, [])),
        ([(SONNET, spent(2_000_000)), (HAIKU, spent(1_000_000, lost=1_000_000))], (6.90 + 1.15, 5, [])),
        ([(UNKNOWN, spent(500, lost=500))], (None, None, [UNKNOWN])),
        ([(UNKNOWN, spent(500)), (HAIKU, spent(1_000_000))], (1.15, 0, [UNKNOWN])),
    ],
)
def test_worked_examples(tallies, expected):
    wasted, lost, unpriced, _ = cost_of(tallies)
    assert ((wasted, lost), unpriced) == (pytest.approx(expected[:2]), expected[2])


def waste_some(history, time, model):
    """The prompt is 10,000 tokens, and the first message 5 more."""
    chat = history.chat(minutes_ago=(history.now - time) / 60, model=model, system="a" * 40_000)
    chat.turns().turns(system="b" * 40_000)


def test_a_monthly_rate_takes_a_day_of_the_finding_and_leaves_out_the_time_before_it(tmp_path):
    history = History(tmp_path / "store.db")
    start = hour_of(history.now) - 50 * 3600
    history.chat(minutes_ago=7 * 24 * 60).turns()
    for minute in (0, 13):
        waste_some(history, start + 60 * minute, SONNET)
    (finding,) = saved_report(history).findings
    assert (finding.wasted_cache_tokens, finding.wasted_usd) == (20_010, pytest.approx(20_010 * 3.45e-6))
    assert finding.wasted_usd_per_month is None

    waste_some(history, start + 48 * 3600 - 60, SONNET)
    (finding,) = saved_report(history).findings
    assert finding.wasted_usd_per_month == pytest.approx(30_015 * 3.45e-6 * 15, rel=0.001)
    assert saved_report(history, since=start + 47 * 3600).findings[0].wasted_usd_per_month is None
    assert words.waste(finding) == "30,015 cached tokens written again: $0.10, or $1.55 a month"


def test_a_model_with_no_price_shows_tokens_and_no_dollars(tmp_path):
    history = History(tmp_path / "store.db")
    waste_some(history, history.now - 60, UNKNOWN)
    (finding,) = saved_report(history).findings
    assert words.waste(finding) == f"10,005 cached tokens written again (no price is known for {UNKNOWN})"


def test_prices_and_pandas_load_only_when_they_are_used():
    source = (
        "import sys, prefixwatch.cli.main, prefixwatch.cli.summary; print({'genai_prices', 'pandas'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "set()\n"
