"""Worked examples. Dollars for a million tokens, from Anthropic's list:

                      read   write   one-hour write   output
claude-sonnet-4-5     0.30   3.75    6                15
claude-haiku-4-5      0.10   1.25    2                5
"""

import subprocess
import sys

import pytest

from prefixwatch.insights import cost_words
from prefixwatch.insights.prices import cost_of, prices_of
from prefixwatch.model.tally import FindingTally, hour_of
from prefixwatch.wire.models import MODELS
from support.history import History
from support.reports import saved_report
from support.traffic import Traffic, dropped, listed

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


@pytest.mark.parametrize(
    ("model", "tokens", "billing", "per_million"),
    [
        (SONNET, 100_000, {}, 3.45),
        (SONNET, 100_000, {"speed": "fast"}, 6.90),
        (SONNET, 100_000, {"service_tier": "batch"}, 1.725),
        (SONNET, 300_000, {}, 6.90),
        (SONNET, 300_000, {"service_tier": "batch"}, 3.45),
        (SONNET, 100_000, {"speed": "fast", "cache_creation": {"ephemeral_1h_input_tokens": 100_000}}, 11.40),
        ("claude-haiku-5-5", 150_000, {}, 0.575),
    ],
)
def test_fast_mode_batches_and_long_prompts_change_the_price(model, tokens, billing, per_million):
    traffic, usage = Traffic(model=model), {"cache_creation_input_tokens": tokens} | billing
    traffic.time = 1_800_000_000
    (share,) = traffic.send(usage=usage).send(usage=usage, system="Other.").observations[-1].shares
    assert cost_of([(model, share.tally)]).wasted == pytest.approx(per_million * tokens / 1e6)


def test_reasoning_that_is_lost_later_pays_fast_modes_price_once():
    traffic = Traffic().send().send(system="Other.", entries=listed(1))
    (share,) = traffic.send(system="Other.", entries=dropped(1), usage={"speed": "fast"}).observations[-1].shares
    assert cost_of([(SONNET, share.tally)]).lost == pytest.approx(100 * 2 * 15 / 1e6)


@pytest.mark.parametrize("model", [model for model in MODELS if prices_of(model.name)], ids=lambda model: model.name)
def test_the_tables_long_context_tiers_are_those_of_the_price_list(model):
    from genai_prices import Usage, calc_price

    tier, prices = model.long_context, prices_of(model.name)
    for tokens in (tier.over, tier.over + 1) if tier else (900_000,):
        on_input, on_output = (tier.on_input, tier.on_output) if tier and tokens > tier.over else (1, 1)
        listed = calc_price(Usage(input_tokens=tokens, output_tokens=1000), model.name, provider_id="anthropic")
        assert float(listed.total_price) == pytest.approx(
            tokens * prices.input * on_input + 1000 * prices.output * on_output
        )


def test_a_price_for_part_of_the_tokens_does_not_look_whole(tmp_path):
    history = History(tmp_path / "store.db")
    for number, model in enumerate((SONNET, UNKNOWN)):
        waste_some(history, history.now - 600 - number, model)
    (finding,) = saved_report(history).findings
    assert (finding.unpriced_cache_tokens, cost_words.wasted_money([finding])) == (10_001, "≥ $0.03")
    assert "at least $0.03" in cost_words.waste(finding)


def waste_some(history, time, model):
    """The prompt is 10,000 tokens, and the first message 1 more."""
    chat = history.chat(
        minutes_ago=(history.now - time) / 60, model=model, system="a" * 40_000, cache_control={"type": "ephemeral"}
    )
    chat.turns().turns(system=f"{time:b<40000}")


def test_a_monthly_rate_takes_a_day_of_the_finding_and_leaves_out_the_time_before_it(tmp_path):
    history = History(tmp_path / "store.db")
    start = hour_of(history.now) - 50 * 3600
    history.chat(minutes_ago=7 * 24 * 60).turns()
    for minute in (0, 13):
        waste_some(history, start + 60 * minute, SONNET)
    (finding,) = saved_report(history).findings
    assert (finding.wasted_cache_tokens, finding.wasted_usd) == (20_002, pytest.approx(20_002 * 3.45e-6))
    assert finding.wasted_usd_per_month is None

    waste_some(history, start + 48 * 3600 - 60, SONNET)
    (finding,) = saved_report(history).findings
    assert finding.wasted_usd_per_month == pytest.approx(30_003 * 3.45e-6 * 15, rel=0.001)
    assert saved_report(history, since=start + 47 * 3600).findings[0].wasted_usd_per_month is None
    assert cost_words.waste(finding) == "30,003 cached tokens written again: $0.10, or $1.55 a month"


def test_a_model_with_no_price_shows_tokens_and_no_dollars(tmp_path):
    history = History(tmp_path / "store.db")
    waste_some(history, history.now - 60, UNKNOWN)
    (finding,) = saved_report(history).findings
    assert cost_words.waste(finding) == f"10,001 cached tokens written again (no price is known for {UNKNOWN})"


def test_prices_and_pandas_load_only_when_they_are_used():
    source = (
        "import sys, prefixwatch.cli.main, prefixwatch.cli.summary; print({'genai_prices', 'pandas'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "set()\n"
