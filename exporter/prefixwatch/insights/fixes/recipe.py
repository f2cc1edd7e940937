"""How one framework's fixes are written down."""

from typing import NamedTuple

from prefixwatch.model.causes import CAUSES_BY_KIND, Cause

SHORTENING: tuple[Cause, ...] = ("rolling_truncation", "tail_kept", "compaction_summary")
STRIPPING: tuple[Cause, ...] = CAUSES_BY_KIND["stripped"]


class Recipe(NamedTuple):
    words: str = ""
    """Empty where the cause's own words fit."""
    code: str = ""
    needs_recent_model: bool = False
    """It uses compaction or mid-conversation system messages, which older models reject."""


class Recipes(NamedTuple):
    by_cause: dict[Cause, Recipe]
    tested_with: str = ""
    """The oldest version of the framework that the code is run on."""
    language: str = "python"
