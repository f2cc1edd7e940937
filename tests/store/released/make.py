"""Writes the fixtures of one schema revision, with the release that has it. Never remake an old one with newer code.

cd tests && python -m store.released.make REVISION PATH/TO/THAT/RELEASE/bin/prefixwatch
"""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support.programs import Postgres, need
from support.traffic import (
    Traffic,
    assistant,
    call,
    image,
    listed,
    result,
    system_message,
    text,
    thinking,
    tool,
    user,
)

FIRST_TIME = 1_798_761_600
LONG_REPLY = "A reply that is long enough to tell its conversation from any other, with no thinking in it."


def every_kind_of_block():
    use = call()
    document = {"type": "document", "source": {"type": "url", "url": "https://example.com"}}
    traffic = Traffic(system="Rules.\nToday is 2027-01-01.", tools=[tool("search"), tool("late", defer_loading=True)])
    traffic.messages[0] = user("Héllo 订单.", image(), document)
    traffic.send(thinking(), text("Looking."), use, then=user(result(use, [text("Found."), image("BBBB")])))
    traffic.messages.append(system_message("Reminder.", clear_at="next_user_message"))
    fallback = {"type": "fallback", "from": {"model": "claude-fable-5-1"}, "to": {"model": "claude-opus-5-5"}}
    traffic.send({"type": "redacted_thinking", "data": "opaque"}, text("One."), thinking(), text("Two."))
    return traffic.send(thinking(), text("I can"), fallback, thinking(), text("Here.")).send()


def compacted():
    traffic = Traffic().turns(4)
    block = {"type": "compaction", "content": "Summary.", "signature": thinking()["signature"]}
    traffic.send(block, messages=traffic.messages[:3], compaction={"type": "summarize"})
    traffic.messages[:] = [assistant(block), *traffic.messages[3:-2]]
    return traffic.send()


def with_toolsets():
    deferred = {"type": "mcp_toolset", "mcp_server_name": "crm", "default_config": {"defer_loading": True}}
    pinned = {"type": "mcp_toolset", "mcp_server_name": "docs", "tools": [tool("read")]}
    return Traffic(tools=[tool("search", input_examples=[{"limit": 2}]), deferred, pinned]).turns(2)


def conversations():
    """Those that go on after the upgrade, by name, and those that ended before it."""
    live = {
        "blocks": every_kind_of_block(),
        "compacted": compacted(),
        "threshold": Traffic().turns(2).send({"type": "compaction", "content": "Summary."}, thinking(), text("On.")),
        "toolsets": with_toolsets(),
        "attributed": Traffic(system=[text("x-anthropic-billing-header: cch=1;"), text("Be brief.")]).turns(2),
        "named": Traffic().turns(2),
        "no thinking": Traffic().send(text("Short.")).send(text(LONG_REPLY)).send(text("Calling."), call()),
        "broken": Traffic(entries=[]).turns(2).send(system="Other.", entries=listed(1, 3)),
    }
    live["broken"].body["system"], live["broken"].entries = "Other.", listed(1, 3)
    late_tools = Traffic().send().send(tools=[tool("search"), tool("a")])
    rejected = Traffic(entries=[]).tool_turns(3)
    rejected.messages[2]["content"][0]["content"] = "[cleared]"
    stripped = Traffic().send()
    del stripped.messages[1]["content"][0]
    return live, [late_tools, rejected.reject("messages.3.content.0"), stripped.send()]


def take_lines(live, ended=()):
    lines = []
    for name, traffic in [*live.items(), *(("", each) for each in ended)]:
        lines += [line | ({"conversation_id": "ticket-81"} if name == "named" else {}) for line in traffic.captured]
        traffic.captured.clear()
    return lines


def saved(path, lines, first_time):
    path.write_text("".join(json.dumps(line | {"time": first_time + 7 * n}) + "\n" for n, line in enumerate(lines)))
    return path


def main(revision, program):
    folder = Path(__file__).with_name(revision)
    folder.mkdir(exist_ok=True)
    live, ended = conversations()
    lone_response = {"type": "message", "id": "msg_alone", "content": [], "input_transformations": listed(1)}
    earlier = saved(folder / "earlier.jsonl", [*take_lines(live, ended), lone_response], FIRST_TIME)
    live["toolsets"].body["tools"].append(tool("unnamed", defer_loading=True))
    live["attributed"].body["system"][0] = text("x-anthropic-billing-header: cch=2;")
    for name, traffic in live.items():
        traffic.send(*([text("Plain.")] if name == "no thinking" else []))
    saved(folder / "later.jsonl", take_lines(live), FIRST_TIME + 600)
    live["blocks"].messages[0]["content"][0] = text("Rewritten.")
    live["blocks"].send(system="Rules.\nToday is 2027-01-02.", tools=[tool("search", "Changed.")])
    saved(folder / "edited.jsonl", take_lines(live), FIRST_TIME + 900)

    def run(*arguments, cwd=None):
        env = os.environ | {"PREFIXWATCH_KEY": "released"}
        return subprocess.run([program, *arguments], env=env, cwd=cwd, check=True, capture_output=True).stdout

    server = Postgres()
    server.start()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            file, database = Path(scratch, "store.db"), server.new_database(migrate=False)
            for store in (file, database):
                run("migrate", "--store", store)
                run("import", "--store", store, earlier.name, cwd=folder)
            (folder / "store.db.gz").write_bytes(gzip.compress(file.read_bytes(), mtime=0))
            report = json.loads(run("report", "--json", "--store", file))
            (folder / "report.json").write_text(json.dumps(report) + "\n")
        dump = subprocess.check_output([need("pg_dump"), "--inserts", "--no-owner", database], text=True)
        statements = re.sub(r"^(--|\\).*\n", "", dump, flags=re.MULTILINE)
        (folder / "postgresql.sql.gz").write_bytes(gzip.compress(statements.encode(), mtime=0))
    finally:
        server.stop()
        shutil.rmtree(server.folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
