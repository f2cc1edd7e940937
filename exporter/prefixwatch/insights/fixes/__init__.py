"""The fix for a finding, in the terms of the framework that made the call."""

from typing import NamedTuple

from prefixwatch.model.causes import Cause, describe
from prefixwatch.wire.frameworks import parse_framework


class Fix(NamedTuple):
    words: str
    code: str = ""
    """Empty where there is nothing to paste."""
    language: str = ""
    """Of the code: `python` or `typescript`."""
    made_by: str = ""
    """The framework or product that made the call, with its version. Empty for a plain SDK."""
    is_product: bool = False
    """Only the makers of `made_by` can apply the fix, and `words` says so."""


def fix_for(cause: Cause, framework: str = "") -> Fix:
    """`framework` is `name/version`, as in `Caller.framework`."""
    known, version = parse_framework(framework)
    made_by = f"{known.title} {version}".strip() if known else ""
    advice = describe(cause)
    if known and known.is_product:
        return Fix(f"This is the behaviour of {made_by}, which only its makers can change.", "", "", made_by, True)
    return Fix(advice.fix, advice.code, "python", made_by)
