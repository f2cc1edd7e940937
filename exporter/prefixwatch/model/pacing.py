"""How a long loop in the background lets the application's threads in between its steps."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

T = TypeVar("T")


class Pace(Protocol):
    def __call__(self, items: Iterable[T], /) -> Iterable[T]:
        """The same items. Taking the next may give up the GIL."""


def unpaced(items: Iterable[T]) -> Iterable[T]:
    return items
