"""The dimensions that traffic is counted by."""

from typing import NamedTuple

from msgspec import Struct


class Series(NamedTuple):
    model: str
    account: str
    integration: str
    release: str


DIMENSIONS = Series._fields
# Every deploy brings a new release, so it would make metric series grow without end.
METRIC_DIMENSIONS = tuple(name for name in DIMENSIONS if name != "release")


class Origin(Struct, frozen=True, gc=False):
    """When and where a conversation began, which is where it is counted."""

    started: int
    series: Series
