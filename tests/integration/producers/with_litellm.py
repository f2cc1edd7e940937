"""Writes a log for each of LiteLLM's two interfaces, streamed and not, and for a model that rejects the edit."""

import asyncio
import json
import sys
from contextlib import suppress
from pathlib import Path

import litellm
from litellm.integrations.custom_logger import CustomLogger

HEADERS = {"anthropic-beta": "thinking-binding-controls-2026-08-01"}
SYSTEMS = ["Be brief.", "Be brief.", "Be kind."]
SCHEMA = {"type": "object", "properties": {}}
payloads = asyncio.Queue()


class Logger(CustomLogger):
    async def async_log_success_event(self, kwargs, response_obj, start_time, end_time):
        payloads.put_nowait(kwargs["standard_logging_object"])

    async_log_failure_event = async_log_success_event


async def completion(messages, system, stream, **request):
    tools = [{"type": "function", "function": {"name": "lookup", "parameters": SCHEMA}}]
    sent = [{"role": "system", "content": system}, *messages]
    reply = await litellm.acompletion(messages=sent, tools=tools, stream=stream, **request)
    if stream:
        reply = litellm.stream_chunk_builder([chunk async for chunk in reply])
    message = reply.choices[0].message
    results = [{"role": "tool", "tool_call_id": call.id, "content": "Found."} for call in message.tool_calls or ()]
    return [message.model_dump(), *(results or [{"role": "user", "content": "Go on."}])]


async def streamed_content(stream):
    blocks = []
    for line in b"".join([chunk async for chunk in stream]).splitlines():
        event = json.loads(line[5:]) if line.startswith(b"data:") else {}
        if "content_block" in event:
            blocks.append(event["content_block"])
        elif event.get("type") == "content_block_delta":
            for name in event["delta"].keys() - {"type"}:
                blocks[-1][name] = blocks[-1].get(name, "") + event["delta"][name]
    for block in blocks:
        if "partial_json" in block:
            block["input"] = json.loads(block.pop("partial_json"))
    return blocks


async def messages_api(messages, system, stream, **request):
    tools = [{"name": "lookup", "input_schema": SCHEMA}]
    reply = await litellm.anthropic_messages(messages=messages, system=system, tools=tools, stream=stream, **request)
    content = await streamed_content(reply) if stream else reply["content"]
    calls = [block["id"] for block in content if block["type"] == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call, "content": "Found."} for call in calls]
    return [{"role": "assistant", "content": content}, {"role": "user", "content": results or "Go on."}]


async def main(folder, *models):
    litellm.callbacks = [Logger()]
    for call in (completion, messages_api):
        for model, stream in [(models[0], False), (models[0], True), (models[1], False)]:
            request = {"model": f"anthropic/{model}", "max_tokens": 2000, "thinking": {"type": "adaptive"}}
            messages = [{"role": "user", "content": "Hello."}]
            with Path(folder, f"{call.__name__}-{model}-{stream}.jsonl").open("w") as log:
                for system in SYSTEMS:
                    with suppress(litellm.BadRequestError):
                        messages = messages + await call(messages, system, stream, extra_headers=HEADERS, **request)
                    print(json.dumps(await asyncio.wait_for(payloads.get(), 60), default=str), file=log)


asyncio.run(main(*sys.argv[1:]))
