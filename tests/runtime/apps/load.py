"""Makes calls as fast as it can, and prints its peak MB and how many the store lost. Takes a shape, count and size."""

import itertools
import os
import re
import sqlite3
import sys
import time
from pathlib import Path

import anthropic
import httpx2

store = os.environ.get("PREFIXWATCH_STORE")
if store:
    import prefixwatch

    prefixwatch.instrument()
numbers = itertools.count()


def answer(request):
    number = next(numbers)
    content = [{"type": "thinking", "thinking": "", "signature": f"signature-{number}"}, {"type": "text", "text": "Hi"}]
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "claude-fable-5-1"}
    return httpx2.Response(200, json=message | {"content": content, "input_transformations": []})


client = anthropic.Anthropic(api_key="x", http_client=httpx2.Client(transport=httpx2.MockTransport(answer)))


def call(system, text, history=()):
    messages = [*history, {"role": "user", "content": text}]
    reply = client.messages.create(model="claude-fable-5-1", max_tokens=9, system=system, messages=messages)
    return [*messages, {"role": "assistant", "content": reply.content}]


def large_requests(count, megabytes):
    history = call("Be brief.", "Hello.")
    for number in range(count - 1):
        call("Be brief.", f"{number} " + "x" * (megabytes * 10**6), history)


def clock_in_the_prompt(count, lines):
    """The store is locked for 6 seconds near the start."""
    prompt = "".join(f"Rule {line}: be brief.\n" for line in range(lines))
    for number in range(count):
        call(f"It is {time.time()}.\n{prompt}", "Hello.")
        if store and number == 0:
            prefixwatch.flush()
            (lock := sqlite3.connect(store)).execute("BEGIN IMMEDIATE")
            until = time.monotonic() + 6
        if store and time.monotonic() > until:
            lock.close()
    if store:
        lock.close()


def large_requests_on_full_caches(count, megabytes):
    clock_in_the_prompt(count - 100, 10_000)
    large_requests(100, megabytes)


globals()[sys.argv[1]](*map(int, sys.argv[2:]))
dropped = 0
if store:
    prefixwatch.flush(300)
    from prometheus_client import REGISTRY

    dropped = int(REGISTRY.get_sample_value("prefixwatch_observations_dropped_total", {"reason": "store"}))
print(int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024, dropped)
