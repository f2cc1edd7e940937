"""What a format's reader is given, and what it yields."""

from collections.abc import Callable, Iterable
from typing import ClassVar, Literal

from msgspec import Raw, Struct

from prefixwatch.errors import CaptureError
from prefixwatch.model.exchange import Exchange

MESSAGES_URL = "/v1/messages"
ABSENT = Raw()

Part = Literal["exchange", "request", "response"]
BodyFiles = Callable[[str], bytes | None]
"""Gives the content of the file with this name, for a log that keeps bodies in files of their own."""


class NotACaptureError(CaptureError):
    """Sound JSON, about something else."""

    def __init__(self) -> None:
        super().__init__("this isn't a capture: it holds no request, response, log record or cassette that we know")


class Saved(Struct, gc=False):
    exchange: Exchange
    part: Part = "exchange"
    """A `request` is a bare body: its response was saved elsewhere, or not at all."""
    custom_id: str = ""
    """Joins a batch's request to its result."""
    is_nested: bool = False
    """One of many in its document, so the document's line number says nothing about it."""


class Unusable(Struct, frozen=True, gc=False):
    """A request to Claude that can't be judged, or a part of one that can't be read."""

    cause: str
    is_note: bool = False
    """No error if the file has requests to judge: only a part is lost, or another span holds the request in full."""


class Foreign(Struct, frozen=True, gc=False):
    """A request to another URL or another provider's model."""

    target: str
    is_numbered: bool = False
    """It has a line of its own, and so takes a number among the file's requests."""


class Wrapped(Struct, frozen=True, gc=False):
    """A further document, found inside this one."""

    data: bytes
    time: float | str


Item = Saved | Unusable | Foreign | Wrapped


class Format(Struct, gc=False):
    """One JSON document of a format. Fields without defaults keep other formats from decoding as this one."""

    keys: ClassVar[set[str]]
    """A document is in this format if it has all of these at its top level."""

    def read(self, data: bytes, body_files: BodyFiles) -> Iterable[Item]:
        """`data` is the document that this was decoded from."""
        raise NotImplementedError


def may_be_a_record(event: bytes) -> bool:
    """A log's other events are sentences, such as those that AWS writes to test that it may write."""
    return event.startswith(b"{") or b'"messages"' in event or b'"content"' in event


def first_byte(value: bytes | Raw) -> bytes:
    """Tells a JSON value's type without decoding it."""
    return bytes(memoryview(value)[:1])


def reply_body(content: bytes, is_converse: bool) -> bytes:
    """A response made from a message's content, as JSON. An empty array stands for a reply that isn't known."""
    if first_byte(content) == b'"':
        content = b'[{"type": "text", "text": %s}]' % content
    message = b'{"role": "assistant", "content": %s}' % content
    return b'{"output": {"message": %s}}' % message if is_converse else message
