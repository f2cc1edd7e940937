"""`check` on each format of saved traffic, against `json.loads` on the same lines."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import BIN, against, median_timed, table
from benchmarks.workload import MODEL, Shape, Workload

SIZE = 10**9
_START = 1_798_794_000
_JSON_LOADS = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).iterdir():
    for line in path.open("rb"):
        json.loads(line)
"""


def _capture(number, request, response):
    return [{"url": "/v1/messages", "request": {"body": request}, "response": {"status": 200, "body": response}}]


def _timed_capture(number, request, response):
    return [line | {"time": _START + number} for line in _capture(number, request, response)]


def _bedrock(number, request, response):
    bodies = {"input": {"inputBodyJson": request}, "output": {"outputBodyJson": response}}
    return [{"schemaType": "ModelInvocationLog", "timestamp": _START + number, "modelId": MODEL} | bodies]


def _as_chat(message):
    *thinking, text = message["content"]
    return {"role": message["role"], "content": text["text"], "thinking_blocks": thinking or None}


def _litellm(number, request, response, call_type="anthropic_messages"):
    messages = map(_as_chat, request["messages"]) if call_type == "completion" else request["messages"]
    payload = {"id": response["id"], "call_type": call_type, "startTime": _START + number, "model": MODEL}
    payload["messages"] = [{"role": "system", "content": request["system"]}, *messages]
    return [payload | {"response": {"id": response["id"], "choices": [{"message": _as_chat(response)}]}}]


def _spans(number, request, response):
    values = {"openinference.span.kind": "LLM", "llm.model_name": MODEL}
    values |= {"input.value": json.dumps(request), "output.value": json.dumps(response)}
    for index, message in enumerate(request["messages"]):
        values[f"llm.input_messages.{index}.message.role"] = message["role"]
        values[f"llm.input_messages.{index}.message.content"] = message["content"][-1]["text"]
    attributes = [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]
    span = {"startTimeUnixNano": str((_START + number) * 10**9), "attributes": attributes}
    return [{"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}]


def _batch(number, request, response):
    result = {"type": "succeeded", "message": response}
    return [{"custom_id": str(number), "params": request}, {"custom_id": str(number), "result": result}]


def _claude_code(number, request, response):
    files = {"request_file": f"{number}.request.json", "response_file": f"{number}.response.json"}
    return [files | {"timestamp": _START + number}, *zip(files.values(), (request, response), strict=True)]


FORMATS = {
    "Capture": _capture,
    "Capture with times": _timed_capture,
    "Request bodies": lambda number, request, response: [request],
    "Bedrock": _bedrock,
    "LiteLLM, Messages": _litellm,
    "LiteLLM, chat": lambda *exchange: _litellm(*exchange, call_type="completion"),
    "OpenInference": _spans,
    "Message Batch": _batch,
    "Claude Code": _claude_code,
}


def _write(folder: Path, records_of, size: int) -> None:
    """A record is a line of the log, or the name and content of a file beside it."""
    with (folder / "log.jsonl").open("w") as log:
        for number, exchange in enumerate(Workload(Shape(1, 50, 1700, 20), False).interleaved()):
            for record in records_of(number, *exchange):
                if isinstance(record, tuple):
                    size -= (folder / record[0]).write_text(json.dumps(record[1]))
                else:
                    size -= log.write(json.dumps(record) + "\n")
            if size < 0:
                return


def run(size: int = SIZE, names=FORMATS) -> None:
    rows = []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            _write(Path(folder), FORMATS[name], size)
            floor, _ = median_timed(sys.executable, "-c", _JSON_LOADS, folder)
            seconds, memory = median_timed(BIN / "prefixwatch", "check", folder)
            rows.append([name, floor, seconds, against(seconds / floor, at_most=2), against(memory, at_most=300)])
    table("Formats", ["Format", "`json.loads`, s", "`check`, s", "ratio", "Peak MB"], rows)
