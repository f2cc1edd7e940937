"""The latest history of each live conversation, so that its next request chains only the messages that it adds."""

from collections import OrderedDict
from collections.abc import Hashable

from prefixwatch.prefix.history import EMPTY, History, Step

# A shorter history is chained faster than it is looked up.
_MIN_MESSAGES = 8
# How many messages a request usually adds: a reply and a user turn, perhaps a system message too, or none on a retry.
_USUAL_GROWTH = (2, 3, 0, 1, 4)
# About 7 MB, if the cache of messages no longer shares any of them.
_MAX_BLOCKS = 30_000


class RecentHistories:
    def __init__(self) -> None:
        self._histories: OrderedDict[Hashable, History] = OrderedDict()
        self._blocks = 0

    def chained(self, steps: tuple[Step, ...]) -> History:
        if len(steps) < _MIN_MESSAGES:
            return EMPTY.extended(steps)
        history = EMPTY
        for growth in _USUAL_GROWTH:
            length = len(steps) - growth
            if (earlier := self.take(_likely_key(steps, length))) and earlier.steps == steps[:length]:
                history = earlier
                break
        history = history.extended(steps[len(history.steps) :])
        self.put(_likely_key(steps, len(steps)), history)
        return history

    def put(self, key: Hashable, history: History) -> None:
        self.take(key)
        self._histories[key] = history
        self._blocks += history.blocks

    def take(self, key: Hashable) -> History | None:
        history = self._histories.pop(key, None)
        self._blocks -= history.blocks if history else 0
        return history

    def trim(self) -> None:
        while self._blocks > _MAX_BLOCKS:
            self.take(next(iter(self._histories)))


def _likely_key(steps: tuple[Step, ...], length: int) -> Hashable:
    return length, steps[length - 1].layout, steps[length - 2].layout
