"""Labels for the requests made inside `prefixwatch.context()`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from prefixwatch.model.exchange import Labels

current: ContextVar[Labels | None] = ContextVar("prefixwatch_labels", default=None)


@contextmanager
def labelled(*values: object) -> Iterator[None]:
    labels = Labels(*["" if value is None else str(value) for value in values])
    token = current.set(labels.over(current.get() or labels))
    try:
        yield
    finally:
        with suppress(ValueError):  # A generator that is closed from another task ends in another context.
            current.reset(token)
