"""Where requests go, and the way there."""

import ipaddress
import urllib.request
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import aiohttp
from aiohttp import hdrs
from yarl import URL

from prefixwatch.errors import SettingsError
from prefixwatch.taps.proxy.open_files import upstream_socket
from prefixwatch.wire.hosts import CLAUDE_API

MAX_HEADER_BYTES = 65_536
_READ_BUFFER_BYTES = 2**15
# No limit on a whole call or on a silence: the client decides how long to wait, and its leaving ends the call.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=30)


class Upstream(NamedTuple):
    url: str
    via: URL | None = None
    """The network's forward proxy. It may hold a password."""

    @classmethod
    def checked(cls, text: str, source: str = "--upstream") -> "Upstream":
        """`source` names where the text came from. An error never quotes it, since it may hold a credential."""
        url = _http_url(text)
        if url is None:
            raise SettingsError(f"{source} takes a URL such as {CLAUDE_API}.")
        if url.user or url.password or url.query_string or url.fragment:
            raise SettingsError(f"{source} takes no credentials and no query. Clients send their own.")
        return cls(str(url).rstrip("/"), _forward_proxy_for(url))

    def __str__(self) -> str:
        return f"{self.url} through {self.via.origin()}" if self.via else self.url

    def session(self, file_limit: int) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, socket_factory=partial(upstream_socket, file_limit)),
            # Not `trust_env`, which starts a thread for each request and adds credentials from .netrc.
            proxy=self.via,
            timeout=_TIMEOUT,
            auto_decompress=False,
            # A jar would hand one client's cookies to the next.
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=(hdrs.ACCEPT, hdrs.ACCEPT_ENCODING, hdrs.USER_AGENT, hdrs.CONTENT_TYPE),
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            read_bufsize=_READ_BUFFER_BYTES,
        )


def _http_url(text: str) -> URL | None:
    with suppress(ValueError):
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    return None


def _forward_proxy_for(url: URL) -> URL | None:
    proxies = urllib.request.getproxies_environment()
    name = url.scheme if url.scheme in proxies else "all"
    if name not in proxies or _is_exempt(url, proxies):
        return None
    via = _http_url(proxies[name] if "://" in proxies[name] else f"http://{proxies[name]}")
    if via is None:
        raise SettingsError(
            f"{name.upper()}_PROXY must be an http:// or https:// URL. To go without it, add {url.host} to NO_PROXY."
        )
    return via


def _is_exempt(url: URL, proxies: dict[str, str]) -> bool:
    for entry in proxies.get("no", "").split(","):
        with suppress(ValueError):  # urllib doesn't know ranges of addresses, which clusters use.
            if ipaddress.ip_address(url.host or "") in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return bool(urllib.request.proxy_bypass_environment(f"{url.host}:{url.port}", proxies))  # type: ignore[attr-defined]
