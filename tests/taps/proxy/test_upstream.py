"""The upstream's address, and the network's forward proxy."""

import base64
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from prefixwatch.errors import SettingsError
from prefixwatch.taps.proxy.upstream import Upstream
from support.programs import need
from support.proxy import ProxyInThread, proxy_to


@pytest.mark.parametrize(
    "text", ["user:s3cret@example.test", "https://user:s3cret@example.test", "ftp://example.test", "http://a/?s3cret"]
)
def test_a_bad_upstream_is_refused_without_being_quoted(text):
    with pytest.raises(SettingsError, match="--upstream takes") as refusal:
        Upstream.checked(text)
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "variables", "is_direct"),
    [
        ("https://api.example.test", {}, False),
        ("http://api.example.test", {}, True),
        ("http://api.example.test", {"http_proxy": "gate.test:3128"}, False),
        ("https://api.example.test", {"NO_PROXY": "localhost, .example.test"}, True),
        ("https://api.example.test", {"NO_PROXY": "ample.test"}, False),
        ("https://api.example.test", {"no_proxy": "api.example.test:443"}, True),
        ("https://api.example.test", {"NO_PROXY": "*"}, True),
        ("https://10.1.2.3", {"NO_PROXY": "localhost,10.0.0.0/8"}, True),
        ("https://11.1.2.3", {"NO_PROXY": "localhost,10.0.0.0/8"}, False),
    ],
)
def test_which_upstreams_go_through_the_forward_proxy(monkeypatch, url, variables, is_direct):
    for name, value in ({"HTTPS_PROXY": "http://user:s3cret@gate.test:3128"} | variables).items():
        monkeypatch.setenv(name, value)
    assert str(Upstream.checked(url)) == (url if is_direct else f"{url} through http://gate.test:3128")


def test_a_socks_proxy_is_refused(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://gate.test")
    with pytest.raises(SettingsError, match="HTTPS_PROXY must be an http"):
        Upstream.checked("https://example.test")


@pytest.fixture
def gate():
    """Where the test plays the forward proxy."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        yield listener


def read_head(connection):
    with connection.makefile("rb") as file:
        return b"".join(iter(file.readline, b"\r\n"))


def test_requests_go_through_a_tunnel_and_each_credential_only_where_it_belongs(gate, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    options = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([need("openssl"), *options.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    port = gate.getsockname()[1]
    env = {"HTTPS_PROXY": f"http://user:p%40ss@127.0.0.1:{port}", "SSL_CERT_FILE": certificate}
    with (
        proxy_to(f"https://127.0.0.1:{port}", tmp_path / "store.db", env=env) as proxy,
        ThreadPoolExecutor() as threads,
    ):
        response = threads.submit(httpx2.get, f"{proxy.url}/v1/models", headers={"x-api-key": "MARKER"}, timeout=30)
        with gate.accept()[0] as connection:
            outer = read_head(connection)
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with tls.wrap_socket(connection, server_side=True) as tunnel:
                inner = read_head(tunnel)
                tunnel.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")
                assert response.result().text == "hi"
    assert outer.startswith(b"CONNECT 127.0.0.1:%d " % port)
    password = base64.b64encode(b"user:p@ss")
    assert (password in outer, b"MARKER" in outer, password in inner, b"MARKER" in inner) == (True, False, False, True)


def test_a_refusal_by_the_forward_proxy_is_named(gate, monkeypatch, tmp_path):
    address = f"127.0.0.1:{gate.getsockname()[1]}"
    monkeypatch.setenv("HTTPS_PROXY", address)
    with ProxyInThread(f"https://{address}", tmp_path / "store.db") as proxy, ThreadPoolExecutor() as threads:
        response = threads.submit(httpx2.get, f"{proxy.url}/v1/models", timeout=30, trust_env=False)
        with gate.accept()[0] as connection:
            read_head(connection)
            connection.sendall(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
            assert "(HTTPS_PROXY) answered 407" in response.result().json()["error"]["message"]
