"""Cassettes from langchain-tests, which keep the requests and the responses in two lists."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import ClassVar

from prefixwatch.captures.formats.vcr import date_of
from prefixwatch.captures.http import Side, read_entries
from prefixwatch.captures.saved import BodyFiles, Format, Item, Unusable


class Cassette(Format):
    keys: ClassVar = {"requests", "responses"}

    requests: list[Side]
    responses: list[Side]

    def read(self, data: bytes, body_files: BodyFiles) -> Iterator[Item]:
        pairs = zip_longest(self.requests, self.responses[: len(self.requests)])
        if len(self.responses) > len(self.requests):
            yield Unusable("the cassette has more responses than requests")
        yield from read_entries(pairs, lambda pair: (pair[0], pair[1], date_of(pair[1]) if pair[1] else 0.0))
