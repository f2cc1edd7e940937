"""What `doctor` says of the clients that are installed, and of silence."""

import anthropic

from prefixwatch.cli.doctor import examine
from support.watch import Chat, Watch


def said(store, part):
    return [(result.state, result.words) for result in examine(str(store)) if result.part == part]


def install(folder, name):
    (info := folder / f"{name.replace('-', '_')}-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")


def test_silence_is_never_ok(api, watch):
    ((state, words),) = said(watch.store, "traffic")
    assert (state, "NOTHING was observed" in words) == ("note", True)
    Chat(api.client()).turns(2)
    watch.report()
    assert said(watch.store, "traffic") == [("ok", "2 requests observed in the last day")]


def test_each_client_is_named_with_whether_it_is_covered(tmp_path, monkeypatch):
    install(tmp_path, "claude-agent-sdk")
    monkeypatch.syspath_prepend(tmp_path)
    lines = {words.split()[0]: (state, words) for state, words in said(tmp_path / "store.db", "client")}
    assert lines["anthropic"] == ("ok", f"anthropic {anthropic.__version__} is covered, by the tap on anthropic")
    assert lines["boto3"][0] == "ok"
    state, words = lines["claude-agent-sdk"]
    assert (state, "NOT covered" in words, "run --proxy" in words) == ("note", True, True)


def test_an_sdk_that_no_tap_fits_is_not_ok(tmp_path, monkeypatch):
    monkeypatch.delattr("anthropic._base_client.BaseClient._build_request")
    assert said(tmp_path / "store.db", "client")[0][1].endswith("by the tap on httpx2")
    monkeypatch.delattr("httpx2.Client._send_single_request")
    state, words = said(tmp_path / "store.db", "client")[0]
    assert (state, "NOT covered" in words) == ("note", True)


def test_replicas_that_do_not_share_a_store(api, watch, tmp_path):
    assert said(watch.store, "replicas")[0][0] == "note"
    chats = [Chat(api.client()).turns(2) for _ in range(5)]
    watch.report()
    assert said(watch.store, "replicas")[0][0] == "ok"
    other = Watch(tmp_path / "other.db").start(integration="bot")
    for chat in chats:
        chat.turn()
    other.report()
    ((state, words),) = said(other.store, "replicas")
    assert (state, words.startswith("bot: 5 of 5 replaying requests")) == ("FAIL", True)
