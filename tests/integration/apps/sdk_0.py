"""anthropic 0.x, with a system prompt that changes on the last turn."""

import asyncio

import anthropic

request = {"model": "claude-fable-5-1", "max_tokens": 1024, "messages": [{"role": "user", "content": "One?"}]}


def append(reply):
    request["messages"] += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": "More?"}]


append(asyncio.run(anthropic.AsyncAnthropic().messages.create(**request, system="Be brief.")))
with anthropic.Anthropic().messages.stream(**request, system="Be brief.") as stream:
    append(stream.get_final_message())
anthropic.Anthropic().messages.create(**request, system="Be kind.")
