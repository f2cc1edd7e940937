"""`prefixwatch mock`: the guard as a server, with two endpoints of its own for tests in other languages."""

from collections.abc import Mapping
from urllib.parse import urlsplit

import msgspec

from prefixwatch.errors import SettingsError
from prefixwatch.testing.guard import PrefixGuard
from prefixwatch.testing.script import read_script
from prefixwatch.testing.standin import Response

_JSON = {"content-type": "application/json"}


class Mock(PrefixGuard):
    def add_script(self, data: bytes, name: str) -> None:
        try:
            self.script(*read_script(data))
        except (msgspec.DecodeError, UnicodeError) as error:
            raise SettingsError(f"{name} isn't a JSON array of replies: {error}.") from None

    def handle(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        match method, urlsplit(url).path:
            case "GET", "/mock/report":
                return Response(200, _JSON, [self.report().as_json()])
            case "POST", "/mock/script":
                try:
                    self.add_script(body, "The body")
                except SettingsError as error:
                    return Response(400, _JSON, [msgspec.json.encode({"error": str(error)})])
                return Response(200, _JSON, [b"{}"])
        with self._lock:
            known = len(self.breaks)
            response = super().handle(method, url, headers, body)
            if new := self.breaks[known:]:
                print(self.diagnosis(new), flush=True)
        return response
