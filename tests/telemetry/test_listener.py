import os
import socket
import sys

import pytest

from prefixwatch.telemetry.listener import Listener
from support.programs import free_port


@pytest.mark.parametrize("family", [socket.AF_INET, *([socket.AF_UNIX] if sys.platform == "linux" else [])])
def test_the_address_is_free_as_soon_as_it_is_closed(family):
    address = ("127.0.0.1", free_port()) if family == socket.AF_INET else f"\0prefixwatch-test-{os.getpid()}"
    for _ in range(50):
        listener = Listener(family, address)
        listener.serve(lambda connection: connection.sendall(b"hi"), 5)
        with socket.socket(family) as client:
            client.connect(address)
            assert client.recv(2) == b"hi"
        listener.close()
