import pytest

from support.traffic import Traffic, assistant, text, thinking, user


def compact(traffic, count, observed=True):
    """On demand: the first `count` messages are summarised, and the block takes their place."""
    block = {"type": "compaction", "content": f"Summary of {count}.", "signature": thinking()["signature"]}
    traffic.send(block, messages=traffic.messages[:count], compaction={"type": "summarize"}, observed=observed)
    traffic.messages[:] = [assistant(block), *traffic.messages[count:-2]]
    return traffic


@pytest.mark.parametrize("drops_earlier", [True, False])
def test_after_threshold_compaction_messages_count_from_the_block_on(drops_earlier):
    traffic = Traffic().turns(2).send({"type": "compaction", "content": "Summary."}, thinking(), text("Go on."))
    traffic.messages[:5] = [] if drops_earlier else [user("Changed."), *traffic.messages[1:5]]
    assert traffic.turns(2).verdicts[-2:] == ["predicted_clean"] * 2
    assert traffic.total("conversations") == 1
    assert traffic.send(system="Other.").edits == [("system_rerendered", "system.0")]


def test_a_compaction_block_with_no_content_does_nothing():
    traffic = Traffic().send().send({"type": "compaction", "content": None}, thinking(), text("Go on."))
    traffic.messages[0] = user("Changed.")
    assert traffic.send().edits == [("first_message_rewritten", "messages.0.content.0")]


def test_kept_turns_survive_on_demand_compaction_twice_over():
    traffic = compact(Traffic().turns(6), 3).send()
    assert compact(traffic, 3).turns(2).verdicts[-2:] == ["predicted_clean"] * 2
    assert (traffic.breaks, traffic.total("conversations"), traffic.total("stripped_blocks")) == ([], 1, 0)


def test_kept_turns_break_with_the_system_prompt():
    assert compact(Traffic().turns(4), 3).send(system="Other.").edits == [("system_rerendered", "system.0")]


def test_an_edit_among_the_kept_turns_has_its_path_on_the_wire():
    traffic = compact(Traffic().turns(4), 3)
    traffic.messages[2] = user("Rewritten.")
    assert traffic.send().edits == [("message_rewritten", "messages.2.content.0")]


def test_removing_more_than_was_summarised_is_a_cut():
    traffic = compact(Traffic().turns(4), 3)
    del traffic.messages[1:3]
    assert traffic.send().edits == [("tail_kept", "messages.3")]


def test_a_summary_made_out_of_sight_raises_no_alarm():
    assert compact(Traffic().turns(4), 3, observed=False).send().verdicts[-1] == "unknown"


def test_an_unsigned_summary_in_front_of_kept_turns_is_an_edit():
    traffic = Traffic().turns(4)
    traffic.messages[:3] = [assistant({"type": "compaction", "content": "Our own."})]
    assert traffic.send().edits == [("compaction_summary", "messages.0")]
