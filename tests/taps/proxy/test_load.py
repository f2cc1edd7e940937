"""Many requests open at once: the proxy's memory, and its open files. Run with `-s` to see the figures."""

import asyncio
import json
import re
import sys
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from prefixwatch.taps.proxy.open_files import raise_limit
from prefixwatch.wire.rejections import BETA
from support.programs import eventually, scraped
from support.proxy import proxy_to
from support.watch import MODEL

pytestmark = [pytest.mark.integration, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

THINKING = {"type": "thinking", "thinking": "", "signature": "c2ln"}
MISMATCH = {"type": "thinking_mismatch_allowed", "reason": "prefix_binding_mismatch", "path": "messages.1.content.0"}
PIECE = 2**16


def body_of(size, turns=1):
    """Clients fill in each ######## differently, so that no two messages are the same."""
    question, answer = "########" + "x" * (size // turns), [THINKING, {"type": "text", "text": "########"}]
    messages = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}] * turns
    return json.dumps({"messages": messages, "model": MODEL}).encode()


class Load:
    """Clients, and an upstream that answers when it has read them all."""

    def __init__(self, *, stalls=False):
        """If it `stalls`, the upstream reads nothing until all have reached it."""
        self._stalls, self._serial = stalls, count()

    async def listen(self):
        raise_limit()
        self._server = await asyncio.start_server(self._upstream, "127.0.0.1", 0, backlog=4096)
        return f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    async def send(self, port, number, body):
        """Returns how many got each status, with 0 for none."""
        self._arrived = self._read = 0
        self._may_read, self._may_answer = asyncio.Event(), asyncio.Event()
        clients = [asyncio.create_task(self._client(port, body)) for _ in range(number)]
        async with asyncio.timeout(120):
            while self._stalls and self._arrived + sum(client.done() for client in clients) < number:
                await asyncio.sleep(0.05)
            self._may_read.set()
            while self._read + sum(client.done() for client in clients) < number:
                await asyncio.sleep(0.05)
            self._may_answer.set()
            return Counter(await asyncio.gather(*clients))

    async def _client(self, port, body):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        try:
            writer.write(b"POST /v1/messages HTTP/1.1\r\nHost: proxy\r\nContent-Length: %d\r\n\r\n" % len(body))
            for start in range(0, len(body), PIECE):
                writer.write(re.sub(b"########", lambda _: b"%08d" % next(self._serial), body[start : start + PIECE]))
                await writer.drain()
            return int((await reader.readuntil(b"\r\n\r\n")).split()[1])
        except (ConnectionError, asyncio.IncompleteReadError):
            return 0
        finally:
            writer.close()

    async def _upstream(self, reader, writer):
        with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                self._arrived += 1
                await self._may_read.wait()
                size = int(re.search(rb"(?i)content-length: (\d+)", head)[1])
                while size:
                    size -= len(await reader.readexactly(min(size, PIECE)))
                self._read += 1
                await self._may_answer.wait()
                reported = {"input_transformations": [MISMATCH]} if BETA.encode() in head else {}
                reply = json.dumps({"type": "message", "model": MODEL, "content": []} | reported).encode()
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(reply), reply))
        writer.close()


def peak_megabytes(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) >> 10


@pytest.mark.parametrize(
    ("number", "size", "turns", "stalls"),
    [(1000, 10**6, 100, False), (20, 30 * 2**20, 100, False), (20, 30 * 2**20, 100, True), (150, 5 * 2**20, 1, True)],
)
def test_memory_is_bounded_and_the_rate_is_exact(tmp_path, number, size, turns, stalls):
    def mismatches(proxy):
        return scraped(proxy.port, "prefixwatch_requests_total", verdict="mismatch")

    async def main():
        load = Load(stalls=stalls)
        with proxy_to(await load.listen(), tmp_path / "store.db", env={"PREFIXWATCH_BETA_HEADER": "on"}) as proxy:
            await load.send(proxy.port, 1, body_of(10))
            eventually(lambda: mismatches(proxy) == 1)
            idle = peak_megabytes(proxy)
            for _ in range(2):
                assert await load.send(proxy.port, number, body_of(size, turns)) == {200: number}
            eventually(lambda: scraped(proxy.port, "prefixwatch_observations_total") == 2 * number + 1, 120)
            print(f"{number} requests of {size:,} bytes: {idle} MB before, {peak_megabytes(proxy)} MB at the peak")
            assert mismatches(proxy) == 2 * number + 1
            assert stalls or scraped(proxy.port, "prefixwatch_analysis_skipped_total") == 0
            assert peak_megabytes(proxy) - idle <= 150

    asyncio.run(main())


@pytest.mark.parametrize(("limit", "is_enough"), [("-Sn", True), ("-n", False)])
def test_the_limit_on_open_files_is_raised_or_else_reported(tmp_path, limit, is_enough):
    async def main():
        load, launcher = Load(stalls=True), ["sh", "-c", f'ulimit {limit} 1024; exec "$@"', "sh"]
        with proxy_to(await load.listen(), tmp_path / "store.db", launcher=launcher) as proxy:
            statuses = await load.send(proxy.port, 1200, body_of(10))
            print(f"1,200 at once under `ulimit {limit} 1024`: {dict(statuses)}")
            assert statuses[200] >= 350
            eventually(lambda: scraped(proxy.port, "prefixwatch_proxy_turned_away_total") == 1200 - statuses[200])
            assert await load.send(proxy.port, 300, body_of(10)) == {200: 300}
        assert (statuses[200] == 1200, "clients are being turned away" in proxy.log) == (is_enough, not is_enough)

    asyncio.run(main())
