"""The clouds' own dialects, in front of the stand-in. Bedrock's checks the SigV4 signature."""

import base64
import json
import re
import struct
import zlib
from urllib.parse import unquote

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from prefixwatch.testing.standin import Response

ACCESS_KEY, SECRET_KEY, REGION = "AKIADUMMY", "dummy", "us-east-1"
JSON, EVENTS = {"content-type": "application/json"}, {"content-type": "application/vnd.amazon.eventstream"}


def frame(kind, payload):
    message_type = "exception" if kind.endswith("Exception") else "event"
    fields = {f":{message_type}-type": kind, ":content-type": "application/json", ":message-type": message_type}
    headers = b"".join(
        bytes([len(k)]) + k.encode() + b"\x07" + struct.pack(">H", len(v)) + v.encode() for k, v in fields.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def signature_holds(method, url, headers, body):
    service, signed, signature = re.search(
        r"/([\w-]+)/aws4_request, SignedHeaders=(.*), Signature=(\w+)", headers["authorization"]
    ).groups()
    request = AWSRequest(method, url, {name: headers[name] for name in signed.split(";")}, body)
    request.context["timestamp"] = headers["x-amz-date"]
    auth = SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), service, REGION)
    return auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request) == signature


def to_converse(block):
    match block["type"]:
        case "thinking":
            return {"reasoningContent": {"reasoningText": {"text": block["thinking"], "signature": block["signature"]}}}
        case "tool_use":
            return {"toolUse": {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}}
    return {"text": block["text"]}


def from_converse(block):
    if reasoning := block.get("reasoningContent"):
        return {"type": "thinking", "thinking": "", "signature": reasoning["reasoningText"]["signature"]}
    return {"type": "text", "text": block.get("text", "")}


def converse_frames(content, extra):
    yield frame("messageStart", {"role": "assistant"})
    for index, block in enumerate(content):
        deltas = [block]
        if reasoning := block.get("reasoningContent"):
            deltas = [{"reasoningContent": {name: value}} for name, value in reasoning["reasoningText"].items()]
        for delta in deltas:
            yield frame("contentBlockDelta", {"contentBlockIndex": index, "delta": delta})
        yield frame("contentBlockStop", {"contentBlockIndex": index})
    yield frame("messageStop", {"stopReason": "end_turn", "additionalModelResponseFields": extra})
    yield frame(
        "metadata", {"usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2}, "metrics": {"latencyMs": 1}}
    )


class Cloud:
    def __init__(self, api):
        self.api, self.signed, self.requests = api, 0, 0
        self.errors_in_stream = False
        """Whether a stream's 400 comes as an event in a 200."""

    def handle(self, method, url, headers, body):
        self.requests += 1
        url = url[url.rfind("http://") :]  # aiobotocore's httpx backend sends the whole URL as the path.
        if headers.get("authorization", "").startswith("AWS4-"):
            if not signature_holds(method, url, headers, body):
                return Response(403, JSON, [b'{"message": "The signature does not match."}'])
            self.signed += 1
        if match := re.search(r"/model/(.+)/([\w-]+)$", url):
            return self._bedrock(unquote(match[1]), match[2], json.loads(body))
        if match := re.search(r"/models/([^/]+):\w+Predict$", url):
            url, body = "/v1/messages", json.dumps(json.loads(body) | {"model": unquote(match[1])}).encode()
        response = self.api.handle(method, url, headers, body)
        del response.headers["anthropic-organization-id"]
        return response

    def _bedrock(self, model, operation, body):
        path, paths = "/v1/messages", body.get("additionalModelResponseFieldPaths", [])
        if operation == "count-tokens":
            path, body = f"{path}/count_tokens", json.loads(base64.b64decode(body["input"]["invokeModel"]["body"]))
        elif operation.startswith("converse"):
            messages = [m | {"content": list(map(from_converse, m["content"]))} for m in body["messages"]]
            system = list(map(from_converse, body.get("system", [])))
            body = body.get("additionalModelRequestFields", {}) | {"messages": messages, "system": system}
        betas = {"anthropic-beta": ",".join(body.pop("anthropic_beta", []))}
        body |= {"model": model, "stream": operation == "invoke-with-response-stream"}
        response = self.api.handle("POST", path, betas, json.dumps(body).encode())
        if response.status != 200:
            message = json.loads(response.chunks[0])["error"]["message"]
            error = {"message": "invalid beta flag" if "Unexpected value" in message else message}
            if self.errors_in_stream and operation.endswith("stream") and response.status == 400:
                return Response(200, EVENTS, [frame("validationException", error)])
            return Response(
                response.status, JSON | {"x-amzn-errortype": "ValidationException"}, [json.dumps(error).encode()]
            )
        if body["stream"]:
            events = [base64.b64encode(chunk.partition(b"data: ")[2].strip()).decode() for chunk in response.chunks]
            return Response(200, EVENTS, [frame("chunk", {"bytes": event}) for event in events])
        if not operation.startswith("converse"):
            return Response(200, JSON, response.chunks)
        message = json.loads(response.chunks[0])
        content = list(map(to_converse, message["content"]))
        extra = {name: value for name, value in message.items() if f"/{name}" in paths}
        if operation == "converse-stream":
            return Response(200, EVENTS, list(converse_frames(content, extra)))
        output = {
            "output": {"message": {"role": "assistant", "content": content}},
            "additionalModelResponseFields": extra,
        }
        return Response(200, JSON, [json.dumps(output).encode()])
