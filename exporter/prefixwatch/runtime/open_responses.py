"""The responses that are still arriving: the memory that they take, and their hand-over at exit."""

import os
from typing import Protocol
from weakref import WeakValueDictionary

MAX_BYTES = 16 * 2**20


class OpenResponse(Protocol):
    def finish(self) -> None:
        """Submit what has arrived."""

    def discard(self) -> None:
        """Submit nothing, now or later."""


class OpenResponses:
    def __init__(self) -> None:
        self._responses: WeakValueDictionary[int, OpenResponse] = WeakValueDictionary()
        self.bytes = 0

    def add(self, response: OpenResponse) -> None:
        self._responses[id(response)] = response

    def remove(self, response: OpenResponse) -> None:
        self._responses.pop(id(response), None)

    def count(self, added_bytes: int) -> None:
        self.bytes += added_bytes

    def finish_all(self) -> None:
        for response in self._all():
            response.finish()

    def discard_after_fork(self) -> None:
        """A response that was open at a fork is the parent's to report."""
        for response in self._all():
            response.discard()

    def _all(self) -> list[OpenResponse]:
        """`valuerefs` copies in one step, where iterating would race with other threads."""
        return [response for reference in self._responses.valuerefs() if (response := reference())]


open_responses = OpenResponses()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=open_responses.discard_after_fork)
