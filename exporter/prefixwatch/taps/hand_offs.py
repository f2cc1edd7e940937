"""Notes the application's frames where it calls a framework that makes its requests from another thread.

Another thread's stack can't be read safely. These frameworks do copy the context to their threads, so a context
variable carries the frames there.
"""

from collections.abc import Callable
from functools import cache, partial
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook, wrap_function_wrapper

_ENTRY_POINTS = (
    ("strands.agent.agent", "Agent", "__call__"),
    ("strands.multiagent.graph", "Graph", "__call__"),
    ("strands.multiagent.swarm", "Swarm", "__call__"),
    ("langgraph.pregel.main", "Pregel", "invoke"),
)


@cache
def follow_threads() -> None:
    """Wraps each entry point once, when its module is imported."""
    for module, class_name, method in _ENTRY_POINTS:
        register_post_import_hook(partial(_wrap, class_name, method), module)


def _wrap(class_name: str, method: str, module: ModuleType) -> None:
    if hasattr(getattr(module, class_name, None), method):
        wrap_function_wrapper(module, f"{class_name}.{method}", _note_caller)


def _note_caller(wrapped: Callable[..., Any], _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # Imported late, since `prefixwatch run` loads this module in every Python process.
    from prefixwatch.logs import guarded
    from prefixwatch.taps import in_process
    from prefixwatch.taps.callsite import call_site, handed_off_at

    frames: tuple[str, ...] = ()
    if in_process.session:
        with guarded():
            frames = call_site().frames
    token = handed_off_at.set(frames)
    try:
        return wrapped(*args, **kwargs)
    finally:
        handed_off_at.reset(token)
