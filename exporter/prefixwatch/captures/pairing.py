"""Joins requests to responses that were saved apart from them. Each function returns responses by request."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import pairwise
from pathlib import PurePath

from prefixwatch.captures.outlines import Replay
from prefixwatch.captures.spool import Entry

Pairs = dict[Entry, Entry]

_HALF_NAMES = re.compile(r"requests?|results?|responses?|inputs?|outputs?|\.\w+", re.IGNORECASE)
# Batches reuse custom ids. So look in the file of the matching name, then in the same folder, and then anywhere.
_SCOPES: tuple[Callable[[str], Hashable], ...] = (
    lambda file: _HALF_NAMES.sub("", file),
    lambda file: PurePath(file).parent,
    lambda file: None,
)


def by_custom_id(entries: list[Entry]) -> Pairs:
    pairs: Pairs = {}
    left = [entry for entry in entries if entry.custom_id]
    for scope_of in _SCOPES:
        scopes = {file: scope_of(file) for file in {entry.position.file for entry in left}}
        for halves in _grouped(left, lambda entry: (scopes[entry.position.file], entry.custom_id)):  # noqa: B023
            if len(halves) == 2 and halves[0].part != halves[1].part:
                request, response = halves if halves[0].part == "request" else halves[::-1]
                pairs[request] = response
        left = unpaired(left, pairs)
    return pairs


def by_alternation(entries: list[Entry]) -> Pairs:
    """For as long as each request is followed by one response. Two responses together mean that calls overlapped."""
    pairs = {}
    for halves in _halves_by_group(entries):
        if not any(one.part == other.part == "response" for one, other in pairwise(halves)):
            for request, response in zip(halves[::2], halves[1::2], strict=False):
                if (request.part, response.part) != ("request", "response"):
                    break
                pairs[request] = response
    return pairs


def by_replay(responses: list[Entry], answers: Mapping[Entry, Replay]) -> Pairs:
    """A response belongs to the request whose answer, as a later request replays it, has the same ids."""
    by_id = {response.produces[0]: response for response in responses if response.produces}
    return {
        request: by_id.pop(key)
        for request, reply in answers.items()
        if (key := next((key for key in reply.ids if key in by_id), None))
    }


def by_elimination(entries: list[Entry], pairs: Pairs, answers: Mapping[Entry, Replay]) -> Pairs:
    """For a conversation's last response, which nothing replays."""
    found: Pairs = {}
    taken = set(pairs.values())
    for halves in _halves_by_group(entries):
        requests = [each for each in halves if each.part == "request" and each not in pairs]
        responses = {each for each in halves if each.part == "response" and each not in taken}
        following = dict(pairwise(halves))
        paired = [each for each in halves if each in pairs]
        if paired and all(following.get(each) is pairs[each] for each in paired):
            found |= {each: following[each] for each in requests if following.get(each) in responses}
        elif len(requests) == len(responses) == 1 and requests[0] not in answers:
            found[requests[0]] = responses.pop()
    return found


def unpaired(entries: Iterable[Entry], pairs: Pairs) -> list[Entry]:
    taken = set(pairs.values())
    return [entry for entry in entries if entry not in pairs and entry not in taken]


def _halves_by_group(entries: list[Entry]) -> Iterable[list[Entry]]:
    return _grouped([each for each in entries if each.part != "exchange" and not each.custom_id], lambda e: e.group)


def _grouped(entries: list[Entry], key: Callable[[Entry], Hashable]) -> Iterable[list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return groups.values()
