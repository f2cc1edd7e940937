"""CloudWatch Logs events, each of which holds a record of another format as its message."""

from collections.abc import Iterator
from typing import ClassVar

from msgspec import Struct, field

from prefixwatch.captures.saved import BodyFiles, Format, Item


class _Event(Struct, gc=False):
    message: str


class Page(Format):
    """As `aws logs filter-log-events` and `get-log-events` print it."""

    keys: ClassVar = {"events"}

    events: list[_Event]

    def read(self, data: bytes, body_files: BodyFiles) -> Iterator[Item]:
        # AWS writes plain sentences too, to test that it may write.
        return (event.message.encode() for event in self.events if event.message.startswith("{"))


class Delivery(Page):
    """As a subscription delivers it."""

    keys: ClassVar = {"logEvents"}

    events: list[_Event] = field(name="logEvents")
