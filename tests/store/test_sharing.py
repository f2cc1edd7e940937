"""One ledger for many processes, on both kinds of store."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import prefixwatch
from prefixwatch.model.dimensions import DIMENSIONS
from prefixwatch.model.exchange import Exchange
from prefixwatch.runtime.loader import Loader
from prefixwatch.settings import Settings
from prefixwatch.store.conversations import find_conversations, load_conversation, text_of
from prefixwatch.store.occurrences import breaks_in
from prefixwatch.store.queries import Filter, Queries
from prefixwatch.testing import serve
from support.programs import environment, python, script
from support.traffic import Traffic, listed
from support.watch import Chat, Watch, first_edits, report_of


def exchanges(traffic):
    return [
        Exchange(
            url=each["url"],
            request=json.dumps(each["request"]["body"]).encode(),
            status=each["response"]["status"],
            response=json.dumps(each["response"]["body"]).encode(),
        )
        for each in traffic.captured
    ]


@pytest.mark.integration
def test_a_block_produced_in_one_process_and_broken_in_another(api, store):
    producer = """
        import json, anthropic, prefixwatch
        from support.watch import Chat
        prefixwatch.instrument(release="1")
        print(json.dumps(Chat(anthropic.Anthropic(api_key="x"), system="It is 2026-12-31.").turns(2).messages))
    """
    with serve(api.handle) as url:
        messages = json.loads(python(producer, ANTHROPIC_BASE_URL=url, PREFIXWATCH_STORE=store).stdout)
    watch = Watch(store).start(release="1")
    Chat(api.client()).turn(messages=messages, system="It is 2027-01-01.")
    report = watch.report()
    (found,) = report.breaks
    assert (found.first_edit.detail, found.callers_differ_in, found.turn) == (
        "line 1: only a date differs",
        ["process"],
        3,
    )
    assert report.totals.conversations == 1


def test_thinking_that_fails_in_one_process_and_is_stripped_in_another_is_lost_once(store):
    traffic = Traffic(entries=[]).turns(3)
    traffic.body["system"] = "Be kind."
    traffic.reject()
    for reply in traffic.messages[1::2]:
        del reply["content"][0]
    for exchange in exchanges(traffic.send()):
        Loader.into(Settings.load({"store": store})).load([exchange])
    totals = report_of(store).totals
    assert (totals.rejected, totals.lost_blocks, totals.lost_tokens, totals.stripped_blocks) == (1, 3, 300, 0)


def test_a_record_that_arrives_a_little_late_is_waited_for(api, store):
    late = []
    api.on_exchange = lambda url, headers, body, response: late.append(
        Exchange(url=url, request=body, status=200, response=response.chunks[0])
    )
    chat = Chat(api.client()).turns(1)
    watch = Watch(store).start()
    chat.turn(system="Be kind.")
    time.sleep(0.5)
    Loader.into(Settings.load({"store": store})).load(late[:1])
    assert first_edits(watch.report().breaks) == [("system_rerendered", "system.0")]


def test_a_break_seen_by_several_workers_at_once_is_stored_once(store):
    *history, breaking = exchanges(Traffic(entries=[]).turns(3).send(system="Other.", entries=listed(1, 3, 5)))
    settings = Settings.load({"store": store})
    Loader.into(settings).load(history)

    def observe(_):
        loader = Loader.into(settings, skip_repeats=False)
        loader.load([breaking])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(observe, range(4)))
    totals = report_of(store).totals
    assert (totals.mismatch, totals.breaks, totals.broken_conversations, totals.at_risk_blocks) == (4, 1, 1, 3)


def test_workers_that_take_turns_each_name_the_block_that_is_new(store):
    traffic = Traffic()
    for second in range(6):
        traffic.send(system=f"It is 09:00:0{second}.")
    workers = [Loader.into(Settings.load({"store": store})) for _ in range(2)]
    for number, exchange in enumerate(exchanges(traffic)):
        workers[number % 2].load([exchange])
    report = report_of(store)
    assert [each.block for each in report.breaks] == [f"messages.{index}.content.0" for index in (1, 3, 5, 7, 9)]
    assert (report.totals.conversations, report.findings[0].conversations) == (1, 1)


@pytest.mark.integration
def test_eight_processes_start_at_once_on_a_new_store(store):
    app = """
        import sys, prefixwatch
        from prefixwatch.testing import StandIn
        from support.watch import Chat
        prefixwatch.instrument()
        chat = Chat(StandIn().client())
        print(flush=True)
        sys.stdin.read()
        chat.break_once()
        assert prefixwatch.flush(60)
    """
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    processes = [subprocess.Popen(script(app), env=environment(PREFIXWATCH_STORE=store), **pipes) for _ in range(8)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert [process.wait(90) for process in processes] == [0] * 8
    totals = report_of(store).totals
    assert (totals.requests, totals.breaks) == (24, 8)


def test_a_writer_with_another_key_gets_an_error_and_no_false_break(api, store, caplog):
    watch = Watch(store).start()
    chat = Chat(api.client()).turns(2)
    watch.start(key="another key")
    chat.turns(2)
    assert prefixwatch.flush() is False
    assert caplog.text.count("was written with another key") == 1
    assert watch.metric("requests_total", verdict="clean") == 3
    assert report_of(store).totals.requests == 2


def test_every_query_works(api, store):
    watch = Watch(store).start(capture_content=True, release="1")
    name = "it's 100%; -- \0 \ud800"
    with prefixwatch.context(integration=name, conversation=name):
        Chat(api.client()).break_once()
    report = watch.report(integration=(name,))
    queries, (found,) = Queries.open(store), report.breaks
    for id in (name, found.conversation, found.request_id, found.response_id, found.trace_id):
        (match,) = find_conversations(queries.database, id, 5)
        assert match.conversation == found.conversation
    conversation = load_conversation(queries.database, match)
    assert [each.detail.verdict for each in conversation.requests] == ["no_thinking", "clean", "mismatch"]
    assert list(conversation.occurrences.values()) == breaks_in(queries, Filter(), 5, found.finding) == [found]
    assert text_of(queries.database, found.first_edit.after.digest) == "Be kind."
    for by in DIMENSIONS:
        assert sum(period.tally.mismatch for period in queries.periods(Filter(), 86_400, [by])) == 1
    assert queries.finding_periods(Filter(), 3600, [found.finding])[0].tally.allowed == 1
    assert (
        watch.report(since=time.time() + 7200).totals.requests == watch.report(account=("other",)).totals.requests == 0
    )


def test_the_default_store_and_its_key_are_private(api, tmp_path):
    prefixwatch.instrument()
    Chat(api.client()).turn()
    prefixwatch.flush()
    modes = {path.name: path.stat().st_mode & 0o777 for path in (tmp_path / "data" / "prefixwatch").iterdir()}
    assert modes.items() >= {("store.db", 0o600), ("store.db.key", 0o600)}


@pytest.mark.parametrize("turns", [10, 1000])
@pytest.mark.integration
def test_a_turn_costs_what_it_added(tmp_path, turns):
    store, conversations = tmp_path / "store.db", 2000 // turns
    loader = Loader.into(Settings(store=str(store)), skip_repeats=False)
    for _ in range(conversations):
        traffic = Traffic(entries=[]).turns(turns, observed=False)
        parts = [json.dumps(message) for message in traffic.messages]
        loader.load(
            Exchange(
                url=traffic.url,
                request=f'{{"messages": [{",".join(parts[:n])}]}}'.encode(),
                status=200,
                response=parts[n].replace("{", f'{{"id": "msg_{os.urandom(12).hex()}",', 1).encode(),
            )
            for n in range(1, 2 * turns, 2)
        )
    assert report_of(store).totals.predicted_clean == 2000 - conversations
    assert store.stat().st_size / 2000 < 1024
