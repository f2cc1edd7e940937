"""Times, as captures write them."""

from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from prefixwatch.errors import CaptureError

_LATEST = 4e9
# Seconds, milliseconds, microseconds and nanoseconds: only one of them gives a year from 1973 to 2096.
_UNITS_FROM = ((1e17, 1e9), (1e14, 1e6), (1e11, 1e3), (0, 1))


def unix_time(value: Any) -> float:
    """0 for no time. One without a zone is in UTC."""
    if not value:
        return 0.0
    seconds = _seconds(value)
    if not 0 <= seconds < _LATEST:
        raise CaptureError(f"the time {str(value)[:40]!r} is neither ISO 8601 nor Unix time")
    return seconds


def _seconds(value: Any) -> float:
    with suppress(ValueError, TypeError, OverflowError):
        number = float(value)
        return next((number / unit for least, unit in _UNITS_FROM if number >= least), -1)
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, TypeError, OverflowError, AttributeError):
            moment = parse(value)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return -1
