"""Whose code a source file is: the application's, a framework's or a library's."""

import os
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import FrameType
from typing import NamedTuple

from prefixwatch.recipes.frameworks import framework_with, frameworks
from prefixwatch.text import label

_MAX_SOURCES = 4096
# These run or wrap a call, and build none of it.
_PLUMBING = frozenset(
    """
    _pytest agentops aioboto3 aiobotocore aiohttp anyio asgiref backoff boto3 botocore braintrust celery click
    ddtrace django elasticapm eventlet fastapi flask gevent google gunicorn httpcore httpcore2 httpx httpx2 langfuse
    langsmith llama_index_instrumentation lmnr logfire mlflow nest_asyncio newrelic openai openinference opentelemetry
    opik pluggy prefixwatch pydantic pydantic_graph ray requests sentry_sdk stamina starlette temporalio tenacity
    traceloop trio typer typing_extensions urllib3 uvicorn uvloop vcr weave werkzeug workflows wrapt
    """.split()  # noqa: SIM905
)
# Libraries with no recipe. They are known by name, since a bundle such as a Lambda's puts them beside the application.
_LIBRARIES = frozenset(
    "autogen autogen_agentchat autogen_core autogen_ext deepagents dspy instructor mirascope smolagents".split()  # noqa: SIM905
)
# Applications use these names for their own modules too, so they mean a library only when it came from an index.
_COMMON_NAMES = ("agents", "workflows")
_SITE_PACKAGES = f"-packages{os.sep}"
_STANDARD_LIBRARY = f"{Path(os.__file__).parent}{os.sep}"
# uvloop has no Python frames, so the first frame beyond it is the runner's.
_EVENT_LOOP_MODULES = ("asyncio.events", "asyncio.runners")
_SCRIPTS = f"{Path(sys.prefix, 'Scripts' if os.name == 'nt' else 'bin')}{os.sep}"


class Source(NamedTuple):
    path: str = ""
    """To show in a frame. Empty for a framework that has a recipe, whose frames are never shown."""
    library: str = ""
    """The `name/version` of the framework or library that it belongs to. Empty for the application's own code."""
    extends: str = ""
    """The name of the framework that this one extends."""


PLUMBING = Source()
SDK = Source()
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
    if package == "anthropic":
        return SDK
    is_demo = module.startswith("prefixwatch.demo.")
    is_from_an_index = bool(is_installed) and not is_demo and _is_from_an_index(package, root)
    if package not in _COMMON_NAMES or is_from_an_index:
        if name := framework_with(module):
            framework = frameworks()[name]
            return Source("", _with_version(name, framework.distribution or name, root), framework.extends)
        if package in _PLUMBING and not is_demo:
            return PLUMBING
    if is_from_an_index or package in _LIBRARIES:
        return Source(label(file.removeprefix(root)), _with_version(package, package, root))
    if is_installed:
        return Source(label(within))
    is_generated = file.startswith("<") and module != "__main__"
    if is_generated or file.startswith((_STANDARD_LIBRARY, _SCRIPTS)):
        return PLUMBING
    with suppress(ValueError, OSError):
        file = str(Path(file).relative_to(Path.cwd()))
    return Source(label(file))


def _with_version(name: str, distribution: str, root: str) -> str:
    version = _versions_in(root).get(distribution.replace("-", "_"))
    return label(f"{name}/{version}" if version else name)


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
