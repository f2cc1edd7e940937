"""Recordings from Rust's httpmock, one exchange to a YAML document."""

from collections.abc import Iterator
from typing import ClassVar

import msgspec
from msgspec import Raw, Struct

from prefixwatch.captures.http import Side, read_entries
from prefixwatch.captures.saved import ABSENT, BodyFiles, Format, Item
from prefixwatch.wire.jsonio import Json


class _Half(Struct, gc=False):
    path: str = ""
    method: str = ""
    status: int | None = None
    header: list[Json] | None = None
    body: Raw = ABSENT
    body_base64: str | None = None

    def side(self) -> Side:
        binary = self.body_base64 and msgspec.json.encode({"base64_string": self.body_base64})
        body = Raw(binary) if binary else self.body
        return Side(url=self.path, method=self.method, status=self.status, headers=self.header, body=body)


class Mock(Format):
    keys: ClassVar = {"when", "then"}

    when: _Half
    then: _Half

    def read(self, data: bytes, body_files: BodyFiles) -> Iterator[Item]:
        return read_entries([self], lambda mock: (mock.when.side(), mock.then.side(), 0.0))
