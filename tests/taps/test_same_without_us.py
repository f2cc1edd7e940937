"""With default settings, a program on the real SDK gets what it would get without prefixwatch.

The hosts are only names: every request ends in a mock transport.
"""

import json
from itertools import count

import anthropic
import httpx2
import pytest

import prefixwatch
from prefixwatch.testing import Reply, StandIn, ToolCall
from prefixwatch.wire.rejections import BETA
from support.watch import Chat, Watch

ANTHROPIC, GATEWAY = "https://api.anthropic.com", "http://gateway.invalid"
REQUEST = Chat(None).request()


class Upstream:
    """The stand-in, with a thread's betas fixed as the API fixes them. `fault` may answer a request in its place."""

    def __init__(self):
        self.api, self.fault = StandIn(), lambda has_beta: None
        self.had_beta, self.thread_betas = [], []

    def client(self, url):
        http = httpx2.Client(transport=httpx2.MockTransport(self._handle))
        return anthropic.Anthropic(api_key="x", base_url=url, max_retries=0, http_client=http)

    def _handle(self, request):
        betas = request.headers.get("anthropic-beta", "")
        self.had_beta.append(BETA in betas)
        if json.loads(request.content).get("thread"):
            self.thread_betas.append(betas)
            if betas != self.thread_betas[0]:
                return error(400, details={"error_code": "thread_fingerprint_mismatch"})
        if status := self.fault(BETA in betas):
            return error(status)
        return self.api.transport().handle_request(request)


def error(status, **more):
    body = {"type": "error", "error": {"type": "invalid_request_error", "message": "No.", **more}}
    return httpx2.Response(status, json=body)


def status_of(client):
    try:
        return client.messages.with_raw_response.create(**REQUEST).status_code
    except anthropic.APIStatusError as error:
        return error.status_code


@pytest.fixture
def compare(tmp_path, monkeypatch):
    """Runs a program without prefixwatch and with it. Returns the common result, and the second run's upstream."""

    def compare(program):
        without, upstream = program(Upstream()), Upstream()
        watch = Watch(tmp_path / "store.db").start()
        assert program(upstream) == without
        assert watch.metric("requests_total") > 0
        return without, upstream

    monkeypatch.delenv("PREFIXWATCH_BETA_HEADER")
    return compare


def six_bad_requests(upstream):
    upstream.fault = lambda has_beta: 400
    assert [status_of(upstream.client(ANTHROPIC)) for _ in range(6)] == [400] * 6
    upstream.fault = lambda has_beta: None


def a_refusal(upstream):
    upstream.fault = lambda has_beta: has_beta and 400
    assert status_of(upstream.client(ANTHROPIC)) == 200


def prefixwatch_goes(upstream):
    """To the API, this is the same as a thread that passes to a replica without us."""
    prefixwatch.uninstrument()


@pytest.mark.parametrize("meanwhile", [six_bad_requests, a_refusal, prefixwatch_goes])
def test_a_thread_goes_on(compare, meanwhile):
    @anthropic.beta_tool
    def look() -> str:
        """Looks."""
        return "Nothing."

    def program(upstream):
        upstream.api.script(Reply("Looking.", [ToolCall("look", {})]))
        upstream.api.default_reply = lambda request: Reply("Done.")
        runner = upstream.client(ANTHROPIC).beta.messages.tool_runner(**REQUEST, tools=[look])
        next(runner)
        meanwhile(upstream)
        return runner.until_done().content[-1].text, upstream.thread_betas

    (text, betas), _ = compare(program)
    assert (text, len(betas)) == ("Done.", 2)


@pytest.mark.parametrize(("status", "back_ends"), [(400, 2), (401, 1), (403, 1), (503, 1)])
def test_a_gateway_with_a_back_end_that_refuses_the_beta(compare, status, back_ends):
    def program(upstream):
        turns = count(1)
        upstream.fault = lambda has_beta: next(turns) % back_ends == 0 and has_beta and status
        return [status_of(upstream.client(GATEWAY)) for _ in range(20)], upstream.had_beta

    assert compare(program)[0] == ([200] * 20, [False] * 20)


@pytest.mark.parametrize("url", [ANTHROPIC, GATEWAY])
def test_a_500_after_the_model_ran_runs_it_once(compare, url):
    def program(upstream):
        upstream.fault = lambda has_beta: 500
        return status_of(upstream.client(url)), len(upstream.had_beta)

    assert compare(program)[0] == (500, 1)


@pytest.mark.parametrize("failures", [[409], [503] * 5, [None, *[503] * 5]])
def test_passing_failures_of_anthropics_host_leave_the_beta_on(compare, failures):
    def program(upstream):
        faults = iter(failures)
        upstream.fault = lambda has_beta: next(faults, None)
        return [status_of(upstream.client(ANTHROPIC)) for _ in range(8)]

    statuses, upstream = compare(program)
    assert (statuses[-1], upstream.had_beta) == (200, [True] * 8)
