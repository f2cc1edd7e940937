"""Three turns with each Bedrock operation that is named. The system prompt changes on the last."""

import asyncio
import json
import os
import sys

from aiobotocore.config import AioConfig
from aiobotocore.httpxsession import HttpxSession
from aiobotocore.session import get_session

MODEL = {"modelId": "us.anthropic.claude-fable-5-1-v1:0"}
REPORTING = MODEL | {"additionalModelResponseFieldPaths": ["/input_transformations"]}


def body(system, messages):
    return json.dumps({"anthropic_version": "bedrock-2023-05-31", "system": system, "messages": messages})


async def invoke(client, system, messages):
    stream = (await client.invoke_model(**MODEL, body=body(system, messages)))["body"]
    return json.loads(await stream.read(10) + await stream.read())["content"]


async def invoke_raw(client, system, messages):
    stream = (await client.invoke_model(**MODEL, body=body(system, messages)))["body"]
    content = getattr(stream, "raw_stream", stream).content
    return json.loads(await anext(content.iter_chunked(10)) + await anext(aiter(content)))["content"]


async def invoke_streaming(client, system, messages):
    stream = (await client.invoke_model_with_response_stream(**MODEL, body=body(system, messages)))["body"]
    deltas = [json.loads(event["chunk"]["bytes"]).get("delta", {}) async for event in stream]
    signature, text = ("".join(delta.get(name, "") for delta in deltas) for name in ("signature", "text"))
    return [{"type": "thinking", "thinking": "", "signature": signature}, {"type": "text", "text": text}]


async def converse(client, system, messages):
    response = await client.converse(**REPORTING, system=[{"text": system}], messages=messages)
    return response["output"]["message"]["content"]


async def converse_streaming(client, system, messages):
    stream = (await client.converse_stream(**REPORTING, system=[{"text": system}], messages=messages))["stream"]
    *_, signed, said = [event["contentBlockDelta"]["delta"] async for event in stream if "contentBlockDelta" in event]
    return [{"reasoningContent": {"reasoningText": {"text": "", **signed["reasoningContent"]}}}, said]


async def main(backend, *operations):
    config = AioConfig(http_session_cls=HttpxSession) if backend == "httpx" else None
    url = os.environ["ANTHROPIC_BASE_URL"]
    async with get_session().create_client("bedrock-runtime", "us-east-1", endpoint_url=url, config=config) as client:
        for name in operations:
            question = {"role": "user", "content": [{"text": name}] if "converse" in name else name}
            messages = [question]
            for system in ("Be brief.", "Be brief.", "Be kind."):
                content = await globals()[name](client, system, messages)
                messages += [{"role": "assistant", "content": content}, question]


asyncio.run(main(*sys.argv[1:]))
