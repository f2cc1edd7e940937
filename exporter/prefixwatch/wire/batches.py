"""Splits Message Batches into their requests and results."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Raw, Struct
from msgspec.json import Decoder

from prefixwatch.wire.compression import decompressed
from prefixwatch.wire.exchange import Exchange
from prefixwatch.wire.jsonio import UNREADABLE, decode


class Item(Struct, gc=False):
    custom_id: str
    params: Raw


class _Submission(Struct, gc=False):
    requests: list[Item]


class _Receipt(Struct, gc=False):
    id: str


class _Outcome(Struct, gc=False):
    type: str
    message: Raw = Raw()
    error: Raw = Raw()


class _Line(Struct, gc=False):
    custom_id: str
    result: _Outcome


_SUBMISSION, _RECEIPT, _LINE = Decoder(_Submission), Decoder(_Receipt), Decoder(_Line)


def _content(exchange: Exchange) -> bytes:
    encoding = next((value for name, value in exchange.response_headers if name.lower() == b"content-encoding"), None)
    return decompressed(bytes(exchange.response), encoding)


def submitted(exchange: Exchange) -> tuple[str, list[Item]]:
    """The batch's id and its requests."""
    return decode(_RECEIPT, _content(exchange)).id, decode(_SUBMISSION, exchange.request).requests


def results(exchange: Exchange) -> Iterator[tuple[str, int, Raw]]:
    """The `custom_id`, status and body of each request that ran. A line that was cut short is skipped."""
    for text in _content(exchange).splitlines():
        with suppress(*UNREADABLE):
            line = decode(_LINE, text)
            if line.result.type == "succeeded":
                yield line.custom_id, 200, line.result.message
            elif line.result.type == "errored":
                yield line.custom_id, 400, line.result.error
