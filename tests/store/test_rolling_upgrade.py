"""A service of the last release keeps writing while its store is upgraded under it."""

import json
import subprocess
import tarfile
from io import BytesIO

import pytest
from anthropic.types import Message

from prefixwatch.testing import StandIn, serve
from support.programs import ROOT, cli, need, reported, running, script
from support.watch import Chat, Watch

RELEASE = "ce01bfa"
SERVICE = """
    import json, sys, anthropic, prefixwatch
    from prefixwatch.store.schema import REVISION

    assert REVISION == "0002"
    prefixwatch.instrument(integration="bot")
    client = anthropic.Anthropic(api_key="stand-in")
    for line in sys.stdin:
        reply = client.messages.create(**json.loads(line))
        print(json.dumps([prefixwatch.flush(), reply.to_dict()]), flush=True)
"""

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def released_source(tmp_path_factory):
    archive = subprocess.run([need("git"), "archive", RELEASE, "exporter"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs commit {RELEASE} in the checkout's history")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder / "exporter"


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_old_and_new_services_share_a_conversation(kind, released_source, request, tmp_path, monkeypatch):
    monkeypatch.setenv("PREFIXWATCH_KEY", "the key of the whole fleet")
    server = request.getfixturevalue("postgres_server") if kind == "postgresql" else None
    store = server.new_database(migrate=False) if server else str(tmp_path / "store.db")
    api, old = StandIn(), {"PYTHONPATH": released_source, "PREFIXWATCH_STORE": store}
    cli("migrate", env=old, check=True)
    # The revised rules give this schema and this input other digests than the old service does.
    chat = Chat(api.client(), tools=[{"name": "find", "input_schema": {"type": "object", "default": None}}])
    call = {"type": "tool_use", "id": "toolu_1", "name": "find", "input": {"region": None}}
    chat.messages[0]["content"] = [{"type": "text", "text": "Hello."}, call]

    with (
        serve(api.handle) as url,
        running(
            script(SERVICE), old | {"ANTHROPIC_BASE_URL": url}, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as service,
    ):

        def old_turn(**options):
            print(json.dumps(chat.request(**options)), file=service.stdin, flush=True)
            is_stored, reply = json.loads(service.stdout.readline())
            assert is_stored
            chat.append(Message.construct(**reply))

        old_turn()
        cli("migrate", "--store", store, check=True)
        old_turn()
        watch = Watch(store).start(integration="bot")
        chat.turn()
        assert watch.report().totals.requests == 3
        old_turn()
        chat.messages[2]["content"] = "Rewritten."
        old_turn()

    report = reported(store)
    assert [report["totals"][name] for name in ("requests", "clean", "unrecorded", "conversations")] == [5, 3, 0, 1]
    assert [(each["cause"], each["blocks"]) for each in report["findings"]] == [("message_rewritten", 3)]
