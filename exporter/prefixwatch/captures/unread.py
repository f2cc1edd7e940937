"""Notices a response or a time that a document holds under a key that its format doesn't read."""

import re
from contextlib import suppress

from msgspec import Raw
from msgspec.json import Decoder

from prefixwatch.captures.saved import Unusable, first_byte
from prefixwatch.text import label
from prefixwatch.wire.jsonio import UNREADABLE, decode

_FIELDS = Decoder(dict[str, Raw])
_RESPONSE_WORDS = re.compile(
    rb"stop_?[rR]eason|output_?[tT]okens|message_start|input_transformations|invalid_request_error"
)
_TIME_KEY = re.compile(r"(?i:time|date|^ts$|^created$|^start(?:ed)?$|_at$)|[a-z]At$")
# A date, a time of day or Unix time. A duration is none of them.
_TIME_VALUE = re.compile(rb'".*\d[-/:.]\d\d?[-/:.]\d|"?\d{10}')
_LONGEST_TIME = 64

UNREAD_RESPONSE = Unusable(
    'the response is somewhere that isn\'t read. Save each exchange as {"request": BODY, "response": BODY}'
)


def holds_a_response(data: bytes, request: bytes | Raw) -> bool:
    """Whether the document has more of a response's words than its request's body has."""
    if len(request) >= len(data):
        return False
    return len(_RESPONSE_WORDS.findall(data)) > len(_RESPONSE_WORDS.findall(request))


def unread_time(data: bytes) -> list[Unusable]:
    """For a document whose request has no time. It looks at the top level, and in the objects there."""
    with suppress(*UNREADABLE):
        fields = list(decode(_FIELDS, data).items())
        fields += [each for _, value in fields if first_byte(value) == b"{" for each in decode(_FIELDS, value).items()]
        for key, value in fields:
            if _TIME_KEY.search(key) and len(value) <= _LONGEST_TIME and _TIME_VALUE.match(value):
                return [Unusable(f'the time under "{label(key)}" isn\'t read. Save it as "time"', is_note=True)]
    return []
