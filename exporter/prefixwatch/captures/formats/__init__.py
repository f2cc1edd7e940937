"""One reader for each format. To add one, write a module with a `Format` in it, and give it a line in `_FORMATS`."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pkgutil import resolve_name

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from prefixwatch.captures.formats.lines import Line
from prefixwatch.captures.saved import BodyFiles, Foreign, Format, NotACaptureError, Saved, Unusable, Wrapped
from prefixwatch.captures.screening import screened
from prefixwatch.captures.times import unix_time
from prefixwatch.captures.unread import unread_time
from prefixwatch.errors import CaptureError
from prefixwatch.wire.jsonio import decode

# A document goes to the first whose keys it has, or else is read as a `Line`.
_FORMATS: list[type[Format]] = [
    resolve_name(f"{__name__}.{name}")
    for name in (
        "litellm:Payload",
        "bedrock:Invocation",
        "otlp:Traces",
        "otlp:Logs",
        "claude_code:IndexLine",
        "claude_code:TranscriptLine",
        "batch:Submitted",
        "batch:Result",
        "lines:Line",
        "har:Archive",
        "vcr:Cassette",
        "vcr:RubyCassette",
        "langchain:Cassette",
        "httpmock:Mock",
        "batch:Submission",
        "cloudwatch:Delivery",
        "cloudwatch:Page",
    )
]
_FIELDS = Decoder(dict[str, Raw])


class DocumentReader:
    """Reads the documents of one file."""

    def __init__(self, body_files: BodyFiles) -> None:
        self._body_files = body_files
        self._by_first_key: dict[bytes, type[Format]] = {}
        self._has_sought_time = False  # Once is enough, since one program writes a file.

    def read(self, data: bytes, time: float | str = 0) -> Iterator[Saved | Unusable | Foreign]:
        """`time` is when a log received the document. It stands in for a time of the request's own."""
        for item in self._decoded(data).read(data, self._body_files):
            if isinstance(item, Wrapped):
                yield from self._read_wrapped(item)
            elif isinstance(item, Saved):
                item.exchange.started = item.exchange.started or unix_time(time)
                yield from screened(item)
                if not (item.exchange.started or item.is_nested or self._has_sought_time):
                    self._has_sought_time = True
                    yield from unread_time(data)
            else:
                yield item

    def _read_wrapped(self, wrapped: Wrapped) -> Iterator[Saved | Unusable | Foreign]:
        try:
            yield from self.read(wrapped.data, wrapped.time)
        except (CaptureError, msgspec.DecodeError) as error:
            yield Unusable(f"an entry can't be read: {error}")

    def _decoded(self, data: bytes) -> Format:
        # Listing a document's keys is one more pass over it, so try the format of the last that began the same way.
        first_key = data[:64].partition(b":")[0]
        if known := self._by_first_key.get(first_key):
            with suppress(msgspec.ValidationError):
                return decode(_decoder(known), data)
        try:
            keys = decode(_FIELDS, data).keys()
            found = next((each for each in _FORMATS if each.keys <= keys), Line if "messages" in keys else None)
            if found is None:
                return decode(_decoder(Line), data)  # It may be a response on its own.
        except msgspec.ValidationError:
            raise NotACaptureError from None
        self._by_first_key[first_key] = found
        return decode(_decoder(found), data)


@cache
def _decoder(format: type[Format]) -> Decoder[Format]:
    return Decoder(format)
