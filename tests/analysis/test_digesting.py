"""A request that is digested before its response comes."""

import json
import sys
from concurrent.futures import Future

import pytest

from prefixwatch.analysis.analyzer import Analyzer
from prefixwatch.model.exchange import Exchange
from support.traffic import CLAUDE_API, Traffic


@pytest.mark.parametrize("ttl", ["5m", "1h"])
def test_a_digest_holds_what_the_analysis_needs_and_no_reference_to_the_body(ttl):
    extras = {
        "compaction": {"type": "summarize"},
        "tool_choice": {"type": "any"},
        "output_config": {"effort": "low"},
        "mcp_servers": [{"name": "docs"}],
        "cache_control": {"type": "ephemeral", "ttl": ttl},
    }
    body, analyzer = json.dumps(Traffic().tool_turns(3).body | extras).encode(), Analyzer(b"key")
    references, digest = sys.getrefcount(body), Future()
    digest.set_result(analyzer.digest(Exchange(url=CLAUDE_API, request=body)))
    assert sys.getrefcount(body) == references

    early, late = analyzer.parse([Exchange(url=CLAUDE_API, digest=digest), Exchange(url=CLAUDE_API, request=body)])
    assert (early.prefix.history, early.prefix.tools) == (late.prefix.history, late.prefix.tools)
    assert early.settings == late.settings
    assert (early.summarises, early.has_mcp_servers, early.caches_for_an_hour) == (True, True, ttl == "1h")
