"""Connects to PostgreSQL, with a time-out on the client's side.

The server's own time-outs don't help when it is the server, or a pooler in front of it, that has stopped answering.
"""

import time
from collections.abc import Callable, Generator
from typing import Any, TypeVar

import psycopg
from sqlalchemy import Engine, NullPool, create_engine, event, make_url

T = TypeVar("T")

_OPTIONS = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "application_name": "prefixwatch"}


class _Connection(psycopg.Connection[Any]):
    reply_seconds: Callable[[], float] | None = None

    def wait(self, gen: Generator[Any, Any, T], *arguments: Any, **options: Any) -> T:
        """psycopg sends every statement through this, and resumes `gen` every tenth of a second while it waits."""
        limited = self._within(gen, self.reply_seconds()) if self.reply_seconds else gen
        return super().wait(limited, *arguments, **options)

    def _within(self, steps: Generator[Any, Any, T], seconds: float) -> Generator[Any, Any, T]:
        deadline = time.monotonic() + seconds
        try:
            awaited = next(steps)
            while (ready := (yield awaited)) or time.monotonic() < deadline:
                awaited = steps.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result
        self.pgconn.finish()  # A rollback or a cancellation would wait too.
        raise psycopg.OperationalError(f"no answer in {seconds:g} seconds")


def engine_for(url: str, *, read_only: bool, reply_seconds: Callable[[], float] | None) -> Engine:
    parsed = make_url(url)
    options = {name: value for name, value in _OPTIONS.items() if name not in parsed.query}
    engine = create_engine(
        parsed,
        poolclass=NullPool,
        paramstyle="format",
        # Prepared statements don't survive PgBouncer's transaction pooling.
        connect_args=options | {"prepare_threshold": None},
        execution_options={"postgresql_readonly": read_only},
    )

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, arguments: list[Any], parameters: dict[str, Any]) -> _Connection:
        connection = _Connection.connect(*arguments, **parameters)
        connection.reply_seconds = reply_seconds
        return connection

    return engine
