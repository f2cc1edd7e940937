"""Three turns through the SDK. The second is streamed, and the third has another system prompt."""

import anthropic

BETA = "thinking-binding-controls-2026-08-01"
TOOLS = [{"name": "lookup", "description": "Look up a key.", "input_schema": {"type": "object"}}]


def talk(model):
    client = anthropic.Anthropic(max_retries=0, default_headers={"anthropic-beta": BETA})
    messages = [{"role": "user", "content": "Hello."}]
    for turn, system in enumerate(["Be brief.", "Be brief.", "Be kind."]):
        request = {"model": model, "max_tokens": 99, "system": system, "tools": TOOLS, "messages": messages}
        try:
            if turn == 1:
                with client.messages.stream(**request) as stream:
                    reply = stream.get_final_message()
            else:
                reply = client.messages.create(**request)
        except anthropic.BadRequestError:
            return
        content = [block.to_dict() for block in reply.content]
        messages += [{"role": "assistant", "content": content}, {"role": "user", "content": f"Question {turn}."}]
