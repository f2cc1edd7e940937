"""CloudWatch Logs events, each of which holds a record of another format as its message."""

from collections.abc import Iterator
from typing import ClassVar

from msgspec import Struct, field

from prefixwatch.captures.saved import BodyFiles, Format, Item, Wrapped, may_be_a_record


class _Event(Struct, gc=False):
    message: str
    timestamp: float | str = 0


class Page(Format):
    """As `aws logs filter-log-events` and `get-log-events` print it."""

    keys: ClassVar = {"events"}

    events: list[_Event]

    def read(self, data: bytes, body_files: BodyFiles) -> Iterator[Item]:
        events = (Wrapped(event.message.encode(), event.timestamp) for event in self.events)
        return (event for event in events if may_be_a_record(event.data))


class Delivery(Page):
    """As a subscription delivers it."""

    keys: ClassVar = {"logEvents"}

    events: list[_Event] = field(name="logEvents")
