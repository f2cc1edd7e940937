"""Times and filters as people type them in options and URLs."""

import re
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from prefixwatch.errors import SettingsError
from prefixwatch.model.dimensions import DIMENSIONS
from prefixwatch.store.filters import Filter

_DURATION = re.compile(r"([0-9]{1,5})\s*([mhdwHDW])")
_UNIT_SECONDS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_LATEST = datetime(2200, 1, 1, tzinfo=UTC).timestamp()


def parse_time(text: str, *, ahead: bool = False) -> float:
    """`24h` ago (or `ahead`), ISO 8601 (UTC unless it says otherwise), or Unix time in seconds or milliseconds."""
    text = text.strip()
    if re.fullmatch(r"[0-9]+\s*M", text):
        raise SettingsError(
            f"{text!r} could be minutes or months. Give minutes as 6m, and longer times as 180d or 26w."
        )
    if match := _DURATION.fullmatch(text):
        seconds = time.time() + int(match[1]) * _UNIT_SECONDS[match[2].lower()] * (1 if ahead else -1)
    elif re.fullmatch(r"[0-9]{10}|[0-9]{13}", text):
        seconds = int(text[:10])
    else:
        try:
            moment = datetime.fromisoformat(text.upper().removesuffix("UTC").rstrip())
        except ValueError:
            raise SettingsError(
                f"{text!r} isn't a time. Give one such as 10m, 24h, 7d, 2027-01-31 or 2027-01-31T09:00Z."
            ) from None
        seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if not 0 <= seconds < _LATEST:
        raise SettingsError(f"{text!r} is out of range. Give a time from 1970 to 2199.")
    return seconds


def filter_of(since: str | None, until: str | None, labels: Mapping[str, str | Iterable[str] | None]) -> Filter:
    """`labels` gives one value or several for any dimension."""
    if unknown := sorted(labels.keys() - DIMENSIONS):
        raise SettingsError(f"{unknown[0]!r} isn't a filter. Use since, until, {', '.join(DIMENSIONS)}.")
    start, end = (parse_time(text) if text else None for text in (since, until))
    if start is not None and end is not None and start >= end:
        raise SettingsError(f"The range is empty: its start, {since}, isn't before its end, {until}.")
    only = {name: (value,) if isinstance(value, str) else tuple(value or ()) for name, value in labels.items()}
    return Filter(since=start, until=end, **only)
