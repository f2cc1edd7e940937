"""`check` on large files, against `json.loads` on the same lines."""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import BIN, against, median_timed, table
from benchmarks.workload import MODEL, Shape, Workload

MEGABYTES = int(os.environ.get("MEGABYTES", 1000))
_START = 1_798_794_000
_JSON_LOADS = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


def _capture(number, request, response):
    return {"url": "/v1/messages", "request": {"body": request}, "response": {"status": 200, "body": response}}


def _timed_capture(number, request, response):
    return _capture(number, request, response) | {"time": _START + number}


def _as_chat(message):
    *thinking, text = message["content"]
    return {"role": message["role"], "content": text["text"], "thinking_blocks": thinking or None}


def _litellm(number, request, response):
    payload = {"id": response["id"], "call_type": "completion", "startTime": _START + number, "model": MODEL}
    payload["messages"] = [{"role": "system", "content": request["system"]}, *map(_as_chat, request["messages"])]
    return payload | {"response": {"id": response["id"], "choices": [{"message": _as_chat(response)}]}}


class _File(NamedTuple):
    line_of: Callable[[int, dict, dict], dict] = _capture
    shape: Shape = Shape(1, 50, 1700, 20)
    broken: bool = False

    def write(self, path: Path, size: int) -> None:
        with path.open("w") as file:
            for number, exchange in enumerate(Workload(self.shape, self.broken).interleaved()):
                if (size := size - file.write(json.dumps(self.line_of(number, *exchange)) + "\n")) < 0:
                    return


_FILES = {
    "A capture, with 50 turns of 4 KB": _File(),
    "Broken on every turn": _File(broken=True),
    "Turns of 1 KB": _File(shape=Shape(1, 50, 300, 20)),
    "With times, so sorted": _File(_timed_capture),
    "LiteLLM's chat log, so sorted and converted": _File(_litellm),
    "Request bodies alone, so sorted and linked": _File(lambda number, request, response: request),
}


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, rows = Path(folder, "log.jsonl"), []
        for name, file in _FILES.items():
            file.write(path, MEGABYTES * 10**6)
            floor, _ = median_timed(sys.executable, "-c", _JSON_LOADS, path)
            seconds, memory = median_timed(BIN / "prefixwatch", "check", path, codes=(int(file.broken),))
            rows.append([name, floor, seconds, against(seconds / floor, at_most=2), against(memory, at_most=300)])
    table(f"`check` on {MEGABYTES:,} MB", ["File", "`json.loads`, s", "`check`, s", "ratio", "Peak MB"], rows)
