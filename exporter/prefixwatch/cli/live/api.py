"""The user's own key and route, as the environment gives them. No address ever comes from anywhere else."""

import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import httpx2
import msgspec
import typer

from prefixwatch.cli.console import complain
from prefixwatch.errors import PrefixwatchError, SettingsError
from prefixwatch.text import label
from prefixwatch.wire.hosts import CLAUDE_API
from prefixwatch.wire.jsonio import UNREADABLE, Json
from prefixwatch.wire.response import ParsedResponse, parse_response
from prefixwatch.wire.routes import route_of

_BUSY = (429, 503, 529)
_PAUSES = (2, 4, 8, 16, 32)
_LONGEST_PAUSE = 120


class ApiError(PrefixwatchError):
    """No further request would fare better."""


class Answer(NamedTuple):
    response: ParsedResponse
    body: Json
    """Empty if it is no JSON object."""
    error: str
    """The status and the message, which may quote the request."""


class Api:
    def __init__(self) -> None:
        key, token = (os.environ.get(f"ANTHROPIC_{name}", "").strip() for name in ("API_KEY", "AUTH_TOKEN"))
        if not (key or token):
            raise SettingsError("Set ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN, and for a gateway ANTHROPIC_BASE_URL.")
        if not ((key + token).isascii() and (key + token).isprintable()):
            raise SettingsError("ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN holds a character that no key has.")
        self._secrets = list(filter(None, (key, token)))
        headers = {"x-api-key": key, "authorization": token and f"Bearer {token}", "anthropic-version": "2023-06-01"}
        self._headers = {name: value for name, value in headers.items() if value}
        self._url = _base_url()
        self.address = str(self._url.copy_with(userinfo=b"")).rstrip("/")
        self.sent = 0

    def post(self, path: str, body: Json, betas: Iterable[str]) -> Answer:
        """Waits out rate limits. It follows no redirect, which would take the key and the text elsewhere."""
        headers = self._headers | {"content-type": "application/json"}
        if listed := ",".join(betas):
            headers["anthropic-beta"] = listed
        content = msgspec.json.encode(body)
        for pause in (*_PAUSES, None):
            sent = self._send(path, headers, content)
            if sent.status_code not in _BUSY or pause is None:
                break
            asked = sent.headers.get("retry-after", "")
            seconds = int(asked) if asked.isdecimal() else pause
            if seconds > _LONGEST_PAUSE:
                break
            complain(f"{self.address} answered {sent.status_code}. Trying again in {seconds} s.")
            time.sleep(seconds)
        self.sent += 1
        answer = self._read(sent)
        if sent.status_code in (401, *_BUSY) or 300 <= sent.status_code < 400:
            raise ApiError(f"{self.address} answered {answer.error}")
        return answer

    def _send(self, path: str, headers: dict[str, str], content: bytes) -> httpx2.Response:
        try:
            return httpx2.post(str(self._url).rstrip("/") + path, headers=headers, content=content, timeout=120)
        except httpx2.HTTPError as error:
            raise ApiError(f"{self.address} didn't answer: {self._shown(f'{type(error).__name__}: {error}')}") from None
        except (OSError, ImportError, ValueError) as error:  # From making the client.
            raise ApiError(f"SSL_CERT_FILE or a proxy variable can't be used: {self._shown(str(error))}") from None

    def _read(self, sent: httpx2.Response) -> Answer:
        body: Json = {}
        with suppress(*UNREADABLE):
            body = msgspec.json.decode(sent.content, type=Json)
        message = error.get("message") if type(error := body.get("error")) is dict else None
        route = route_of("/v1/messages")
        assert route
        response = parse_response(route, sent.status_code, sent.headers.raw, sent.content)
        return Answer(response, body, f"{sent.status_code}: {self._shown(str(message or sent.text or 'no message'))}")

    def _shown(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return label(text)


def ask_first(plan: str, *, yes: bool) -> None:
    """On stderr, so that the question is seen when the result goes to a file."""
    sys.stdout.flush()
    print(plan, file=sys.stderr, flush=True)
    if not yes and sys.stdin and not sys.stdin.closed:  # `check -` has read and closed it.
        with suppress(typer.Abort):  # The input ended, or the user pressed Ctrl-C.
            yes = typer.confirm("Send them?", err=True)
    print(file=sys.stderr, flush=True)
    if not yes:
        raise PrefixwatchError("Nothing was sent. Answer yes, or give --yes.")


def _base_url() -> httpx2.URL:
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(os.environ.get("ANTHROPIC_BASE_URL", "").strip() or CLAUDE_API)
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16 and not (url.query or url.fragment):
            return url
    raise SettingsError(f"ANTHROPIC_BASE_URL takes a URL such as {CLAUDE_API}, with no query.")
