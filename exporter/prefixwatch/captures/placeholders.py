"""Some recorders replace each signature with a numbered placeholder, and count from 1 in every cassette."""

import re

from xxhash import xxh3_64_hexdigest

from prefixwatch.captures.screening import REDACTION, TAIL_BYTES
from prefixwatch.model.exchange import Exchange

_PLACEHOLDER = re.compile(rb'"signature"\s*:\s*"[^"\d]{0,20}%s[^"\d]{0,20}\d' % REDACTION)


class Placeholders:
    """Makes those of one cassette unlike those of any other."""

    def __init__(self) -> None:
        self._mark = b""

    def mark(self, exchange: Exchange) -> None:
        if not self._mark:
            tail = memoryview(exchange.request)[-TAIL_BYTES:]
            if not (_PLACEHOLDER.search(exchange.response) or _PLACEHOLDER.search(tail)):
                return
            # Made from the content, so that `import` knows the same cassette under another name.
            self._mark = xxh3_64_hexdigest(bytes(exchange.request) + bytes(exchange.response)).encode()
        exchange.request, exchange.response = (
            _PLACEHOLDER.sub(lambda match: match[0] + self._mark, bytes(body))
            for body in (exchange.request, exchange.response)
        )
