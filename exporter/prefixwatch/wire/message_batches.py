"""Splits Message Batches into their requests and results."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Raw, Struct
from msgspec.json import Decoder

from prefixwatch.model.exchange import Exchange
from prefixwatch.wire.compression import decompressed
from prefixwatch.wire.jsonio import UNREADABLE, decode

_MAX_RESULTS_BYTES = 2**30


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


def submitted(exchange: Exchange) -> tuple[str, list[Item]]:
    """The batch's id and its requests."""
    return decode(_RECEIPT, decompressed(exchange.response, exchange.content_encoding)).id, decode(
        _SUBMISSION, decompressed(exchange.request, exchange.request_encoding)
    ).requests


def results(exchange: Exchange) -> Iterator[tuple[str, int, Raw]]:
    """The `custom_id`, status and body of each request that ran. A line that was cut short is skipped."""
    for text in decompressed(exchange.response, exchange.content_encoding, _MAX_RESULTS_BYTES).splitlines():
        with suppress(*UNREADABLE):
            line = decode(_LINE, text)
            if line.result.type == "succeeded":
                yield line.custom_id, 200, line.result.message
            elif line.result.type == "errored":
                yield line.custom_id, 400, line.result.error
