"""Whose code a source file is: the application's, a framework's or a library's."""

import os
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import FrameType
from typing import NamedTuple

from prefixwatch.text import label
from prefixwatch.wire.frameworks import FRAMEWORKS

NO_FRAMEWORK = len(FRAMEWORKS)
_MAX_SOURCES = 4096
_RANKS = {module: rank for rank, framework in enumerate(FRAMEWORKS) for module in framework.modules}
# These are known by name, since a bundle such as a Lambda's puts them beside the application.
_LIBRARIES = frozenset(
    """
    agno aioboto3 aiobotocore aiohttp anthropic anyio autogen autogen_agentchat autogen_core autogen_ext backoff boto3
    botocore braintrust celery click ddtrace deepagents django dspy fastapi flask gevent gunicorn haystack
    haystack_integrations httpcore httpcore2 httpx httpx2 instructor langchain langchain_aws langchain_classic
    langchain_community langchain_google_vertexai langchain_litellm langfuse langgraph langsmith
    llama_index_instrumentation logfire mirascope openai openinference opentelemetry prefixwatch pydantic pydantic_graph
    sentry_sdk smolagents starlette tenacity traceloop trio typer typing_extensions uvicorn uvloop werkzeug workflows
    wrapt
    """.split()  # noqa: SIM905
)
# Applications use these names for their own modules too, so they mean a library only when it came from an index.
_COMMON_NAMES = ("agents", "workflows")
_SITE_PACKAGES = f"-packages{os.sep}"
_STANDARD_LIBRARY = f"{Path(os.__file__).parent}{os.sep}"
# uvloop has no Python frames, so the first frame beyond it is the runner's.
_EVENT_LOOP_MODULES = ("asyncio.events", "asyncio.runners")
_SCRIPTS = f"{Path(sys.prefix, 'Scripts' if os.name == 'nt' else 'bin')}{os.sep}"


class Source(NamedTuple):
    name: str = ""
    """The path to show, or a framework's `name/version`."""
    package: str = ""
    """The top-level package, if it came from a package index and isn't a known library."""
    rank: int = NO_FRAMEWORK
    """A framework's index in `FRAMEWORKS`."""


LIBRARY = Source()
EVENT_LOOP = Source()
sources: dict[str, Source] = {}
"""What `source_of` has returned, by file name."""


def source_of(frame: FrameType) -> Source:
    file = frame.f_code.co_filename
    source = _classify(file, str(frame.f_globals.get("__name__")))
    # Code from any module can have this file name.
    if file != "<string>":
        if len(sources) >= _MAX_SOURCES:
            sources.clear()
        sources[file] = source
    return source


def _classify(file: str, module: str) -> Source:
    if module in _EVENT_LOOP_MODULES:
        return EVENT_LOOP
    folder, is_installed, within = file.rpartition(_SITE_PACKAGES)
    package = within.partition(os.sep)[0].removesuffix(".py") if is_installed else module.partition(".")[0]
    root = folder + is_installed if is_installed else file.rpartition(f"{package}{os.sep}")[0]
    if package not in _COMMON_NAMES or (is_installed and _is_from_an_index(package, root)):
        if package in _RANKS:
            return _framework(_RANKS[package], root)
        if package in _LIBRARIES and not module.startswith("prefixwatch.demo."):
            return LIBRARY
    if is_installed:
        return Source(label(within), package if _is_from_an_index(package, root) else "")
    is_generated = file.startswith("<") and module != "__main__"
    if is_generated or file.startswith((_STANDARD_LIBRARY, _SCRIPTS)):
        return LIBRARY
    with suppress(ValueError, OSError):
        file = str(Path(file).relative_to(Path.cwd()))
    return Source(label(file))


def _framework(rank: int, root: str) -> Source:
    framework = FRAMEWORKS[rank]
    version = _versions_in(root).get((framework.distribution or framework.name).replace("-", "_"))
    return Source(label(f"{framework.name}/{version}") if version else framework.name, rank=rank)


def _is_from_an_index(package: str, root: str) -> bool:
    """Installers write direct_url.json for what came from a folder, a file or a repository, as applications do."""
    version = _versions_in(root).get(package)
    return not (version and os.path.exists(f"{root}{package}-{version}.dist-info/direct_url.json"))  # noqa: PTH110


@lru_cache(maxsize=16)
def _versions_in(root: str) -> dict[str, str]:
    """Read from the names of the dist-info folders, which is much faster than importlib.metadata."""
    try:
        names = [name.removesuffix(".dist-info") for name in os.listdir(root) if name.endswith(".dist-info")]  # noqa: PTH208
    except OSError:
        return {}
    return {name: version for name, _, version in (each.partition("-") for each in names)}
