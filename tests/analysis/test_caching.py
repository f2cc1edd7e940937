"""Wasted cache tokens, worked out by hand."""

import pytest

from support.traffic import Traffic, call, listed

START = 1_800_000_000


def usage(read, written, ttl=None):
    by_ttl = {"cache_creation": {f"ephemeral_{ttl}_input_tokens": written}} if ttl else {}
    return {"cache_read_input_tokens": read, "cache_creation_input_tokens": written} | by_ttl


def edited_after(seconds, first, second, *, start=START, **body):
    traffic = Traffic(**body)
    traffic.time = start
    traffic.send(usage=first)
    traffic.time += seconds
    return traffic.send(system="Other.", usage=second)


@pytest.mark.parametrize(
    ("seconds", "first", "second", "wasted", "at_1h"),
    [
        (20, usage(4000, 6000), usage(0, 10_500), 10_000, 0),
        (20, usage(4000, 6000), usage(3000, 7500), 7000, 0),
        (20, usage(4000, 6000), usage(0, 2000), 2000, 0),
        (20, usage(0, 0), usage(0, 10_500), 0, 0),
        (300, usage(0, 10_000), usage(0, 10_500), 10_000, 0),
        (301, usage(0, 10_000), usage(0, 10_500), 0, 0),
        (1200, usage(0, 10_000, "1h"), usage(0, 10_500, "1h"), 10_000, 10_000),
        (3601, usage(0, 10_000, "1h"), usage(0, 10_500, "1h"), 0, 0),
    ],
)
def test_the_waste_is_what_was_cached_and_written_again(seconds, first, second, wasted, at_1h):
    traffic = edited_after(seconds, first, second)
    assert (traffic.total("wasted_cache_tokens"), traffic.total("wasted_1h_cache_tokens")) == (wasted, at_1h)
    assert traffic.breaks[0].wasted_cache_tokens == wasted


def test_after_five_minutes_only_the_one_hour_part_is_left():
    by_ttl = {"cache_creation": {"ephemeral_1h_input_tokens": 4000, "ephemeral_5m_input_tokens": 6000}}
    assert edited_after(600, usage(0, 10_000) | by_ttl, usage(0, 10_500) | by_ttl).total("wasted_cache_tokens") == 4000


def test_the_request_gives_the_life_where_usage_does_not():
    marker = {"type": "ephemeral", "ttl": "1h"}
    assert edited_after(600, usage(0, 900), usage(0, 950), cache_control=marker).total("wasted_cache_tokens") == 900


@pytest.mark.parametrize(("read", "wasted"), [(0, 0), (400, 600)])
def test_with_no_times_only_a_read_shows_that_the_entry_was_alive(read, wasted):
    assert edited_after(0, usage(0, 1000), usage(read, 1100 - read), start=0).total("wasted_cache_tokens") == wasted


def test_a_miss_with_no_edit_or_on_another_model_is_not_an_edits_waste():
    traffic = Traffic()
    traffic.time = START
    traffic.send(usage=usage(0, 1000)).send(usage=usage(0, 1100))
    traffic.send(model="claude-fable-5-2", system="Other.", usage=usage(0, 1200))
    assert [(each.kind, each.wasted_cache_tokens) for each in traffic.occurrences] == [("edit", 0), ("cache", 1100)]


def test_the_retry_of_a_400_pays_for_the_edit():
    traffic = Traffic(entries=[])
    traffic.time = START
    traffic.send(usage=usage(0, 1000)).body["system"] = "Other."
    traffic.reject().send(entries=listed(1, kind="thinking_dropped"), usage=usage(0, 1100))
    (share,) = traffic.observations[-1].shares
    assert (share.finding, share.tally.wasted_cache_tokens) == (traffic.breaks[0].finding, 1000)


def test_the_findings_of_one_request_share_its_waste():
    traffic = Traffic(system="At 09:00.")
    traffic.time = START
    traffic.send(call(), usage=usage(0, 1001)).send(call(), system="At 09:01.", tools=[], usage=usage(0, 1100))
    assert [share.tally.wasted_cache_tokens for share in traffic.observations[-1].shares] == [501, 500]


def test_the_apis_own_reason_for_a_miss_is_recorded():
    diagnostics = {"cache_miss_reason": {"type": "system_changed", "cache_missed_input_tokens": 9}}
    traffic = Traffic().send()
    traffic.exchange(traffic.body | {"system": "Other."}, 200, {"content": [], "diagnostics": diagnostics})
    assert traffic.breaks[0].cache_miss_reason == "system_changed"
