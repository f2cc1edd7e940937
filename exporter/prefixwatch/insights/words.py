"""Wording that the CLI and the app share."""

from datetime import UTC, datetime

from prefixwatch.model.observation import LOSING, Break, Caller
from prefixwatch.text import count_of

OUTCOMES = {
    "rejected": "the API rejected the request with a 400",
    "dropped": "the API dropped the stale thinking",
    "allowed": "the API let it through; an enforcing model or account will reject it",
    "predicted": "the API gave no verdict; a model that enforces the check will reject it",
}
RECOVERIES = {"drop_block": "retried with drop_block", "stripped": "retried with the thinking stripped"}
_TRIGGERS = {"release": "a deploy", "process": "a resume elsewhere", "model": "a model switch or fallback"}


def percent(share: float | None) -> str:
    if share is None:
        return "–"  # noqa: RUF001
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def moment(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M UTC")


def ago(time: float) -> str:
    seconds = datetime.now(UTC).timestamp() - time
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{count_of(int(seconds // length), unit)} ago"
    return "just now"


def result(found: Break) -> str:
    words = OUTCOMES.get(found.outcome or "", "the API noticed nothing") + (
        " from count_tokens" if found.operation == "count_tokens" else ""
    )
    return f"{words}; {RECOVERIES[found.recovery]}" if found.recovery in RECOVERIES else words


def cost(found: Break) -> str:
    words = f"{count_of(found.blocks, 'thinking block')} {'lost' if found.outcome in LOSING else 'at risk'}"
    if found.thinking_tokens:
        words += f", an estimated {found.thinking_tokens:,} tokens"
    if found.cache_write_tokens:
        words += f"; {found.cache_write_tokens:,} cache tokens written on this request"
    return words


def caller(who: Caller | None) -> str:
    """Empty when nothing is known but the model."""
    if who is None or not (who.call_site or who.release):
        return ""
    return ", ".join(filter(None, (who.call_site, who.release and f"release {who.release}")))


def trigger(found: Break) -> str:
    return "; ".join(
        f"the {name} changed from {getattr(found.produced_by, name) or 'none'} to "
        f"{getattr(found.broken_by, name) or 'none'} ({_TRIGGERS[name]})"
        for name in found.callers_differ_in
    )
