"""A Message Batch: its requests, as lines or as the body that submitted them, and its results."""

from typing import ClassVar

from msgspec import Raw, Struct

from prefixwatch.captures.saved import ABSENT, MESSAGES_URL, BodyFiles, Format, Item, Saved
from prefixwatch.model.exchange import Exchange


class Submitted(Format):
    keys: ClassVar = {"custom_id", "params"}

    custom_id: str
    params: Raw

    def read(self, data: bytes, body_files: BodyFiles) -> list[Item]:
        return [Saved(Exchange(url=MESSAGES_URL, request=self.params), "request", self.custom_id)]


class Submission(Format):
    keys: ClassVar = {"requests"}

    requests: list[Submitted]

    def read(self, data: bytes, body_files: BodyFiles) -> list[Item]:
        return [item for request in self.requests for item in request.read(data, body_files)]


class _Outcome(Struct, gc=False):
    type: str
    message: Raw = ABSENT
    error: Raw = ABSENT


class Result(Format):
    keys: ClassVar = {"custom_id", "result"}

    custom_id: str
    result: _Outcome

    def read(self, data: bytes, body_files: BodyFiles) -> list[Item]:
        exchange = Exchange(url=MESSAGES_URL)  # One that was canceled or expired got no response.
        if self.result.type == "succeeded":
            exchange.status, exchange.response = 200, self.result.message
        elif self.result.type == "errored":
            exchange.response = self.result.error
            exchange.status = 400 if b"invalid_request_error" in bytes(self.result.error) else 500
        return [Saved(exchange, "response", self.custom_id)]
