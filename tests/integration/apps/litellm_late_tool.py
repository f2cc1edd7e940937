"""A tool that is added in mid-conversation."""

import os

import litellm


def tool(name):
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": {}}}}


messages = []
for tools in ([tool("search")], [tool("search")], [tool("search"), tool("plot")]):
    messages.append({"role": "user", "content": f"Question {len(messages)}?"})
    response = litellm.completion(
        "anthropic/claude-fable-5-1",
        messages,
        tools=tools,
        max_tokens=1024,
        api_base=os.environ["PROXY_URL"],
        extra_headers={"x-prefixwatch-integration": "litellm-app"},
    )
    messages.append(response.choices[0].message.model_dump())
