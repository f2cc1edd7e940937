"""Labels from a request's headers, for traffic that comes from outside this process."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from prefixwatch.model.exchange import Labels

LABEL_PREFIX = "x-prefixwatch-"
OBSERVED_HEADER = "x-prefixwatch-observed"
"""On a response that our proxy has counted, so that a tap nearer the application doesn't count it again."""

_LABEL_HEADERS = [LABEL_PREFIX + name for name in Labels.__struct_fields__]
_SESSION_HEADERS = ("x-claude-code-session-id", "x-opencode-session-id")
_AGENT_HEADERS = ("user-agent", "x-title")
_OTHER_HEADERS = ("content-encoding", "anthropic-beta")
_READ = frozenset(name.encode() for name in (*_LABEL_HEADERS, *_SESSION_HEADERS, *_AGENT_HEADERS, *_OTHER_HEADERS))


class RequestHeaders(NamedTuple):
    """All that is read from a request's headers."""

    labels: Labels | None
    session: str
    user_agent: str
    encoding: str
    betas: str


def read_request_headers(headers: Iterable[tuple[bytes, bytes]]) -> RequestHeaders:
    """This runs on the application's thread, and a client sends the same values again and again."""
    return _read(tuple([pair for pair in headers if pair[0].lower() in _READ]))


@lru_cache(maxsize=128)
def _read(pairs: tuple[tuple[bytes, bytes], ...]) -> RequestHeaders:
    named = {name.lower().decode(): value.decode(errors="replace") for name, value in pairs}
    labels = None if named.keys().isdisjoint(_LABEL_HEADERS) else labels_from_headers(named)
    others = [named.get(name, "") for name in _OTHER_HEADERS]
    return RequestHeaders(labels, session_from_headers(named), user_agent_from_headers(named), *others)


def labels_from_headers(headers: Mapping[str, str]) -> Labels:
    return Labels(*[headers.get(name, "") for name in _LABEL_HEADERS])


def session_from_headers(headers: Mapping[str, str]) -> str:
    return next((headers[name] for name in _SESSION_HEADERS if name in headers), "")


def user_agent_from_headers(headers: Mapping[str, str]) -> str:
    """With `x-title` as a last word. An application that sends a library's user agent may name itself there."""
    user_agent, title = headers.get("user-agent", ""), headers.get("x-title", "")
    return f"{user_agent} {title.replace(' ', '-')}" if title else user_agent


def client_from_headers(headers: Mapping[str, str]) -> str:
    """The user agent's product without its version, so that an upgrade isn't a new integration."""
    product = headers.get("user-agent", "").partition(" ")[0]
    name, _, version = product.rpartition("/")
    return name if name and version.removeprefix("v")[:1].isdigit() else product
