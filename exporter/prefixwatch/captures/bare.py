"""Finds the response to each bare request body: it is a reply that a later request replays.

The evidence is tried from the strongest to the weakest, and a request takes one reply at most. A reply that could
belong to several different requests goes to none.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterator
from typing import NamedTuple

from prefixwatch.captures.direction import Directions
from prefixwatch.captures.outlines import Prefix, Reply, Request
from prefixwatch.captures.spool import Entry

# How many unanswered requests on each side of a reply are weighed, so that time stays linear.
_NEARBY = 32


class _Evidence(NamedTuple):
    key: Callable[[Prefix, int], Hashable]
    """Of a prefix and its group. A request and a reply with the same key may belong together. 0 matches nothing."""
    is_conclusive: bool = False
    """It holds even if the file puts the request after the reply."""
    needs_newest: bool = False
    """It is too weak for a reply whose next request is missing from the log."""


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
    answers: dict[Entry, Reply]
    ambiguous: list[Reply]
    """Replies that more than one request could have produced."""
    by_position: list[Reply]
    """Replies that nothing but their place in the file ties to their request."""


def link(requests: list[Request], replies: list[Reply], answered: Container[Entry], produced: Container[int]) -> Links:
    """`answered` are the requests whose response was saved, and `produced` has the ids in those responses."""
    linker = _Linker(requests, answered, Directions(_certain_links(requests, replies)))
    left = [reply for reply in replies if not (reply.ids and reply.ids[0] in produced)]
    left.sort(key=lambda reply: (not reply.signature, linker.directions.place(reply.holder), reply.index))
    linker.link_summaries([reply for reply in left if reply.is_summary])
    left = [reply for reply in left if not reply.is_summary]

    left = linker.link(left, _SAME_PREFIX)
    # An unsigned reply whose request has its answer is that answer again, with its thinking stripped.
    seen = {(each.prefix.setup, each.prefix.messages) for each in requests if not linker.is_waiting(each)}
    left = [reply for reply in left if reply.signature or (reply.prefix.setup, reply.prefix.messages) not in seen]
    for evidence in _EVIDENCE[1:]:
        left = linker.link(left, evidence)
    linker.link_by_position(left)
    return Links(linker.answers, linker.ambiguous, linker.by_position)


def _certain_links(requests: list[Request], replies: list[Reply]) -> Iterator[tuple[Entry, Entry]]:
    for evidence in (_SAME_PREFIX, _SAME_SIGNATURE):
        candidates = _by_key(requests, evidence)
        for reply in replies:
            found = candidates.get(_key(evidence, reply.prefix, reply.holder), ())
            if len(found) == 1 and found[0].entry is not reply.holder:
                yield found[0].entry, reply.holder


class _Linker:
    def __init__(self, requests: list[Request], answered: Container[Entry], directions: Directions) -> None:
        self.directions = directions
        self.answers: dict[Entry, Reply] = {}
        self.ambiguous: list[Reply] = []
        self.by_position: list[Reply] = []
        self._requests = sorted(requests, key=lambda request: directions.place(request.entry))
        self._answered = answered
        self._given: set[tuple[int, int]] = set()

    def is_waiting(self, request: Request) -> bool:
        return request.entry not in self._answered and request.entry not in self.answers

    def link(self, replies: list[Reply], evidence: _Evidence) -> list[Reply]:
        """Returns the replies that this evidence says nothing about."""
        if not replies:
            return []
        waiting, left = self._waiting(evidence), []
        for reply in replies:
            is_repeat = not reply.signature and (reply.prefix.last_message, reply.content) in self._given
            if is_repeat and not evidence.is_conclusive:
                continue
            pool = waiting.get(_key(evidence, reply.prefix, reply.holder), [])
            if candidates := self._candidates(reply, pool, evidence):
                self._choose(reply, candidates, pool)
            else:
                left.append(reply)
        return left

    def link_summaries(self, summaries: list[Reply]) -> None:
        """A summary replaces the messages that would identify its request."""
        waiting = self._waiting(_SAME_GROUP, for_summary=True)
        for reply in summaries:
            pool = waiting.get(_key(_SAME_GROUP, reply.prefix, reply.holder), [])
            if candidates := self._candidates(reply, pool, _SAME_GROUP):
                self._choose(reply, candidates, pool)

    def link_by_position(self, replies: list[Reply]) -> None:
        """For an edit to the very message that was answered, with no signature before it to follow."""
        waiting = self._waiting(_SAME_GROUP)
        replies = [reply for reply in replies if not reply.replies_after]
        starts = Counter((reply.holder.group, reply.prefix.setup) for reply in replies)
        starts.update((each.entry.group, each.prefix.setup) for each in self._requests if not each.prefix.replies)
        for reply in replies:
            prefix, place = reply.prefix, self.directions.place(reply.holder)
            pool = waiting.get(_key(_SAME_GROUP, prefix, reply.holder), [])
            earlier = [
                each for each in self._candidates(reply, pool, _SAME_GROUP) if self.directions.place(each.entry) < place
            ]
            alike = [each for each in earlier if each.prefix.setup == prefix.setup and not each.prefix.replies]
            if earlier and (prefix.signatures or prefix.conversation):
                self._choose(reply, earlier, pool)
            elif alike and starts[reply.holder.group, prefix.setup] == 2:
                # The file holds one opening request, and one request that continues something.
                self._choose(reply, alike, pool)
                self.by_position.append(reply)
            elif alike:
                self.ambiguous.append(reply)

    def _waiting(self, evidence: _Evidence, for_summary: bool = False) -> dict[Hashable, list[Request]]:
        requests = [each for each in self._requests if self.is_waiting(each) and each.asks_for_summary == for_summary]
        return _by_key(requests, evidence)

    def _candidates(self, reply: Reply, pool: list[Request], evidence: _Evidence) -> list[Request]:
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

    def _choose(self, reply: Reply, candidates: list[Request], pool: list[Request]) -> None:
        """A side call has a prompt of its own. A retry is the same request again, and the last attempt is answered."""
        candidates = [each for each in candidates if each.prefix.setup == reply.prefix.setup] or candidates
        # After a 400, a client may send the same messages again without their thinking.
        signed = [each for each in candidates if each.prefix.last_signature == reply.prefix.last_signature]
        candidates = signed or candidates
        if len({(each.prefix.setup, each.prefix.messages, each.prefix.last_signature) for each in candidates}) > 1:
            self.ambiguous.append(reply)
            return
        chosen = candidates[-1].entry
        del pool[self._index(pool, chosen)]
        self.answers[chosen] = reply
        self._given.add((reply.prefix.last_message, reply.content))

    def _index(self, pool: list[Request], entry: Entry) -> int:
        place = self.directions.place
        return bisect_left(pool, place(entry), key=lambda request: place(request.entry))


def _could_produce(request: Request, reply: Reply) -> bool:
    """Not if it replays that reply itself, or if their earlier thinking is that of two conversations."""
    signatures = request.prefix.signatures
    if request.entry is reply.holder or reply.signature in signatures:
        return False
    return not reply.prefix.signatures or not set(signatures).isdisjoint(reply.prefix.signatures)


def _by_key(requests: list[Request], evidence: _Evidence) -> dict[Hashable, list[Request]]:
    groups = defaultdict(list)
    for request in requests:
        if key := _key(evidence, request.prefix, request.entry):
            groups[key].append(request)
    return groups


def _key(evidence: _Evidence, prefix: Prefix, entry: Entry) -> Hashable:
    key = evidence.key(prefix, entry.group)
    return key and (prefix.conversation, key)
