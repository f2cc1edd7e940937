"""A change of betas, which only the request's headers show, through the SDK's tap and through the proxy."""

import anthropic
import pytest

from prefixwatch.insights.findings import findings_in
from prefixwatch.store.queries import Filter, Queries
from prefixwatch.testing import serve
from support.proxy import proxy_to
from support.watch import Chat

BETA = "context-1m-2025-08-07"
CACHED = {"system": "Be thorough.\n" * 2000, "cache_control": {"type": "ephemeral"}}


def test_the_tap_names_the_beta_and_the_calling_line(api, watch):
    chat = Chat(api.client(), **CACHED).turns(2)
    usage = chat.turn(extra_headers={"anthropic-beta": BETA}).usage
    report = watch.report()
    (finding,) = report.findings
    assert (finding.cause, finding.edit.detail) == ("parameter_changed", f"{BETA} added")
    assert "watch.py" in finding.example.broken_by.call_site
    assert 6000 < finding.wasted_cache_tokens < usage.cache_creation_input_tokens
    assert watch.metric("wasted_cache_tokens_total", kind="cache") == finding.wasted_cache_tokens
    assert watch.metric("input_tokens_total", cache="read") == report.totals.cache_read_tokens > 6000
    assert watch.metric("input_tokens_total") == report.totals.input_tokens


@pytest.mark.integration
def test_a_second_proxy_names_it_from_the_store(api, tmp_path):
    store, chat = tmp_path / "store.db", Chat(None, **CACHED)
    with serve(api.handle) as upstream:
        for headers in ({}, {"anthropic-beta": BETA}):
            with proxy_to(upstream, store) as proxy:
                chat.client = anthropic.Anthropic(api_key="dummy", base_url=proxy.url, max_retries=0)
                chat.turns(2, extra_headers=headers)
    (finding,) = findings_in(Queries.open(str(store)), Filter())
    assert (finding.edit.detail, finding.occurrences) == (f"{BETA} added", 1)
