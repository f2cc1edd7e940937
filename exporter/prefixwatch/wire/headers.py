"""Labels from a request's headers, for traffic that comes from outside this process."""

from collections.abc import Mapping

from prefixwatch.model.exchange import Labels

LABEL_PREFIX = "x-prefixwatch-"
OBSERVED_HEADER = "x-prefixwatch-observed"
"""On a response that our proxy has counted, so that a tap nearer the application doesn't count it again."""

_LABEL_HEADERS = [LABEL_PREFIX + name for name in Labels.__struct_fields__]
_SESSION_HEADERS = ("x-claude-code-session-id", "x-opencode-session-id")


def labels_from_headers(headers: Mapping[str, str]) -> Labels:
    return Labels(*[headers.get(name, "") for name in _LABEL_HEADERS])


def session_from_headers(headers: Mapping[str, str]) -> str:
    return next((headers[name] for name in _SESSION_HEADERS if name in headers), "")


def client_from_headers(headers: Mapping[str, str]) -> str:
    """The user agent's product without its version, so that an upgrade isn't a new integration."""
    product = headers.get("user-agent", "").partition(" ")[0]
    name, _, version = product.rpartition("/")
    return name if name and version.removeprefix("v")[:1].isdigit() else product
