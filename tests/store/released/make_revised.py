"""Writes a store that holds each shape which the revised rules read differently, with the release that has it.

cd tests && python -m store.released.make_revised REVISION PATH/TO/THAT/RELEASE/bin/prefixwatch
"""

import gzip
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from store.released.make import FIRST_TIME, saved
from support.traffic import Traffic, assistant, call, result, system_message, text, thinking, tool, user

CALLER = {"type": "code_execution_20260120", "tool_id": "srvtoolu_1"}
LISTING = {"type": "mcp_tool_listing", "mcp_server_name": "crm", "tools": [tool("find")]}
NULLABLE = tool("search") | {"input_schema": {"type": "object", "properties": {"region": {"default": None}}}}


def with_call(*thought, **fields):
    use = call() | {"input": {"q": "a", "region": None}} | fields
    return Traffic().send(*thought, use, then=user(result(use, "Found.")))


def compacted():
    traffic = with_call(thinking()).turns(3)
    block = {"type": "compaction", "content": "Summary.", "signature": thinking()["signature"]}
    traffic.send(block, messages=traffic.messages[:3], compaction={"type": "summarize"})
    traffic.messages[:] = [assistant(block), *traffic.messages[3:-2]]
    return traffic


def conversations():
    inline = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": NULLABLE | {"name": "late"}}}
    live = {
        "null in an input": with_call(thinking()),
        "null dropped": with_call(thinking()),
        "null and a merge": with_call(thinking()),
        "caller": with_call(thinking(), caller=CALLER),
        "caller added": with_call(thinking(), input={}),
        "compacted": compacted(),
        "null in a schema": Traffic(tools=[NULLABLE]),
        "null in an inline tool": Traffic(messages=[user("Hello."), system_message([inline])]),
        "eager": Traffic(tools=[tool("search", eager_input_streaming=False)]),
        "no examples": Traffic(tools=[tool("search", input_examples=[])]),
        "no examples added": Traffic(),
        "split": Traffic(messages=[user("Hello.", "Be brief.")]),
        "listing": Traffic().send(LISTING, thinking(), text("One.")),
        "listing left out": Traffic().send(LISTING, thinking(), text("One.")),
        "adjacent": Traffic().send(thinking(), thinking(), text("One.")),
        "moved": Traffic(model="claude-fable-5-2"),
    }
    live["null and a merge"].messages.append(user("Be brief."))
    return {name: traffic.turns(2) for name, traffic in live.items()} | {"no thinking": with_call()}


def change_harmlessly(live):
    merged = live["null and a merge"].messages
    merged[2]["content"] += merged.pop(3)["content"]
    live["caller added"].messages[1]["content"][1]["caller"] = CALLER
    live["no examples added"].body["tools"][0]["input_examples"] = []
    live["split"].messages[:1] = [user("Hello."), user("Be brief.")]
    del live["listing left out"].messages[1]["content"][0]
    live["moved"].body |= {"model": "claude-opus-5-5", "system": "Its own prompt."}


def edit(live):
    del live["null dropped"].messages[1]["content"][1]["input"]["region"]
    del live["adjacent"].messages[1]["content"][0]
    live["null in an input"].messages[1]["content"][1]["input"]["q"] = "b"
    for name in ("null in a schema", "eager", "no examples", "no examples added"):
        live[name].body["tools"] = [live[name].body["tools"][0] | {"description": "Changed."}]
    for name in ("null and a merge", "caller", "caller added", "null in an inline tool", "split", "listing"):
        live[name].messages[0]["content"][0] = text("Rewritten.")
    for name in ("compacted", "listing left out"):
        live[name].messages[2] = user("Rewritten.")


def take_lines(live):
    lines = [line | {"shape": name} for name, traffic in live.items() for line in traffic.captured]
    for traffic in live.values():
        traffic.captured.clear()
    return lines


def main(revision, program):
    folder, live = Path(__file__).with_name(revision) / "revised", conversations()
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for number, (name, change) in enumerate([("earlier", None), ("later", change_harmlessly), ("edited", edit)]):
            if change:
                change(live)
                for key, traffic in live.items():
                    traffic.send(*[text("Plain.")] * (key == "no thinking"))
            saved(Path(scratch, f"{name}.jsonl"), take_lines(live), FIRST_TIME + 1000 * number)
        command, env = [program, "import", "--store", "store.db", "earlier.jsonl"], {"PREFIXWATCH_KEY": "released"}
        subprocess.run(command, env=os.environ | env, cwd=scratch, check=True)
        for name in ("store.db", "earlier.jsonl", "later.jsonl", "edited.jsonl"):
            (folder / f"{name}.gz").write_bytes(gzip.compress(Path(scratch, name).read_bytes(), mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
