"""Writes the fixture for the current schema revision. Run it once per revision, from `tests`: never remake an old one.

python -m store.released.make
"""

import gzip
import json
import tempfile
from pathlib import Path

from prefixwatch.store.schema import REVISION
from support.programs import cli
from support.traffic import Traffic, call, image, result, system_message, text, thinking, tool, user
from support.watch import report_of

folder = Path(__file__).with_name(REVISION)
folder.mkdir(exist_ok=True)
use = call()
traffic = Traffic(system="Rules.\nToday is 2027-01-01.", tools=[tool("search"), tool("late", defer_loading=True)])
traffic.messages[0] = user(
    "Héllo 订单.", image(), {"type": "document", "source": {"type": "url", "url": "https://example.com"}}
)
traffic.send(thinking(), text("Looking."), use, then=user(result(use, [text("Found."), image("BBBB")])))
traffic.messages.append(system_message("Reminder.", clear_at="next_user_message"))
traffic.send({"type": "redacted_thinking", "data": "opaque"}, text("One."), thinking(), text("Two.")).send()
earlier = traffic.captured[:] + Traffic().send().send(system="Other.").captured
traffic.send().messages[0]["content"][0] = text("Rewritten.")
traffic.send(system="Rules.\nToday is 2027-01-02.", tools=[tool("search", "Changed.")])

with tempfile.TemporaryDirectory() as scratch:
    store, env = Path(scratch, "store.db"), {"PREFIXWATCH_KEY": "released"}
    (folder / "later.jsonl").write_text("".join(json.dumps(line) + "\n" for line in traffic.captured[3:]))
    cli("import", "--store", store, "-", input="\n".join(map(json.dumps, earlier)), env=env, check=True)
    (folder / "store.db.gz").write_bytes(gzip.compress(store.read_bytes(), mtime=0))
    cli("import", "--store", store, folder / "later.jsonl", env=env, check=True)
    (folder / "edits.json").write_text(json.dumps([edit.detail for edit in report_of(store).breaks[1].edits]) + "\n")
