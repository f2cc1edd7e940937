import anthropic
import pytest

import prefixwatch
from prefixwatch.insights.conversation import recently_broken, steps_of
from prefixwatch.store import conversations
from prefixwatch.store.conversations import find_conversations, load_conversation
from prefixwatch.store.queries import Filter, Queries
from support.history import History
from support.watch import DROP_BLOCK, ENFORCING_MODEL, Chat, Watch


def database_of(store):
    assert prefixwatch.flush()
    return Queries.open(str(store)).database


def steps(store, text):
    database = database_of(store)
    (match,) = find_conversations(database, text, 10)
    return steps_of(load_conversation(database, match))


def test_any_id_finds_its_request(api, store):
    watch = Watch(store).start()
    with prefixwatch.context(conversation="12"):
        Chat(api.client()).break_once()
    (found,), database = watch.report().breaks, database_of(store)
    traceparent = f"00-{found.trace_id}-00f067aa0ba902b7-01"
    numbers = {"12": 1, found.conversation.upper(): 1, f" {found.request_id}\n": 3, found.response_id: 3, found.id: 3}
    for text, number in (numbers | {found.trace_id.upper(): 3, traceparent: 3}).items():
        (match,) = find_conversations(database, text, 10)
        assert load_conversation(database, match).requests[number - 1].row == match.row, text
    for text in ("", "1", "0" * 16, "%", "\0\ud800"):
        assert find_conversations(database, text, 10) == []


def test_a_first_request_that_failed_is_found_alone(store):
    history = History(store)
    request_id, _ = (history.chat().fail(529).request_ids[0] for _ in range(2))
    history.save()
    (step,) = steps(store, request_id)
    assert (step.request.request_id, step.request.detail.status) == (request_id, 529)


def test_a_name_that_two_integrations_use_finds_both_latest_first(api, watch):
    for integration in ("a", "b"):
        with prefixwatch.context(integration=integration, conversation="7"):
            Chat(api.client()).turns(2)
    database = database_of(watch.store)
    found = [load_conversation(database, match) for match in find_conversations(database, "7", 10)]
    assert [(each.name, each.total, each.requests[0].detail.series.integration) for each in found] == [
        ("7", 2, "b"),
        ("7", 2, "a"),
    ]


def test_a_later_mismatch_leads_to_its_break(api, watch):
    with prefixwatch.context(conversation="c"):
        Chat(api.client()).turns(2).turns(3, system="Be kind.")
    found = steps(watch.store, "c")
    assert [step.system for step in found] == list("AABBB")
    assert [[each.origin for each in step.effects] for step in found] == [[], [], *[[found[2].new_break]] * 3]
    assert found[2].new_break.first_edit.path == "system.0"


def test_retries_and_branches_are_told_apart(api, watch):
    with prefixwatch.context(conversation="c"):
        chat = Chat(api.client(), ENFORCING_MODEL).turns(3)
        chat.messages[2:] = [{"role": "user", "content": "Another question."}]
        chat.turns(2)
        with pytest.raises(anthropic.BadRequestError):
            chat.turn(system="Be kind.")
        chat.turn(system="Be kind.", extra_body={"thinking": DROP_BLOCK})
    assert [(step.request.detail.turn, step.branches_from, step.retry_of) for step in steps(watch.store, "c")] == [
        (1, None, None),
        (2, None, None),
        (3, None, None),
        (2, 2, None),
        (3, None, None),
        (4, None, None),
        (4, None, 6),
    ]


def test_a_very_long_conversation_is_loaded_in_parts(api, watch, monkeypatch):
    monkeypatch.setattr(conversations, "MAX_REQUESTS", 2)
    with prefixwatch.context(conversation="c"):
        last = Chat(api.client()).break_once().turns(1, system="Be kind.").turn(system="Be kind.")
    (step,) = steps(watch.store, last.id)
    assert (step.number, step.effects[0].origin.turn) == (5, 3)


def test_one_conversation_with_many_breaks_doesnt_crowd_out_the_others(tmp_path):
    history = History(tmp_path / "store.db")
    history.chat(conversation="quiet").turns(1).turns(1, system="Edited.")
    noisy = history.chat(conversation="noisy")
    for number in range(120):
        noisy.turns(1, system=f"It is {number} o'clock.")
    history.save()
    found = recently_broken(Queries.open(str(history.store)), Filter(), 10)
    assert [(each.conversation_name, each.turn) for each in found] == [("noisy", 120), ("quiet", 2)]
