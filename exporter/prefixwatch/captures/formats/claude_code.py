"""The folder that Claude Code writes with `OTEL_LOG_RAW_API_BODIES=file:DIR`: an index, and a file for each body."""

import re
from typing import Any, ClassVar

from msgspec import field

from prefixwatch.captures.saved import MESSAGES_URL, BodyFiles, Format, Item, Saved, Unusable
from prefixwatch.captures.times import unix_time
from prefixwatch.model.exchange import Exchange

_CLIENT = "claude-cli"
_VERSION = re.compile(rb"cc_version=(\d+\.\d+\.\d+)")
_TYPE, _DATA = rb'"type"\s*:\s*"redacted_thinking"', rb'"data"\s*:\s*"<REDACTED>"'
_ERASED_BLOCK = re.compile(rb"%s\s*,\s*%s|%s\s*,\s*%s" % (_TYPE, _DATA, _DATA, _TYPE))

RAW_BODIES_ADVICE = "Set OTEL_LOG_RAW_API_BODIES=file:DIR, and check that folder"


class IndexLine(Format):
    keys: ClassVar = {"request_file", "response_file"}

    request_file: str | None
    response_file: str | None
    timestamp: Any = None
    session_id: str | None = None
    request_id: str | None = None

    def read(self, data: bytes, body_files: BodyFiles) -> list[Item]:
        request, response = body_files(self.request_file or ""), body_files(self.response_file or "")
        if not request:
            return [Unusable("the request's file, which the index names, is missing or empty")]
        version = _VERSION.match(request, max(0, request.rfind(b"cc_version=")))
        exchange = Exchange(
            url=MESSAGES_URL,
            request=without_erased_blocks(request),
            status=200,
            response_headers=[(b"request-id", (self.request_id or "").encode())],
            response=without_erased_blocks(response or b""),
            started=unix_time(self.timestamp),
            client=_CLIENT,
            user_agent=f"{_CLIENT}/{version[1].decode()}" if version else _CLIENT,
            session=self.session_id or "",
        )
        return [Saved(exchange)]


class TranscriptLine(Format):
    keys: ClassVar = {"sessionId", "type"}

    session: str = field(name="sessionId")

    def read(self, data: bytes, body_files: BodyFiles) -> list[Item]:
        return [Unusable(f"a Claude Code transcript doesn't hold the requests as they were sent. {RAW_BODIES_ADVICE}")]


def without_erased_blocks(body: bytes) -> bytes:
    """Blocks whose data was erased would all look like one block. A blank text block holds each one's place."""
    return _ERASED_BLOCK.sub(b'"type":"text","text":""', body) if b'"redacted_thinking"' in body else body
