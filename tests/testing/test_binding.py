"""The stand-in follows the table of models, and the rule for a thread's betas."""

import anthropic
import pytest

from prefixwatch.testing import StandIn
from prefixwatch.wire.rejections import BETA

HELLO = [{"role": "user", "content": "Hello."}]
THREADS = "message-threads-2026-08-12"


def after_a_new_prompt(writer, reader):
    create = StandIn().client().beta.messages.create
    reply = create(model=writer, max_tokens=9, messages=HELLO).to_dict()
    messages = [*HELLO, {"role": "assistant", "content": reply["content"]}, *HELLO]
    try:
        answer = create(model=reader, max_tokens=9, messages=messages, system="Other.", betas=[BETA])
    except anthropic.BadRequestError:
        return 400
    return [(entry.type, entry.reason) for entry in answer.input_transformations]


@pytest.mark.parametrize(
    ("writer", "reader", "answer"),
    [
        ("claude-opus-5-6", "claude-opus-5-6", 400),
        ("claude-opus-5-5", "anthropic/claude-5.6-sonnet", 400),
        ("claude-opus-5-5", "claude-fable-5-1", [("thinking_mismatch_allowed", "prefix_binding_mismatch")]),
        ("claude-opus-5-6", "claude-fable-5-2", [("thinking_dropped", "model_binding_mismatch")]),
        ("claude-opus-5", "claude-sonnet-5-5", [("thinking_dropped", "model_binding_mismatch")]),
        ("claude-opus-5", "claude-opus-5-6", []),
    ],
)
def test_a_block_is_checked_only_if_the_model_reads_it(writer, reader, answer):
    assert after_a_new_prompt(writer, reader) == answer


def test_a_threads_betas_are_fixed_but_for_their_order():
    def send(thread, *betas):
        request = {"model": "claude-opus-5-5", "max_tokens": 9, "messages": HELLO, "extra_body": {"thread": thread}}
        return client.beta.messages.create(**request, betas=list(betas))

    client = StandIn().client()
    going_on = {"type": "continue", "previous_message_id": send({"type": "create"}, THREADS, "other").id}
    assert send(going_on, "other", THREADS).content
    with pytest.raises(anthropic.BadRequestError) as refusal:
        send(going_on, THREADS, "other", BETA)
    assert refusal.value.body["error"]["details"] == {"error_code": "thread_fingerprint_mismatch"}
