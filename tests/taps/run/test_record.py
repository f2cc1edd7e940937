"""`--record`, and the setting behind it."""

import base64
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import pytest

import prefixwatch
from prefixwatch.model.exchange import Exchange, Labels
from prefixwatch.testing import serve
from prefixwatch.wire.capture_line import capture_line
from support.programs import BIN, cli, environment, eventually, script
from support.proxy import ProxyInThread, proxy_to
from support.watch import MODEL, Chat, Watch

WORKERS = script(
    """
    import os, sys, anthropic
    from support.watch import Chat

    os.chdir("/")
    children = [pid for _ in range(3) if (pid := os.fork()) or Chat(anthropic.Anthropic()).break_once() and sys.exit()]
    for pid in children:
        os.waitpid(pid, 0)
    print("done")
    sys.exit(3)
    """
)


@pytest.fixture
def upstream(api, monkeypatch):
    with serve(api.handle) as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "SECRET")
        yield url


@pytest.fixture
def capture(tmp_path):
    return tmp_path / "capture.jsonl"


def lines_of(capture):
    return [json.loads(line) for line in capture.read_bytes().splitlines()]


def checked(capture):
    result = cli("check", "--json", capture)
    assert result.stderr == ""
    return json.loads(result.stdout)


@pytest.mark.parametrize("how", [[], pytest.param(["--proxy"], marks=pytest.mark.integration)], ids=["plain", "proxy"])
def test_a_run_of_several_processes_ends_with_what_check_prints(upstream, capture, how):
    capture.touch(0o644)
    result = cli("run", *how, "--record", capture.name, "--", *WORKERS, cwd=capture.parent)
    assert (result.returncode, result.stdout) == (3, "done\n")
    assert (capture.stat().st_mode & 0o777, len(lines_of(capture)), "SECRET" in capture.read_text()) == (
        0o600,
        9,
        False,
    )
    diagnosis = cli("check", capture.name, cwd=capture.parent).stdout
    assert diagnosis in result.stderr
    assert "Be kind." in diagnosis
    assert "3 breaks in 9 requests" in diagnosis


@pytest.mark.integration
def test_a_disk_that_fills_costs_the_recording_and_no_call(upstream, capture):
    app = script(
        """
        import resource, anthropic
        from support.watch import Chat

        resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21))
        print(len(Chat(anthropic.Anthropic(), system="x" * 500_000).turns(8).messages))
        """
    )
    result = cli("run", "--record", capture, "--", *app)
    assert (result.returncode, result.stdout) == (0, "17\n")
    assert result.stderr.count("has stopped, and calls go on") == 1
    assert "Incomplete: no break in 4 requests" in result.stderr


def test_an_earlier_recording_is_added_to_and_any_other_file_is_left_alone(capture):
    capture.write_text("print('mine')\n")
    result = cli("run", "--record", capture, "--", "echo", "ran")
    assert (result.returncode, result.stdout, capture.read_text()) == (2, "", "print('mine')\n")
    assert "No such file" in cli("run", "--record", capture.parent / "none" / "a", "--", "true").stderr
    assert "takes a file" in cli("run", "--record", "-", "--", "true", cwd=capture.parent).stderr
    capture.write_text('{"url":"cut')
    result = cli("run", "--record", capture, "--", "true")
    assert (result.returncode, "already holds" in result.stderr, capture.read_text()) == (0, True, '{"url":"cut\n')


def test_a_closed_stderr_does_not_change_the_exit_status(capture):
    command = [BIN / "prefixwatch", "run", "--record", capture, "--", "sh", "-c", "read line; exit 5"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, env=environment()) as process:
        process.stderr.close()
        process.stdin.close()
    assert process.returncode == 5


def test_a_capture_says_what_the_store_says(api, tmp_path, capture):
    watch = Watch(tmp_path / "store.db").start(record=capture, release="7")
    chat = Chat(api.client())
    for system in ("One.", "One.", "Two \U0001f600."):
        with chat.client.messages.stream(**chat.request(system=system)) as stream:
            chat.append(stream.get_final_message())
    (stored,), (recorded,) = json.loads(watch.report().as_json())["breaks"], checked(capture)["breaks"]
    for name in ("integration", "release", "account", "outcome", "block", "turn", "broken_by", "request_id"):
        assert recorded[name] == stored[name]
    assert "test_record.py" in recorded["broken_by"]["call_site"]


@pytest.mark.parametrize("status", [401, 429, 502])
def test_no_credential_is_written(api, tmp_path, capture, status):
    def gateway(method, url, headers, body):
        response = api.handle(method, url, headers, body)
        response.headers["set-cookie"] = "SECRET"
        if b"refuse" in body:
            response.status, response.chunks = status, [b'{"error": "SECRET is no key"}']
        return response

    Watch(tmp_path / "store.db").start(record=capture)
    server = {"type": "url", "name": "a", "url": "https://mcp.test/SECRET?k=SECRET", "authorization_token": "SECRET"}
    body = {"model": MODEL, "max_tokens": 9, "messages": [{"role": "user", "content": "Hi."}], "mcp_servers": [server]}
    headers = dict.fromkeys(("x-api-key", "authorization", "cookie", "x-gateway-key"), "SECRET")
    with serve(gateway) as url, httpx2.Client(headers=headers) as client:
        base = url.replace("//", "//me:SECRET@") + "/SECRET/v1/messages"
        client.post(f"{base}?key=SECRET", json=body)
        client.post(base, json=body | {"system": "refuse"})
        anthropic.Anthropic(api_key="SECRET", base_url=url).messages.batches.create(
            requests=[{"custom_id": "1", "params": body}]
        )
    prefixwatch.flush()
    lines = lines_of(capture)
    assert [line["url"].removeprefix(url) for line in lines] == ["/v1/messages", "/v1/messages", "/v1/messages/batches"]
    assert [line["request"]["body"].get("messages") for line in lines] == [body["messages"]] * 2 + [None]
    assert "SECRET" not in capture.read_text()


@pytest.mark.parametrize(
    ("response", "written"),
    [
        (b'{\n "b": 1.0,\n "a": "\\n"\n}', {"b": 1.0, "a": "\n"}),
        (b'{"cut": "\\ud83d"}', '{"cut": "\\ud83d"}'),
        (b"event: a\ndata: {}\n\nevent: b\ndata: {", "event: a\ndata: {}\n\n"),
        (b"\0\0\xff", {"base64_string": base64.b64encode(b"\0\0\xff").decode()}),
    ],
)
def test_any_body_is_one_line(response, written):
    (line,) = capture_line(Exchange(url="/v1/messages", response=response), Labels()).splitlines()
    assert json.loads(line)["response"]["body"] == written


def test_bodies_that_the_proxy_lets_go_are_recorded(api, tmp_path, capture):
    def model(*request):
        waiting.append(True)
        may_answer.wait()
        return api.handle(*request)

    waiting, may_answer = [], threading.Event()
    systems = [f"{number}" + "x" * 300_000 for number in range(8)]
    with (
        serve(model) as url,
        ProxyInThread(url, tmp_path / "store.db", queue_megabytes=1, record=str(capture)) as proxy,
        ThreadPoolExecutor(8) as pool,
    ):
        calls = [pool.submit(Chat(proxy.client(), system=system).turn) for system in systems]
        try:
            eventually(lambda: len(waiting) == 8)  # Together they are over twice what the proxy may hold.
        finally:
            may_answer.set()
        ids = [call.result().id for call in calls]
    recorded = {line["request"]["body"]["system"]: line["response"]["body"]["id"] for line in lines_of(capture)}
    assert recorded == dict(zip(systems, ids, strict=True))


@pytest.mark.integration
def test_the_proxy_records(upstream, tmp_path, capture):
    with proxy_to(upstream, tmp_path / "store.db", "--record", capture) as proxy:
        Chat(anthropic.Anthropic(base_url=proxy.url)).break_once()
    assert [each["request"] for each in checked(capture)["breaks"]] == [3]
