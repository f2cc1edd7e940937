"""Reads the setting `model_aliases`, such as `smart=claude-opus-5-5, fast=claude-haiku-5-5@0.2/1`."""

import re
from typing import NamedTuple

from prefixwatch.errors import SettingsError

_DOLLARS = r"\s*\$?(\d{1,6}(?:\.\d+)?)\s*"
_ALIAS = re.compile(rf"([^=]+)=([^=@]+)(?:@{_DOLLARS}/{_DOLLARS})?")


class Alias(NamedTuple):
    name: str
    model: str
    price: tuple[float, float] | None
    """US dollars for a million input tokens, and for a million output tokens. None stands for the model's."""


def parse_aliases(setting: str) -> list[Alias]:
    aliases = []
    for item in filter(None, map(str.strip, re.split(r"[,\n]", setting))):
        if not (match := _ALIAS.fullmatch(item)):
            raise SettingsError(
                f"model_aliases can't hold {item!r}. Write NAME=MODEL, or NAME=MODEL@INPUT/OUTPUT with the dollars "
                "for a million tokens, and put commas between them."
            )
        price = (float(match[3]), float(match[4])) if match[3] else None
        aliases.append(Alias(match[1].strip(), match[2].strip(), price))
    return aliases
