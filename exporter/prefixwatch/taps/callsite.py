"""Finds the application's own line behind a request."""

import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from types import FrameType

from prefixwatch.model.exchange import CallSite
from prefixwatch.text import label

_NOT_THE_APPLICATION = frozenset(
    """
    agno anthropic anyio autogen autogen_agentchat autogen_core autogen_ext backoff boto3 botocore braintrust crewai
    ddtrace dspy gevent haystack haystack_integrations httpcore2 httpx2 instructor langchain langchain_anthropic
    langchain_aws langchain_community langchain_core langfuse langgraph langsmith litellm llama_index logfire mirascope
    openinference opentelemetry prefixwatch pydantic pydantic_ai pydantic_graph sentry_sdk smolagents strands tenacity
    traceloop trio typing_extensions uvloop wrapt
    """.split()  # noqa: SIM905
)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
# The name to show for each source file, or "" for one to pass over.
_shown: dict[str, str] = {}


def call_site() -> CallSite:
    """`file:line in function` for the first frame outside the SDK, known frameworks, Python itself and us."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        code = frame.f_code
        name = _shown.get(code.co_filename)
        if name is None:
            name = _shown[code.co_filename] = _name_to_show(frame)
        if name:
            return CallSite((f"{name}:{frame.f_lineno} in {code.co_qualname}",))
        frame = frame.f_back
    return CallSite()


def _name_to_show(frame: FrameType) -> str:
    file = frame.f_code.co_filename
    module = str(frame.f_globals.get("__name__"))
    if module.partition(".")[0] in _NOT_THE_APPLICATION and not module.startswith("prefixwatch.demo."):
        return ""
    _, installed, within = file.rpartition("-packages/")
    if installed:
        return label(within)
    if file.startswith((_STANDARD_LIBRARY, "<frozen")):
        return ""
    with suppress(ValueError, OSError):
        file = str(Path(file).relative_to(Path.cwd()))
    return label(file)
