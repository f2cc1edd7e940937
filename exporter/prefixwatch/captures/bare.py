"""Finds the response to each bare request body: it is a reply that a later request replays.

The evidence is tried from the strongest to the weakest, and a request takes one reply at most. A reply that could
belong to several different requests goes to none.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterator
from typing import NamedTuple

from prefixwatch.captures.direction import Directions
from prefixwatch.captures.outlines import Body, Outline, Replay
from prefixwatch.captures.spool import Entry

# How many unanswered requests on each side of a reply are weighed, so that time stays linear.
_NEARBY = 32


class _Evidence(NamedTuple):
    key: Callable[[Outline, int], Hashable]
    """From an outline and its group. A request and a reply with one key may belong together. 0 matches nothing."""
    is_conclusive: bool = False
    """It holds even if the file puts the request after the reply."""
    needs_newest: bool = False
    """It holds only for the newest reply in a request."""


_SAME_PREFIX = _Evidence(lambda p, _: (p.setup, p.messages, p.last_signature), is_conclusive=True)
_SAME_SIGNATURE = _Evidence(lambda p, _: p.last_signature)
_EVIDENCE = (
    _SAME_PREFIX,
    _Evidence(lambda p, _: p.last_signature and (p.last_signature, p.last_message), is_conclusive=True),
    _SAME_SIGNATURE,
    _Evidence(lambda p, _: (p.setup, p.messages)),
    _Evidence(lambda p, group: (group, p.messages)),
    _Evidence(lambda p, group: p.replies and (group, p.replies), needs_newest=True),
    _Evidence(lambda p, group: (group, p.last_message), needs_newest=True),
)
_SAME_GROUP = _Evidence(lambda p, group: (group,), needs_newest=True)


class Links(NamedTuple):
    answers: dict[Entry, Replay]
    ambiguous: list[Replay]
    """Replies that more than one request could have produced."""
    by_position: list[Replay]
    """Replies that nothing but their place in the file ties to their request."""


def link(requests: list[Body], replies: list[Replay], answered: Container[Entry], produced: Container[int]) -> Links:
    """`answered` are the requests whose response was saved, and `produced` has the ids in those responses."""
    linker = _Linker(requests, answered, Directions(_certain_links(requests, replies)))
    left = [reply for reply in replies if not (reply.ids and reply.ids[0] in produced)]
    left.sort(key=lambda reply: (not reply.signature, linker.directions.place(reply.holder), reply.index))
    # A summary replaces the messages that would identify its request.
    linker.link([reply for reply in left if reply.is_summary], _SAME_GROUP, for_summary=True)
    left = [reply for reply in left if not reply.is_summary]

    left = linker.link(left, _SAME_PREFIX)
    # An unsigned reply whose request has its answer is that answer again, with its thinking stripped.
    seen = {(each.outline.setup, each.outline.messages) for each in requests if not linker.is_waiting(each)}
    left = [reply for reply in left if reply.signature or (reply.outline.setup, reply.outline.messages) not in seen]
    for evidence in _EVIDENCE[1:]:
        left = linker.link(left, evidence)
    linker.link_by_position(left)
    return Links(linker.answers, linker.ambiguous, linker.by_position)


def _certain_links(requests: list[Body], replies: list[Replay]) -> Iterator[tuple[Entry, Entry]]:
    for evidence in (_SAME_PREFIX, _SAME_SIGNATURE):
        candidates = _by_key(requests, evidence)
        for reply in replies:
            found = candidates.get(_key(evidence, reply.outline, reply.holder), ())
            if len(found) == 1 and found[0].entry is not reply.holder:
                yield found[0].entry, reply.holder


class _Linker:
    def __init__(self, requests: list[Body], answered: Container[Entry], directions: Directions) -> None:
        self.directions = directions
        self.answers: dict[Entry, Replay] = {}
        self.ambiguous: list[Replay] = []
        self.by_position: list[Replay] = []
        self._requests = sorted(requests, key=lambda request: directions.place(request.entry))
        self._answered = answered
        self._given: set[tuple[int, int]] = set()

    def is_waiting(self, request: Body) -> bool:
        return request.entry not in self._answered and request.entry not in self.answers

    def link(self, replies: list[Replay], evidence: _Evidence, for_summary: bool = False) -> list[Replay]:
        """Returns the replies that this evidence says nothing about."""
        waiting, left = self._waiting(evidence, for_summary), []
        for reply in replies:
            is_repeat = not reply.signature and (reply.outline.last_message, reply.content) in self._given
            if is_repeat and not evidence.is_conclusive:
                continue
            pool = waiting.get(_key(evidence, reply.outline, reply.holder), [])
            if candidates := self._candidates(reply, pool, evidence):
                self._choose(reply, candidates, pool)
            else:
                left.append(reply)
        return left

    def link_by_position(self, replies: list[Replay]) -> None:
        """For an edit to the very message that was answered, with no signature before it to follow."""
        waiting = self._waiting(_SAME_GROUP)
        replies = [reply for reply in replies if not reply.replies_after]
        starts = Counter((reply.holder.group, reply.outline.setup) for reply in replies)
        starts.update((each.entry.group, each.outline.setup) for each in self._requests if not each.outline.replies)
        for reply in replies:
            outline, place = reply.outline, self.directions.place(reply.holder)
            pool = waiting.get(_key(_SAME_GROUP, outline, reply.holder), [])
            earlier = [
                each for each in self._candidates(reply, pool, _SAME_GROUP) if self.directions.place(each.entry) < place
            ]
            alike = [each for each in earlier if each.outline.setup == outline.setup and not each.outline.replies]
            if earlier and (outline.signatures or outline.conversation):
                self._choose(reply, earlier, pool)
            elif alike and starts[reply.holder.group, outline.setup] == 2:
                # The file holds one opening request, and one request that continues something.
                self._choose(reply, alike, pool)
                self.by_position.append(reply)
            elif alike:
                self.ambiguous.append(reply)

    def _waiting(self, evidence: _Evidence, for_summary: bool = False) -> dict[Hashable, list[Body]]:
        requests = [each for each in self._requests if self.is_waiting(each) and each.asks_for_summary == for_summary]
        return _by_key(requests, evidence)

    def _candidates(self, reply: Replay, pool: list[Body], evidence: _Evidence) -> list[Body]:
        """Those of the pool that could have produced the reply, oldest first."""
        if evidence.needs_newest and reply.replies_after:
            return []
        middle = self._index(pool, reply.holder)
        earlier, later = (
            [each for each in nearby if _could_produce(each, reply)]
            for nearby in (pool[max(0, middle - _NEARBY) : middle], pool[middle : middle + _NEARBY])
        )
        if not self.directions.is_known(reply.holder):
            return later + earlier
        return earlier or (later[::-1] if evidence.is_conclusive else [])

    def _choose(self, reply: Replay, candidates: list[Body], pool: list[Body]) -> None:
        """Give the reply to the last candidate if all are attempts at one request. Otherwise it is ambiguous."""
        # A side call on the same messages has a prompt of its own.
        candidates = [each for each in candidates if each.outline.setup == reply.outline.setup] or candidates
        # After a 400, a client may send the same messages again without their thinking.
        signed = [each for each in candidates if each.outline.last_signature == reply.outline.last_signature]
        candidates = signed or candidates
        if len({(each.outline.setup, each.outline.messages, each.outline.last_signature) for each in candidates}) > 1:
            self.ambiguous.append(reply)
            return
        chosen = candidates[-1].entry
        del pool[self._index(pool, chosen)]
        self.answers[chosen] = reply
        self._given.add((reply.outline.last_message, reply.content))

    def _index(self, pool: list[Body], entry: Entry) -> int:
        place = self.directions.place
        return bisect_left(pool, place(entry), key=lambda request: place(request.entry))


def _could_produce(request: Body, reply: Replay) -> bool:
    """False if the request replays the reply, or shares none of the thinking that stands before the reply."""
    signatures = request.outline.signatures
    if request.entry is reply.holder or reply.signature in signatures:
        return False
    return not reply.outline.signatures or not set(signatures).isdisjoint(reply.outline.signatures)


def _by_key(requests: list[Body], evidence: _Evidence) -> dict[Hashable, list[Body]]:
    groups = defaultdict(list)
    for request in requests:
        if key := _key(evidence, request.outline, request.entry):
            groups[key].append(request)
    return groups


def _key(evidence: _Evidence, outline: Outline, entry: Entry) -> Hashable:
    key = evidence.key(outline, entry.group)
    return key and (outline.conversation, key)
