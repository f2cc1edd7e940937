"""What every server's application does. It is watched only if there is a store."""

import os

import anthropic

if "PREFIXWATCH_STORE" in os.environ:
    import prefixwatch

    prefixwatch.instrument()


def talk():
    """Three requests, of which the last is a break. Returns the kinds of block in each reply."""
    messages, kinds = [{"role": "user", "content": "Hello."}], []
    with anthropic.Anthropic(max_retries=0) as client:
        for system in ("Be brief.", "Be brief.", "Be kind."):
            reply = client.messages.create(model="claude-fable-5-1", max_tokens=1024, system=system, messages=messages)
            messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": "Go on."}]
            kinds += [block.type for block in reply.content]
    return " ".join(kinds)
