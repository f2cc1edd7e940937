"""Serves a stand-in over HTTP, for clients in other processes and languages."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prefixwatch.testing.standin import Response

Handler = Callable[[str, str, Mapping[str, str], bytes], Response]


@contextmanager
def serve(handle: Handler, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Serve `StandIn.handle`, or anything shaped like it, and yield the base URL."""

    class Request(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self) -> None:
            headers = {name.lower(): ",".join(self.headers.get_all(name, ())) for name in self.headers}
            response = handle(self.command, f"http://{headers.get('host')}{self.path}", headers, self._body())
            self.send_response(response.status)
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.send_header("content-length", str(sum(map(len, response.chunks))))
            self.end_headers()
            for chunk in response.chunks:
                self.wfile.write(chunk)

        do_GET = do_POST = do_PUT = do_DELETE = answer

        def handle(self) -> None:
            with suppress(ConnectionError):
                super().handle()

        def log_message(self, *_: object) -> None:
            pass

        def _body(self) -> bytes:
            if "chunked" not in self.headers.get("transfer-encoding", ""):
                return self.rfile.read(int(self.headers.get("content-length", 0)))
            body = bytearray()
            while size := int(self.rfile.readline().partition(b";")[0], 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
            return bytes(body)

    with _Server((host, port), Request) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
