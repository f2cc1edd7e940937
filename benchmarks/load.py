"""A mock upstream and a load generator for proxies, written on raw sockets so that they cost little themselves."""

import asyncio
import json
import re
import time
from itertools import count

from benchmarks.workload import Shape, Workload

KEY = "sk-bench"
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_SERIAL = b"SERIAL" + b"0" * 18
_CLOCK = b"00:00:00"
_ENTRY = b'{"type":"thinking_mismatch_allowed","reason":"prefix_binding_mismatch","path":"messages.%d.content.0"}'


async def _read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    head = await reader.readuntil(b"\r\n\r\n")
    if length := _LENGTH.search(head):
        return head, await reader.readexactly(int(length[1]))
    body = b""
    while size := int(await reader.readline(), 16):
        body += (await reader.readexactly(size + 2))[:-2]
    await reader.readline()
    return head, body


class Load:
    """Both ends know each turn's template, and fill in a fresh serial number so that no two turns are alike."""

    def __init__(self, shape: Shape, broken: bool) -> None:
        self.shape, self.broken, self._serials = shape, broken, count(time.time_ns())
        workload = Workload(shape, broken=False)
        request, response = workload.step(messages := workload.begin())
        thinking, text = response["content"]
        thinking["signature"] = _SERIAL.decode() + thinking["signature"]
        for block in (text, messages[-1]["content"][0]):
            block["text"] += _SERIAL.decode()
        self._answer, self._question = (json.dumps(message).encode() for message in messages[-2:])
        self._opening = json.dumps(request | {"messages": []}).encode().removesuffix(b"]}")
        self._response = json.dumps(response | {"id": f"msg_{_SERIAL.decode()}"}).encode().removesuffix(b"]}")

    def _serial(self) -> bytes:
        return b"%024d" % next(self._serials)

    async def upstream(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                _, request = await _read_message(reader)
                stale = range(1, 2 * request.count(b'"signature"'), 2) if self.broken else ()
                body = self._response.replace(_SERIAL, self._serial()) + b",".join(_ENTRY % n for n in stale) + b"]}"
                writer.write(
                    b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
                    % (len(body), body)
                )
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def client(self, port: int, proof: bytes, until: float, latencies: list[float]) -> None:
        """Conversations from their first turn, so that the mean request is half the size of the last."""
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**22)
        turns = self.shape.first_turn + self.shape.last_turn - 1
        while time.perf_counter() < until:
            history = self._question.replace(_SERIAL, self._serial())
            for turn in range(turns):
                opening = (
                    self._opening.replace(_CLOCK, b"00:%02d:%02d" % divmod(turn, 60)) if self.broken else self._opening
                )
                head = b"POST /v1/messages HTTP/1.1\r\nHost: proxy\r\nX-Api-Key: %s\r\n" % KEY.encode()
                head += b"Content-Type: application/json\r\n"
                started = time.perf_counter()
                writer.writelines(
                    (head, b"Content-Length: %d\r\n\r\n" % (len(opening) + len(history) + 2), opening, history, b"]}")
                )
                status, body = await _read_message(reader)
                assert status.startswith(b"HTTP/1.1 200"), body
                assert not proof or proof in status.lower(), status
                latencies.append(time.perf_counter() - started)
                serial = body[body.index(b"msg_") + 4 :][: len(_SERIAL)]
                history += b",%s,%s" % (self._answer.replace(_SERIAL, serial), self._question.replace(_SERIAL, serial))
        writer.close()
