"""Cassettes from vcrpy, cassetter, go-vcr, Ruby's VCR and Betamax."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

from msgspec import Raw, Struct
from msgspec.json import Decoder

from prefixwatch.captures.http import Side, header_values, read_entries
from prefixwatch.captures.saved import BodyFiles, Format, Item
from prefixwatch.captures.times import unix_time
from prefixwatch.errors import CaptureError
from prefixwatch.wire.jsonio import decode


class _Interaction(Struct, gc=False):
    request: Side
    response: Side | None = None
    recorded_at: Any = None


_INTERACTION = Decoder(_Interaction)


class Cassette(Format):
    keys: ClassVar = {"interactions"}

    interactions: list[Raw] | None

    def read(self, data: bytes, body_files: BodyFiles) -> Iterator[Item]:
        return read_entries(self.interactions or (), _sides)


class RubyCassette(Format):
    keys: ClassVar = {"http_interactions"}

    http_interactions: list[Raw]

    def read(self, data: bytes, body_files: BodyFiles) -> Iterator[Item]:
        return read_entries(self.http_interactions, _sides)


def _sides(data: Raw) -> tuple[Side, Side | None, float]:
    interaction = decode(_INTERACTION, data)
    response, started = interaction.response, unix_time(interaction.recorded_at)
    # Only go-vcr writes `code`. vcrpy's are left undated: a time is part of the key by which `import` knows a repeat.
    if not started and response and response.code:
        started = date_of(response)
    return interaction.request, response, started


def date_of(response: Side) -> float:
    """0 if the `Date` header is missing or was overwritten."""
    with suppress(CaptureError):
        return unix_time(header_values(response.headers).get("date"))
    return 0.0
