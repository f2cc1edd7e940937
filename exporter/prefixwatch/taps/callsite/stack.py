"""The frames that wait for the running code, across asyncio tasks.

A task's stack ends in the event loop, and not in the code that awaits it. Frameworks make their calls in tasks of
their own, so the application's line is in a suspended task. That task is found through the callbacks that will wake it.
"""

import gc
import os
import sys
from collections.abc import Iterator, Sized
from types import AsyncGeneratorType, CoroutineType, FrameType, FunctionType, GeneratorType
from typing import Any

# uvloop has no Python frames, so the first frame beyond it is the runner's.
_EVENT_LOOP = (f"asyncio{os.sep}events.py", f"asyncio{os.sep}runners.py")
_MAX_TASKS = 16
_MAX_FUTURES_BETWEEN_TASKS = 4
_MAX_CALLBACKS = 4


def callers(frame: FrameType | None, found: Sized) -> Iterator[FrameType]:
    """From `frame` outwards. Whatever started the event loop is left out once the caller has `found` something."""
    task = _current_task()
    while frame and not (task and frame.f_code.co_filename.endswith(_EVENT_LOOP)):
        yield frame
        frame = frame.f_back
    if not task:
        return

    for _ in range(_MAX_TASKS):
        waiter = _waiter_of(task)
        if waiter is None:
            break
        task = waiter
        yield from reversed(_suspended_frames(task.get_coro()))

    # `run_until_complete` waits for one task, as in an agent's `run_sync`. It isn't the caller of the others.
    if not found and any(getattr(each, "__name__", "") == "_run_until_complete_cb" for each in _callbacks(task)):
        while frame and (frame := frame.f_back):
            yield frame


def _current_task() -> Any:
    """Without importing asyncio, which is slow. Another thread may be half-way through importing it."""
    asyncio = sys.modules.get("asyncio")
    current_task = getattr(asyncio, "current_task", None)
    return current_task() if asyncio and current_task and asyncio._get_running_loop() else None


def _waiter_of(future: Any, passed: tuple[object, ...] = ()) -> Any:
    """The task that waits for a future, directly or through `gather`, `wait`, `shield` or a task group."""
    asyncio = sys.modules["asyncio"]
    passed = (*passed, future)
    if len(passed) > _MAX_FUTURES_BETWEEN_TASKS:
        return None
    for callback in _callbacks(future):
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


def _callbacks(future: Any) -> list[object]:
    return [callback for callback, _ in (getattr(future, "_callbacks", None) or ())[:_MAX_CALLBACKS]]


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
