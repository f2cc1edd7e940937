"""The frameworks and finished products that call the API, and how to recognise each."""

import re
from functools import lru_cache
from typing import NamedTuple


class Framework(NamedTuple):
    name: str
    """The package or program whose version follows it in `name/version`."""
    title: str
    user_agents: tuple[str, ...] = ()
    """What stands before the version in its user agent, in lower case."""
    modules: tuple[str, ...] = ()
    """Its top-level Python modules, by which it shows in a stack."""
    distribution: str = ""
    """The Python distribution that has its version, where that isn't `name`."""
    is_product: bool = False
    """Its users run it as it is, so only its makers can change what it sends."""


# Each comes before those that it is built on, since a user agent or a stack can show several.
FRAMEWORKS = (
    Framework("claude-code", "Claude Code", ("claude-cli", "claude-code"), is_product=True),
    Framework("opencode", "opencode", ("opencode",), is_product=True),
    Framework("kilo-code", "Kilo Code", ("kilo-code",), is_product=True),
    Framework("roo-code", "Roo Code", ("roocode",), is_product=True),
    Framework("cline", "Cline", ("cline",), is_product=True),
    Framework("zed", "Zed", ("zed",), is_product=True),
    Framework("crewai", "CrewAI", (), ("crewai",)),
    Framework("openai-agents", "OpenAI Agents SDK", ("agents/python",), ("agents",)),
    Framework("strands-agents", "Strands Agents", ("strands-agents",), ("strands",)),
    Framework("pydantic-ai", "pydantic-ai", ("pydantic-ai",), ("pydantic_ai",), "pydantic-ai-slim"),
    Framework("llama-index", "LlamaIndex", ("llama-index",), ("llama_index",), "llama-index-core"),
    Framework("langchain-anthropic", "langchain-anthropic", ("langchain-anthropic",), ("langchain_anthropic",)),
    Framework("langchain-core", "LangChain", (), ("langchain_core",)),
    Framework("litellm", "LiteLLM", ("litellm",), ("litellm",)),
    # The AI SDK's user agent has one version or the other, depending on the function that was called.
    Framework("ai-sdk", "Vercel AI SDK", ("ai",)),
    Framework("ai-sdk-anthropic", "@ai-sdk/anthropic", ("ai-sdk-anthropic", "ai-sdk/anthropic")),
)
_BY_NAME = {framework.name: framework for framework in FRAMEWORKS}
_LONGEST_USER_AGENT = 512
_PRODUCT_TOKEN = re.compile(r"(?<![^\s(,;])([a-z][\w-]*(?:/[a-z][\w-]*)?)(?:[/ ]v?(\d[\w.+-]{0,39}))?", re.ASCII)


def framework_of(user_agent: str) -> str:
    """`name/version`, the name alone where no version is given, or "" for an SDK or an unknown client."""
    return _framework_of(user_agent[:_LONGEST_USER_AGENT])


def parse_framework(framework: str) -> tuple[Framework | None, str]:
    """The framework and the version that a `name/version` stands for."""
    name, _, version = framework.partition("/")
    return _BY_NAME.get(name), version


@lru_cache(maxsize=256)
def _framework_of(user_agent: str) -> str:
    versions = dict(_PRODUCT_TOKEN.findall(user_agent.lower()))
    for framework in FRAMEWORKS:
        for name in framework.user_agents:
            if name in versions:
                return f"{framework.name}/{versions[name]}".rstrip("/")
    return ""
