"""When an integration's releases were deployed and rolled back, for the markers on charts."""

from collections.abc import Iterator
from typing import Literal

from prefixwatch.insights.releases import Release
from prefixwatch.model.tally import Tally
from prefixwatch.store.queries import Period

Marker = tuple[float, str, Literal["deploy", "rollback"]]
"""Its time, the release that ran from then on, and its kind."""

# A release was withdrawn if, at its share of the traffic, it would have begun this many conversations.
_MISSED_CONVERSATIONS = 10


def markers(known: list[Release], periods: list[Period[Tally]]) -> Iterator[Marker]:
    """`known` are in order. Each period has a release as its last label. The first release gets no marker."""
    for number, release in enumerate(known):
        older, newer = [each for each in known[:number] if each.name], known[number + 1 :]
        if number and release.name:
            yield release.first_seen, release.name, "deploy"
            yield from _around_pauses(release, {each.name for each in older}, periods)
        # It was rolled back if an older release went on without it, and no newer one took over.
        end = release.last_seen + release.longest_silence
        survivors = [each for each in older if each.last_seen > end]
        if survivors and not any(each.first_seen < end and each.last_seen > release.last_seen for each in newer):
            yield release.last_seen, survivors[-1].name, "rollback"


def _around_pauses(release: Release, older: set[str], periods: list[Period[Tally]]) -> Iterator[Marker]:
    """A release that was rolled back, and then deployed again."""
    since = [each for each in periods if each.end > release.first_seen and each.start <= release.last_seen]
    own = [each for each in since if each.labels[-1] == release.name]
    share = _conversations(own) / max(_conversations(since), 1)
    for before, after in zip([None, *own], own, strict=False):
        start = before.end if before else release.first_seen
        pause = [each for each in since if start <= each.start < after.start] if start < after.start else []
        if share * _conversations([each for each in pause if each.labels[-1] in older]) >= _MISSED_CONVERSATIONS:
            if before and pause[0].labels[-1] in older:
                yield start, pause[0].labels[-1], "rollback"
            yield after.start, release.name, "deploy"


def _conversations(periods: list[Period[Tally]]) -> int:
    return sum([each.tally.conversations for each in periods])
