"""JSON decoding as traffic needs it."""

import re
from typing import Any, TypeVar

import msgspec
from msgspec.json import Decoder

T = TypeVar("T")
Json = dict[str, Any]

# What hostile or damaged JSON raises.
UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)

_ESCAPE = re.compile(rb"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(\\u[dD][89a-fA-F]\w\w)")


def whole_number(text: str) -> int | float:
    """A float hook that reads `1.0` as `1`, as the API does."""
    number = float(text)
    return int(number) if number.is_integer() else number


ANY: Decoder[Any] = Decoder(float_hook=whole_number)


def decode(decoder: "Decoder[T]", data: bytes | msgspec.Raw) -> T:
    """Decode, reading a lone surrogate as U+FFFD: JavaScript writes one whenever it cuts a string inside an emoji."""
    try:
        return decoder.decode(data)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        return decoder.decode(_ESCAPE.sub(lambda match: rb"\ufffd" if match[1] else match[0], bytes(data)))


def value_at(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if type(value) is dict else None
    return value
