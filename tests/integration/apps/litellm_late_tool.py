"""A tool that is added in mid-conversation, with one turn for each way of calling LiteLLM."""

import asyncio

import litellm


def tool(name):
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": {}}}}


def plain(**request):
    return litellm.completion(**request)


def streamed(**request):
    return litellm.stream_chunk_builder(list(litellm.completion(**request, stream=True)))


async def plain_async(**request):
    return await litellm.acompletion(**request)


async def streamed_async(**request):
    return litellm.stream_chunk_builder([chunk async for chunk in await litellm.acompletion(**request, stream=True)])


async def main():
    messages, tools = [], [tool("search")]
    for ask in (streamed_async, streamed, plain_async, plain):
        if ask is plain:
            tools.append(tool("plot"))
        messages.append({"role": "user", "content": f"Question {len(messages)}?"})
        response = ask(model="anthropic/claude-fable-5-1", messages=messages, tools=tools, max_tokens=1024)
        if asyncio.iscoroutine(response):
            response = await response
        messages.append(response.choices[0].message.model_dump())


asyncio.run(main())
