"""Whatever the order, each response goes to its own request or to none, and an edit is read forwards."""

import gzip
import json
import random
from itertools import chain, zip_longest

import pytest

from prefixwatch.captures import ordering
from support.captures import BREAK, bodies, breaks, check, edited, exchanges_in, found, lines, refusal, saved
from support.traffic import Traffic, assistant, text, thinking, user

ORDERS = {
    "oldest first": list,
    "newest first": lambda records: records[::-1],
    "shuffled": lambda records: random.Random(1).sample(records, len(records)),
}


@pytest.fixture(params=ORDERS)
def order(request):
    return ORDERS[request.param]


def interleaved(*conversations):
    return list(filter(None, chain.from_iterable(zip_longest(*(each.captured for each in conversations)))))


def inferred(tmp_path, records):
    """For each line, the content that its bare body was given as a response. Then the messages."""
    exchanges, messages = exchanges_in(saved(tmp_path, lines(each["request"]["body"] for each in records)))
    exchanges.sort(key=lambda exchange: exchange.position.line)
    return [json.loads(exchange.response)["content"] for exchange in exchanges], messages


def test_clean_conversations_that_open_alike_raise_no_alarm(tmp_path, order):
    records = order(interleaved(*(Traffic(system=f"Agent {n}.").turns(4) for n in range(3))))
    result = check("--json", saved(tmp_path, lines(each["request"]["body"] for each in records)))
    assert (result.exit_code, result.stderr, json.loads(result.stdout)["conversations"]) == (0, "", 3)


def test_an_edit_is_read_forwards(tmp_path, order):
    traffic = Traffic().turns(2)
    traffic.body["tools"] = []
    report = json.loads(check("--json", saved(tmp_path, lines(order(bodies(traffic.turns(2)))))).stdout)
    ((edit,),) = [each["edits"] for each in report["breaks"]]
    assert (edit["cause"], "removed" in edit["detail"]) == ("tool_set_changed", True)


def remove_reminder(traffic):
    traffic.messages[-3]["content"] = traffic.messages[-3]["content"][:1]


def slide_window(traffic):
    del traffic.messages[:-3]


def strip_thinking(traffic):
    traffic.messages[1]["content"] = traffic.messages[1]["content"][-1:]


def tick(traffic):
    traffic.body["system"] += "."


@pytest.mark.parametrize("edit", [remove_reminder, slide_window, strip_thinking, tick])
@pytest.mark.parametrize("thinks", [True, False])
def test_each_request_gets_its_own_reply_across_an_edit_on_every_turn(tmp_path, order, edit, thinks):
    conversations = [Traffic(messages=[user(f"Task {n}.")]) for n in range(3)]
    for number, traffic in enumerate(conversations):
        for turn in range(4):
            words = f"{number}, {turn}."
            traffic.send(*[thinking()] * thinks, text(f"Reply {words}"), then=user(f"Ask {words}", "A reminder."))
            edit(traffic)
    records, last = order(interleaved(*conversations)), [each.captured[-1] for each in conversations]
    contents, messages = inferred(tmp_path, records)
    assert [content[-1:] for content in contents] == [
        [] if each in last else each["response"]["body"]["content"][-1:] for each in records
    ]
    assert messages == []


def test_a_reply_that_two_requests_could_have_produced_goes_to_neither(tmp_path):
    records = interleaved(*(Traffic(system=f"At {n}.").send().send(system="Later.") for n in range(2)))
    contents, (note,) = inferred(tmp_path, records)
    assert contents == [[]] * 4
    assert "traffic.jsonl:3: this request replays a reply that more than one request could have produced" in note


def test_a_log_that_begins_inside_conversations_blames_no_other_request(tmp_path):
    one_shot, begun = Traffic(messages=[user("Once.")]).send(), [Traffic().turns(3) for _ in range(2)]
    records = bodies(one_shot) + [body for each in begun for body in bodies(each)[1:]]
    assert found(saved(tmp_path, lines(records))) == []


def test_a_link_that_rests_on_position_alone_is_said_to(tmp_path):
    traffic = Traffic().send()
    traffic.messages[0] = user("Rebuilt.")
    result = check("--json", saved(tmp_path, lines(bodies(traffic.send()))))
    assert breaks(result) == [(2, "predicted", "first_message_rewritten")]
    assert "traffic.jsonl:2: only its place in the file" in result.stderr


def test_a_side_call_on_the_same_history_does_not_take_the_reply(tmp_path, order):
    traffic = Traffic().send()
    side = Traffic(system="Summarise.", messages=[*traffic.messages[:2], user("Sum up.")]).send()
    traffic.send().messages[2] = user("Edited.")
    records = order([*traffic.send().captured[:2], *side.captured, traffic.captured[2]])
    contents, _ = inferred(tmp_path, records)
    assert contents[records.index(side.captured[0])] == []
    assert contents[records.index(traffic.captured[1])] == traffic.captured[1]["response"]["body"]["content"]


def test_a_reply_replayed_as_a_string_is_a_text_block(tmp_path):
    first = {"messages": [user("Hi.")]}
    second = {"messages": [user("Hi."), assistant() | {"content": "Yes."}, user("Go on.")]}
    assert inferred(tmp_path, [{"request": {"body": each}} for each in (first, second)])[0] == [[text("Yes.")], []]


@pytest.mark.parametrize("memory", [1, ordering.MEMORY_BYTES])
@pytest.mark.parametrize("timed", [True, False])
def test_exchanges_spread_over_files_come_in_order(tmp_path, monkeypatch, order, memory, timed):
    monkeypatch.setattr(ordering, "MEMORY_BYTES", memory)
    records = [each | {"time": timed and 1_798_000_000 + n // 2} for n, each in enumerate(Traffic().turns(9).captured)]
    saved(tmp_path, lines(order(records[1::2])), "a.jsonl")
    saved(tmp_path, gzip.compress(lines(order(records[::2]))), "b.jsonl.gz")
    exchanges, messages = exchanges_in(tmp_path)
    assert [json.loads(bytes(each.request)) for each in exchanges] == [each["request"]["body"] for each in records]
    assert ([bool(each.started) for each in exchanges], messages) == ([timed] * 9, [])


def test_a_full_temporary_folder_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(ordering, "MEMORY_BYTES", 1)
    monkeypatch.setattr("tempfile.TemporaryFile", lambda **_: open("/dev/full", "w+b"))  # noqa: PTH123, SIM115
    assert "Set TMPDIR" in refusal(saved(tmp_path, lines(request for request, _ in edited())))


@pytest.mark.parametrize("arrangement", ["qqqrrr", "rrrqqq", "qqrqrr"])
def test_responses_saved_apart_find_their_requests(tmp_path, arrangement):
    halves = dict(zip("qr", map(iter, zip(*edited(), strict=True)), strict=True))
    result = check("--json", saved(tmp_path, lines(next(halves[kind]) for kind in arrangement)))
    assert ([each[1:] for each in breaks(result)], json.loads(result.stdout)["requests"]) == ([BREAK[1:]], 3)


def test_a_response_is_not_given_to_the_request_that_happens_to_precede_it(tmp_path):
    one, other = (Traffic(system=name, entries=[]).turns(2).captured for name in "AB")
    records = [
        each[side]["body"] for turn in zip(one, other, strict=True) for side in ("request", "response") for each in turn
    ]
    result = check("--json", saved(tmp_path, lines(records)))
    assert (result.exit_code, json.loads(result.stdout)["requests"]) == (0, 4)
    assert "no request could be matched to this response" in result.stderr
