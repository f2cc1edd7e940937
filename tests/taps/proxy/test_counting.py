"""Each request counts once, as observed or as not observed."""

import anthropic
import httpx2
import pytest

from prefixwatch.testing import serve
from support.programs import eventually, scraped
from support.proxy import ProxyInThread, proxy_to
from support.watch import Chat


@pytest.fixture
def upstream(api):
    with serve(api.handle) as url:
        yield url


def test_a_request_through_a_tap_and_two_proxies_counts_once(watch, upstream, tmp_path):
    with ProxyInThread(upstream, tmp_path / "far.db") as far, ProxyInThread(far.url, tmp_path / "near.db") as near:
        Chat(near.client()).break_once()
        eventually(lambda: far.metric("requests_total") == 3)
        assert near.metric("proxy_unobserved_requests_total", reason="counted_upstream") == 3
        assert (watch.metric("requests_total"), near.metric("requests_total"), far.metric("breaks_total")) == (0, 0, 1)


def test_a_signed_request_is_pointed_to_the_tap(upstream, tmp_path):
    keys = {"aws_access_key": "AKIADUMMY", "aws_secret_key": "dummy", "aws_region": "us-east-1"}
    with ProxyInThread(upstream, tmp_path / "store.db") as proxy:
        with pytest.raises(anthropic.BadRequestError, match=r"SigV4.*prefixwatch\.instrument"):
            Chat(anthropic.AnthropicBedrock(base_url=proxy.url, **keys)).turn()
        assert proxy.metric("proxy_unobserved_requests_total", reason="signed") == 1


def test_a_proxy_that_observed_nothing_says_what_passed(upstream, tmp_path):
    with proxy_to(upstream, tmp_path / "store.db") as proxy:
        for path in ("/v1/chat/completions", "/v1/chat/completions?x=1", "/v1/responses", "/v1/files", "/healthz/x"):
            assert "x-prefixwatch-observed" not in httpx2.post(proxy.url + path, json={}).headers

        def counted(reason):
            return scraped(proxy.port, "prefixwatch_proxy_unobserved_requests_total", reason=reason)

        eventually(lambda: [counted(each) for each in ("chat_completions", "responses", "other_path")] == [2, 1, 2])
    assert proxy.log.count("doesn't observe requests to /chat/completions") == 1
    assert "nothing has been observed. The proxy got 2 requests to /chat/completions" in proxy.log
