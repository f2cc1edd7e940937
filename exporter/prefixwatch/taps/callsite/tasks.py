"""The frames that wait for the running code, across asyncio tasks.

A task's stack ends in the event loop, and not in the code that awaits it. Frameworks make their calls in tasks of
their own, so the application's line is in a suspended task. That task is found through the callbacks that will wake it.
"""

import gc
import sys
from collections.abc import Iterator
from types import AsyncGeneratorType, CoroutineType, FrameType, FunctionType, GeneratorType
from typing import Any

_MAX_TASKS = 16
_MAX_FUTURES_BETWEEN_TASKS = 4
_MAX_CALLBACKS = 4


def waiting_frames(loop_frame: FrameType) -> Iterator[FrameType]:
    """Innermost first. `loop_frame` comes last if the code that started the loop waits too, as in `run_sync`."""
    asyncio = sys.modules["asyncio"]
    task = asyncio._get_running_loop() and asyncio.current_task()
    for _ in range(_MAX_TASKS):
        if not (waiter := _waiter_of(task)):
            break
        task = waiter
        yield from reversed(_suspended_frames(task.get_coro()))
    for callback, _ in _callbacks(task):
        if getattr(callback, "__name__", "") == "_run_until_complete_cb":
            yield loop_frame


def _waiter_of(future: Any, passed: tuple[object, ...] = ()) -> Any:
    """The task that waits for a future, directly or through `gather`, `wait`, `shield` or a task group."""
    asyncio = sys.modules["asyncio"]
    passed = (*passed, future)
    if len(passed) > _MAX_FUTURES_BETWEEN_TASKS:
        return None
    for callback, _ in _callbacks(future):
        for held in _held_by(callback):
            kind = type(held)
            if kind is asyncio.TaskGroup:
                return getattr(held, "_parent_task", None)
            if kind.__name__ == "TaskGroup" and kind.__module__.startswith("anyio."):
                return getattr(held.cancel_scope, "_host_task", None)
            if not issubclass(kind, asyncio.Future) or held in passed:
                continue
            if waiter := held if issubclass(kind, asyncio.Task) else _waiter_of(held, passed):
                return waiter
    return None


def _callbacks(future: Any) -> list[tuple[object, object]]:
    """Each with its context."""
    return (getattr(future, "_callbacks", None) or [])[:_MAX_CALLBACKS]


def _held_by(callback: object) -> list[Any]:
    """A method's object, or the variables and default arguments of one of the event loop's own functions."""
    if type(callback).__name__ == "partial":
        return list(getattr(callback, "args", ()))
    if not isinstance(callback, FunctionType):
        return [getattr(callback, "__self__", None)]
    # An application's callback can hold any task, which needn't be a waiter.
    if not str(callback.__module__).startswith(("asyncio.", "anyio.")):
        return []
    return [*gc.get_referents(*callback.__closure__ or ()), *(callback.__defaults__ or ())]


def _suspended_frames(awaited: object) -> list[FrameType]:
    """Outermost first."""
    frames: list[FrameType | None] = []
    while awaited is not None:
        if isinstance(awaited, CoroutineType):
            frames.append(awaited.cr_frame)
            awaited = awaited.cr_await
        elif isinstance(awaited, AsyncGeneratorType):
            frames.append(awaited.ag_frame)
            awaited = awaited.ag_await
        elif isinstance(awaited, GeneratorType):
            frames.append(awaited.gi_frame)
            awaited = awaited.gi_yieldfrom
        elif type(awaited).__name__ in ("async_generator_asend", "anext_awaitable", "coroutine_wrapper"):
            # These have no attribute for what they wrap.
            awaited = gc.get_referents(awaited)[0]
        else:
            break
    return [frame for frame in frames if frame]
