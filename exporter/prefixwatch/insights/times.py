"""Times as people type them in options and URLs."""

import re
import time
from datetime import UTC, datetime

from prefixwatch.errors import SettingsError

_AGO = re.compile(r"(\d{1,5})\s*([mhdw])")
_UNIT_SECONDS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def parse_time(text: str) -> float:
    """`24h` ago, an ISO 8601 time (UTC unless it says otherwise), or Unix time in milliseconds as Grafana gives it."""
    text = text.strip()
    if match := _AGO.fullmatch(text.lower()):
        return time.time() - int(match[1]) * _UNIT_SECONDS[match[2]]
    if re.fullmatch(r"[0-9]{10}|[0-9]{13}", text):
        return int(text[:10])
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise SettingsError(
            f"{text!r} isn't a time. Give one such as 24h, 7d, 2027-01-31 or 2027-01-31T09:00Z."
        ) from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
