"""Pieces of PromQL."""

from mixin.config import ABSENT_FOR


def select(metric: str, *matchers: str) -> str:
    return f"{metric}{{{', '.join(matchers)}}}" if matchers else metric


def counted(series: str, window: str) -> str:
    """The events in a window. `increase()` misses those before a series' first scrape, so a new series counts whole."""
    born = f"max_over_time({series}[{window}]) unless last_over_time({series}[{ABSENT_FOR}] offset {window})"
    return f"({born}) or increase({series}[{window}])"


def total(expression: str, by: str = "") -> str:
    return f"sum by ({by}) ({expression})" if by else f"sum({expression})"


def share(part: str, whole: str) -> str:
    """With no traffic there is no point, so a chart shows a gap and never a zero."""
    return f"{part} / ({whole} > 0)"
