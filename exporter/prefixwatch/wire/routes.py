"""What a URL says: who serves it, which operation it is, and on some clouds the model and the account."""

import re
from functools import lru_cache
from typing import Literal
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from prefixwatch.wire.hosts import CLAUDE_HOST

Operation = Literal["messages", "converse", "count_tokens", "batch_create", "batch_results"]
Platform = Literal["", "bedrock", "bedrock-mantle", "vertex"]
"""A service that lacks some of the Claude API's features. `bedrock` is InvokeModel and Converse."""

_OPERATIONS: tuple[tuple[Operation, re.Pattern[str]], ...] = (
    ("count_tokens", re.compile(r"/v1/messages/count_tokens$|/anthropic/models/count-tokens:rawPredict$")),
    ("count_tokens", re.compile(r"/model/(?P<model>.+)/count-tokens$")),
    ("messages", re.compile(r"/v1/messages$|/anthropic/models/(?P<model>[^/]+):(?:streamR|r)awPredict$")),
    ("messages", re.compile(r"/model/(?P<model>.+)/invoke(?:-with-response-stream)?$")),
    ("converse", re.compile(r"/model/(?P<model>.+)/converse(?:-stream)?$")),
    ("batch_create", re.compile(r"/v1/messages/batches$")),
    ("batch_results", re.compile(r"/v1/messages/batches/(?P<batch>[^/]+)/results$")),
)
# The values are OpenTelemetry's, for `gen_ai.provider.name`.
_PROVIDERS = (
    ("aws.bedrock", re.compile(r"^bedrock|/model/")),
    ("gcp.vertex_ai", re.compile(r"/publishers/anthropic/")),
    ("azure.ai.inference", re.compile(r"^[^/]*\.azure\.com/")),
)
_CLOUD_ACCOUNT = re.compile(r"/projects/([^/]+)/|:bedrock:[^:]*:(\d{12}):|^([^./]+)\.services\.ai\.azure\.com/")


class Route(Struct, frozen=True, gc=False):
    host: str
    provider: str
    operation: Operation
    model: str
    cloud_account: str
    batch: str
    base: str
    """The host, and the path before the operation's own: a gateway may serve several upstreams."""

    @property
    def is_claude_api(self) -> bool:
        return self.host == CLAUDE_HOST

    @property
    def method(self) -> str:
        return "GET" if self.operation == "batch_results" else "POST"

    @property
    def is_bedrock_path(self) -> bool:
        """One of Bedrock's own, which name the model, serve other vendors too, and take betas in the body."""
        return self.provider == "aws.bedrock" and bool(self.model)

    @property
    def platform(self) -> Platform:
        if self.provider == "aws.bedrock":
            return "bedrock" if self.model else "bedrock-mantle"
        return "vertex" if self.provider == "gcp.vertex_ai" else ""

    @property
    def is_cloud_format(self) -> bool:
        """Bedrock's or Vertex's own, in which the path names the model."""
        return bool(self.model)


def may_be_route(path: str) -> bool:
    """A quick test, which spares other traffic the cost of `route_of` and keeps it out of that cache."""
    return "/v1/messages" in path or "/model/" in path or "/anthropic/models/" in path


@lru_cache(maxsize=1024)
def route_of(url: str) -> Route | None:
    """None for a URL that carries no conversation. A bare path stands for the Claude API."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    host = parts.netloc.rpartition("@")[2].lower().removesuffix(":443") or CLAUDE_HOST
    path = unquote(parts.path).rstrip("/")
    for operation, pattern in _OPERATIONS:
        if match := pattern.search(path):
            named = match.groupdict("")
            provider = next((name for name, sign in _PROVIDERS if sign.search(host + path)), "anthropic")
            account = _CLOUD_ACCOUNT.search(host + path)
            cloud_account = "".join(account.groups("")) if account else ""
            model, batch, base = named.get("model", ""), named.get("batch", ""), host + path[: match.start()]
            return Route(host, provider, operation, model, cloud_account, batch, base)
    return None
