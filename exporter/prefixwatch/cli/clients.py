"""The Claude clients that are installed here, and whether the in-process taps cover each."""

import shutil
from collections.abc import Iterator
from importlib import import_module, metadata
from pathlib import Path
from typing import NamedTuple

from prefixwatch.taps.table import TAPS

_USE_PROXY = "Use `prefixwatch run --proxy -- COMMAND`."
_OWN_PROCESS = f"is NOT covered in process, since Claude Code makes its calls. {_USE_PROXY}"
# They make no HTTP calls of their own.
_FRAMEWORKS = (
    "aioboto3",
    "crewai",
    "langchain-anthropic",
    "langchain-aws",
    "llama-index-llms-anthropic",
    "openai-agents",
    "pydantic-ai-slim",
    "strands-agents",
)


class Client(NamedTuple):
    name: str
    """With its version."""
    is_covered: bool
    """In all the ways in which it can call Claude."""
    words: str


def installed_clients() -> Iterator[Client]:
    if name := _installed("anthropic"):
        yield _covered_by(name, "anthropic", "httpx2" if _requires("anthropic", "httpx2") else "httpx")
    if name := _installed("litellm"):
        yield _litellm(name)
    if name := _installed("boto3") or _installed("botocore"):
        yield _covered_by(name, "botocore.client")
    if name := _installed("aiobotocore"):
        yield _covered_by(name, "aiobotocore.client")
    for name in filter(None, map(_installed, ("claude-agent-sdk", "claude-code-sdk"))):
        yield Client(name, False, _OWN_PROCESS)
    if shutil.which("claude"):
        yield Client("Claude Code", False, f"is NOT covered in process, since it isn't Python. {_USE_PROXY}")
    if name := _installed("openai"):
        yield Client(name, False, "is NOT covered: if it calls Claude, it does so in OpenAI's format.")


def installed_frameworks() -> list[str]:
    return list(filter(None, map(_installed, _FRAMEWORKS)))


def _installed(distribution: str) -> str:
    try:
        return f"{distribution} {metadata.version(distribution)}"
    except metadata.PackageNotFoundError:
        return ""


def _requires(distribution: str, other: str) -> bool:
    return any(requirement.startswith(other) for requirement in metadata.requires(distribution) or ())


def _covered_by(name: str, *modules: str) -> Client:
    """The first module whose tap fits the installed version covers the client."""
    taps = {tap.module: tap for tap in TAPS}
    for module in modules:
        try:
            if taps[module].is_supported(import_module(module)):
                return Client(name, True, f"is covered, by the tap on {module.partition('.')[0]}")
        except Exception as error:
            return Client(name, False, f"can't be imported ({type(error).__name__}), so it can't be checked.")
    return Client(name, False, f"is NOT covered: this version is unknown to us. Upgrade prefixwatch. {_USE_PROXY}")


def _litellm(name: str) -> Client:
    client = _covered_by(name, "httpx")
    # Importing LiteLLM takes seconds, and fetches its price list.
    native = metadata.distribution("litellm").locate_file("litellm/rust_bridge/messages")
    if client.is_covered and Path(str(native)).exists():
        words = "is covered for `completion`, but NOT for `anthropic.messages`, which it sends from native code."
        return Client(name, False, f"{words} For that, use `prefixwatch run --proxy -- COMMAND`.")
    return client
