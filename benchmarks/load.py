"""A mock upstream and a load generator for proxies, written on raw sockets so that they cost little themselves."""

import asyncio
import re
import time
from itertools import count, cycle

from benchmarks.sessions import FRESH, Session, Turn

KEY = "sk-bench"
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_LAST_CHUNK = b"\r\n0\r\n\r\n"
_HEAD = (
    b"POST /v1/messages HTTP/1.1\r\nHost: proxy\r\nX-Api-Key: %s\r\nContent-Type: application/json\r\n" % KEY.encode()
)
# Tells the upstream which reply to give. It is in the body, since a gateway needn't pass headers on.
_TICKET = b"ticket:"


async def _read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    """A chunked body keeps its framing."""
    head = await reader.readuntil(b"\r\n\r\n")
    length = _LENGTH.search(head)
    return head, await (reader.readexactly(int(length[1])) if length else reader.readuntil(_LAST_CHUNK))


def _as_http(turn: Turn) -> bytes:
    """A stream has a chunk for each event, and no pause between them."""
    head = b"HTTP/1.1 %d OK\r\nContent-Type: %s\r\n" % (turn.status, turn.content_type.encode())
    if turn.content_type != "text/event-stream":
        return head + b"Content-Length: %d\r\n\r\n%s" % (len(turn.response), turn.response)
    chunks = [b"\r\n%x\r\n%s\n\n" % (len(event) + 2, event) for event in turn.response.split(b"\n\n")[:-1]]
    return head + b"Transfer-Encoding: chunked\r\n" + b"".join(chunks) + _LAST_CHUNK


class Load:
    """Plays sessions, each time with a fresh serial number, so that no two turns are alike."""

    def __init__(self, sessions: list[Session]) -> None:
        self._serials = count(time.time_ns())
        self._responses = [[_as_http(turn) for turn in session] for session in sessions]
        # Each request is cut where the serial number goes, and left open for the ticket.
        requests = [[turn.request[:-1].split(FRESH.encode()) for turn in session] for session in sessions]
        self._sessions = cycle(enumerate(requests))

    async def upstream(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                _, request = await _read_message(reader)
                _, session, turn, serial, _ = request[request.rindex(_TICKET) :].split(b":", 4)
                writer.write(self._responses[int(session)][int(turn)].replace(FRESH.encode(), serial))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def client(self, port: int, proof: bytes, until: float, latencies: list[float]) -> None:
        """Whole sessions, one after another. A latency runs to the reply's last byte."""
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**22)
        while time.perf_counter() < until:
            (session, requests), serial = next(self._sessions), b"%0*x" % (len(FRESH), next(self._serials))
            for turn, pieces in enumerate(requests):
                ticket = b', "metadata": {"user_id": "%s%d:%d:%s:"}}' % (_TICKET, session, turn, serial)
                request = serial.join(pieces) + ticket
                started = time.perf_counter()
                writer.writelines((_HEAD, b"Content-Length: %d\r\n\r\n" % len(request), request))
                head, body = await _read_message(reader)
                latencies.append(time.perf_counter() - started)
                assert serial in body, body
                assert not proof or proof in head.lower(), head
        writer.close()
