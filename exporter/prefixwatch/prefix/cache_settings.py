"""Reads what the prompt cache depends on and the prefix check ignores: parameters, and the order of tools and keys."""

import re
from typing import Any

from msgspec import Raw
from msgspec.json import Decoder, encode

from prefixwatch.prefix import canonical, keys
from prefixwatch.prefix.cache import Cache
from prefixwatch.prefix.digests import KeyedHash, cache_key
from prefixwatch.prefix.fingerprints import CacheSettings, SentTool, size_in_memory
from prefixwatch.text import label
from prefixwatch.wire.jsonio import ANY, Json, whole_number
from prefixwatch.wire.rejections import BETA
from prefixwatch.wire.request import Request

# The API's own words, a budget, or a beta's dated name. Any other value could be text from the conversation.
_SAFE_VALUE = re.compile(
    r"low|medium|high|xhigh|max|standard|fast|auto|any|tool|none|adaptive|enabled|disabled|\d{1,7}"
    r"|[a-z0-9-]{1,60}-\d{4}-?\d\d-?\d\d"
)
_MAX_BETAS = 50
_TOOLS = Decoder(list[Json] | None, float_hook=whole_number)


class SettingsReader:
    def __init__(self, digest: KeyedHash) -> None:
        self._digest = digest
        self.known: Cache[CacheSettings] = Cache(1, 125, lambda settings: size_in_memory(settings.tools))

    def of_request(self, request: Request, beta_header: str) -> CacheSettings:
        thinking = request.thinking and (request.thinking.type, request.thinking.budget_tokens)
        sent = (thinking, request.output_config, request.tool_choice, request.speed, request.anthropic_beta)
        key = cache_key(encode((sent, beta_header, cache_key(request.tools))))
        if (settings := self.known[key]) is None:
            tools = self._tools(request.tools)
            parameters = self._parameters(request, beta_header, {tool.name for tool in tools})
            settings = self.known[key] = CacheSettings(keys.cache_settings(parameters, tools), parameters, tools)
        return settings

    def key_order(self, value: Any) -> int:
        """A short digest of JSON with its keys as they were written."""
        return self._digest(encode(value)) & 0xFFFFFFFF

    def _tools(self, raw: Raw) -> tuple[SentTool, ...]:
        """A deferred tool isn't part of the cached prompt."""
        return tuple(
            SentTool(label(tool.get("name") or tool.get("type")), self._short(schema), self.key_order(schema))
            for tool in _TOOLS.decode(raw) or ()
            if not canonical.is_deferred(tool)
            for schema in [tool.get("input_schema")]
        )

    def _parameters(self, request: Request, beta_header: str, tools: set[str]) -> dict[str, str]:
        output, choice, thinking = _fields(request.output_config), _fields(request.tool_choice), request.thinking
        in_body = request.anthropic_beta if type(request.anthropic_beta) is list else []
        # We add the binding beta ourselves, on some routes and not on others.
        betas = {str(beta).strip() for beta in (*beta_header.split(","), *in_body)} - {"", BETA}
        chosen = name if type(name := choice.get("name")) is str and name in tools else self._shown(name)
        return {
            "speed": self._shown(request.speed),
            "thinking": self._shown(thinking.type, thinking.budget_tokens) if thinking else "",
            "effort": self._shown(output.get("effort")),
            "tool_choice": f"{self._shown(choice.get('type'))} {chosen}".strip(),
            "betas": self._shown(*sorted(betas)[:_MAX_BETAS]),
        }

    def _shown(self, *values: Any) -> str:
        given = [value for value in values if value is not None]
        return " ".join(
            [str(each) if _SAFE_VALUE.fullmatch(str(each)) else f"#{self._short(each):08x}" for each in given]
        )

    def _short(self, value: Any) -> int:
        return self._digest(canonical.encoded(value)) & 0xFFFFFFFF


def _fields(raw: Raw) -> Json:
    value = ANY.decode(raw)
    return value if type(value) is dict else {}
