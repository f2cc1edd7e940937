"""Serves `/metrics` for every process that was given the same port.

The first process to bind the port owns it. The others, such as a pre-fork server's workers, hand it their samples
over a local socket, so that one scrape has the totals and a worker's exit takes nothing away.
"""

import os
import socket
import struct
import sys
from contextlib import ExitStack, suppress

import msgspec
from prometheus_client import CollectorRegistry, MetricsHandler
from prometheus_client.multiprocess import MultiProcessCollector

from prefixwatch.logs import warn_once
from prefixwatch.process import is_uwsgi_master
from prefixwatch.telemetry.definitions import METRICS
from prefixwatch.telemetry.listener import Listener, Socket
from prefixwatch.telemetry.prometheus import metrics_in, multiprocess_folder
from prefixwatch.telemetry.samples import Sample

_SAMPLES = msgspec.msgpack.Decoder(list[Sample])
_RELAY_TIMEOUT_SECONDS = 2.0
_SCRAPE_TIMEOUT_SECONDS = 30.0
_MAX_MESSAGE_BYTES = 32 * 2**20
_CREDENTIALS = struct.Struct("iII")


class MetricsEndpoint:
    def __init__(self, registry: CollectorRegistry, host: str, port: int | None) -> None:
        self._registry, self._host, self._port = registry, host, port
        self._metrics = metrics_in(registry)
        self._listeners: list[Listener] = []
        # In prometheus_client's own multi-process mode, every process writes to files that the scrape adds up.
        self._multiprocess = multiprocess_folder() is not None
        self._relays = bool(port) and sys.platform == "linux" and not self._multiprocess
        self._address = _relay_address(host, port)
        self.publish([])

    def publish(self, samples: list[Sample]) -> None:
        if self._port is not None and not self._listeners and not is_uwsgi_master():
            try:
                self._serve(self._port)
            except OSError as error:
                if self._relays and self._hand_over(samples):
                    return
                if not self._multiprocess:
                    warn_once(self._address, "can't serve metrics on %s:%s: %s", self._host, self._port, error.strerror)
        self._metrics.apply(samples)

    def close(self) -> None:
        for listener in self._listeners:
            listener.close()
        self._listeners = []

    def release(self) -> None:
        """Let go of the sockets. A forked child does only this, since the threads that serve them are its parent's."""
        for listener in self._listeners:
            listener.release()
        self._listeners = []

    def _serve(self, port: int) -> None:
        registry = self._registry
        if self._multiprocess:
            registry = CollectorRegistry()
            MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        with ExitStack() as undo:
            if self._relays:
                # First, so that a sibling that finds the port taken always finds this too.
                relay = Listener(socket.AF_UNIX, self._address)
                undo.callback(relay.close)
            http = Listener(socket.AF_INET6 if ":" in self._host else socket.AF_INET, (self._host, port))
            undo.pop_all()
        self._listeners = [http, relay] if self._relays else [http]
        handler = MetricsHandler.factory(registry)
        http.serve(lambda scraper: handler(scraper, scraper.getpeername(), None), _SCRAPE_TIMEOUT_SECONDS)
        if self._relays:
            relay.serve(self._receive, _RELAY_TIMEOUT_SECONDS)

    def _hand_over(self, samples: list[Sample]) -> bool:
        sent = False
        with suppress(OSError), Socket(socket.AF_UNIX) as owner:
            owner.settimeout(_RELAY_TIMEOUT_SECONDS)
            owner.connect(self._address)
            if _user_of(owner) in (0, os.geteuid()):
                owner.sendall(msgspec.msgpack.encode(samples))
                owner.shutdown(socket.SHUT_WR)
                sent = True
                owner.recv(1)  # Returns once they are applied, which is what `flush()` promises.
        return sent

    def _receive(self, sibling: socket.socket) -> None:
        with suppress(ValueError, msgspec.DecodeError), sibling.makefile("rb") as message:
            if os.geteuid() in (0, _user_of(sibling)):
                samples = _SAMPLES.decode(message.read(_MAX_MESSAGE_BYTES))
                self._metrics.apply(sample for sample in samples if sample.metric in METRICS)


def is_ours(host: str, port: int) -> bool:
    """Whether a prefixwatch process on this machine owns the port."""
    with suppress(OSError, AttributeError), Socket(socket.AF_UNIX) as owner:
        owner.connect(_relay_address(host, port))
        return True
    return False


def _relay_address(host: str, port: int | None) -> str:
    """An abstract socket: like the port, it belongs to the network namespace and vanishes with its process."""
    return f"\0prefixwatch-metrics-{host}-{port}"


def _user_of(peer: socket.socket) -> int:
    return int(_CREDENTIALS.unpack(peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))[1])
