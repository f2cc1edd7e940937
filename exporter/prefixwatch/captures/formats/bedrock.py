"""Amazon Bedrock's model invocation logs."""

import re
from typing import ClassVar
from urllib.parse import quote

import msgspec
from msgspec import Raw, Struct, field

from prefixwatch.captures.http import json_body
from prefixwatch.captures.saved import ABSENT, BodyFiles, Foreign, Format, Item, Saved, Unusable, reply_body
from prefixwatch.captures.screening import is_other_vendors
from prefixwatch.captures.times import unix_time
from prefixwatch.model.exchange import Exchange, Labels
from prefixwatch.wire.headers import labels_from_headers

_PATHS = {
    "InvokeModel": "invoke",
    "InvokeModelWithResponseStream": "invoke",
    "Converse": "converse",
    "ConverseStream": "converse",
}
_STATUSES = {"ValidationException": 400, "AccessDeniedException": 403, "ThrottlingException": 429}
# Converse's images and documents are logged as a path that differs with each request, though the bytes don't.
_LOGGED_MEDIA = re.compile(rb'"s3://[^"]*/BedrockModelInvocationLogs/[^"]*"')
_ROLE = re.compile(r":(?:assumed-role|user)/([^/]+)")

_IN_S3 = (
    "Bedrock moved a body of over 100 KB to S3, and it isn't among these files. "
    "Download the log's data/ folders, and give them with it"
)
_NO_BODY = "the record has no request body. Turn on text delivery in Bedrock's invocation logging"


class _Input(Struct, gc=False):
    body: Raw = field(default=ABSENT, name="inputBodyJson")
    path: str | None = field(default=None, name="inputBodyS3Path")


class _Output(Struct, gc=False):
    body: Raw = field(default=ABSENT, name="outputBodyJson")
    path: str | None = field(default=None, name="outputBodyS3Path")


class _Identity(Struct, gc=False):
    arn: str = ""


class Invocation(Format, rename="camel"):
    keys: ClassVar = {"schemaType", "modelId"}

    schema_type: str
    model_id: str
    operation: str = "InvokeModel"
    timestamp: str | float = ""
    account_id: str = ""
    region: str = ""
    request_id: str = ""
    error_code: str | None = None
    identity: _Identity | None = None
    request_metadata: dict[str, str] | None = None
    input: _Input | None = None
    output: _Output | None = None

    def read(self, data: bytes, body_files: BodyFiles) -> list[Item]:
        request, response = _body(self.input, body_files), _body(self.output, body_files)
        if is_other_vendors(self.model_id) or self.operation not in _PATHS:
            return [Foreign(self.model_id)]
        if request is None or response is None:
            return [Unusable(_IN_S3)]
        if not (request or self.error_code):
            return [Unusable(_NO_BODY)]
        path = _PATHS[self.operation]
        if path == "converse":
            request = Raw(_LOGGED_MEDIA.sub(b'"s3://"', request))
        status = _STATUSES.get(self.error_code, 500) if self.error_code else 200
        if status == 400 and request and not response:
            # The log doesn't say why it was refused, and an unexplained error isn't judged. So have it predicted.
            status, response = 200, reply_body(b"[]", is_converse=path == "converse")
        role = self.identity and _ROLE.search(self.identity.arn)
        exchange = Exchange(
            url=f"https://bedrock-runtime.{self.region}.amazonaws.com/model/{quote(self.model_id, safe='')}/{path}",
            request=request,
            status=status,
            response_headers=[(b"x-amzn-requestid", self.request_id.encode())],
            response=response,
            started=unix_time(self.timestamp),
            labels=self._labels(),
            client=role[1] if role else "",
            cloud_account=self.account_id,
        )
        return [Saved(exchange)]

    def _labels(self) -> Labels:
        """From `requestMetadata`, where a label has its header's name or its own."""
        metadata = self.request_metadata
        return labels_from_headers(metadata).over(msgspec.convert(metadata, Labels)) if metadata else Labels()


def _body(side: _Input | _Output | None, body_files: BodyFiles) -> bytes | Raw | None:
    """None if it is in a file that isn't here."""
    if side is None:
        return b""
    if (body := json_body(side.body)) or not side.path:
        return body
    stored = body_files(side.path)
    return stored and json_body(stored.lstrip())
