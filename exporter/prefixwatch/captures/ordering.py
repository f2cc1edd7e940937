"""Puts exchanges in the order that they happened, each with its response.

Times come first. Where they are missing or tie, a request follows the one whose thinking or tool call it replays.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec import Raw, Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from prefixwatch.captures import bare, pairing
from prefixwatch.captures.direction import Directions
from prefixwatch.captures.outlines import Replay, outlined
from prefixwatch.captures.problems import Problems
from prefixwatch.captures.saved import Saved, reply_body
from prefixwatch.captures.signatures import ids_in, newest_ids, signatures_in
from prefixwatch.captures.spool import Entry, Spool
from prefixwatch.model.exchange import Exchange, Position
from prefixwatch.model.transformations import PREFIX_MISMATCH
from prefixwatch.wire.jsonio import decode
from prefixwatch.wire.rejections import prefix_rejection
from prefixwatch.wire.routes import route_of

OnProgress = Callable[[int, int], None]
"""Told how many of the exchanges that were held back have been passed on, and how many there are."""

MEMORY_BYTES = 32 * 2**20

_AMBIGUOUS = (
    "this request replays a reply that more than one request could have produced, so an edit just before it may be "
    'missed. Give each body a "conversation_id", or save the responses'
)
_BY_POSITION = "only its place in the file ties this request to the one before it, which may be another conversation's"
_ALONE = "this response has no request with it, so it counts towards the rates but no edit can be named"
_UNMATCHED = "no request could be matched to this response, so it was left out"
_UNMATCHED_FAILURE = "this response reports a break, but no request could be matched to it"


class _Message(Struct, gc=False):
    content: Raw = Raw(b"[]")


class _Messages(Struct, gc=False):
    messages: list[_Message]


_MESSAGES = Decoder(_Messages)


def in_order(records: Iterable[tuple[int, Saved]], problems: Problems, on_progress: OnProgress) -> Iterator[Exchange]:
    """Each record comes with the number of its group: its file, or its folder if the files there hold one each."""
    passed: set[int] = set()
    entries: list[Entry] = []
    with Spool(MEMORY_BYTES) as spool:
        for group, saved in records:
            exchange = saved.exchange
            replays, produces = newest_ids(bytes(exchange.request)), ids_in(exchange.response)
            # Nothing is held back while each exchange is whole, has no time, and replays only what has been seen.
            if not (entries or exchange.started) and saved.part == "exchange" and passed >= set(filter(None, replays)):
                passed.update(produces)
                yield exchange
                continue
            time = exchange.started or (entries[-1].time if entries and entries[-1].group == group else 0.0)
            assert exchange.position
            details = (exchange.position, saved.part, saved.custom_id, time, bool(exchange.started))
            entries.append(Entry(len(entries), group, *details, *replays, produces, spool.put(exchange)))
        yield from _held_in_order(entries, spool, passed, problems, on_progress)


def _held_in_order(
    entries: list[Entry], spool: Spool, passed: set[int], problems: Problems, on_progress: OnProgress
) -> Iterator[Exchange]:
    pairs = pairing.by_custom_id(entries) | pairing.by_alternation(entries)
    answers = _inferred_answers(entries, pairs, spool, passed, problems)
    responses = [entry for entry in pairing.unpaired(entries, pairs) if entry.part == "response"]
    pairs |= pairing.by_replay(responses, answers)
    pairs |= pairing.by_elimination(entries, pairs, answers)

    # Where responses were saved beside their requests, one that is left over would count its request twice.
    beside = {each.group for each in entries if each.part == "request"} | {each.group for each in pairs.values()}
    asked = {each.custom_id for each in entries if each.part == "request" and each not in pairs} - {""}
    left_over = {each for each in pairing.unpaired(responses, pairs) if each.group in beside or each.custom_id in asked}
    for entry in sorted(left_over, key=lambda entry: entry.number):
        _report_unmatched(entry.position, bytes(spool.get(entry).response), problems)
    left_out = left_over | set(pairs.values())
    entries = [entry for entry in entries if entry not in left_out]

    after = _predecessors(entries, pairs, answers, spool, passed)
    directions = Directions((earlier, entry) for entry in entries for earlier in after.get(entry, ()))
    for done, entry in enumerate(_each_after(sorted(entries, key=directions.place), after), 1):
        exchange = spool.get(entry)
        if entry in pairs:
            saved = spool.get(pairs[entry])
            yield replace(
                exchange,
                status=saved.status,
                response=saved.response,
                response_headers=saved.response_headers,
                started=exchange.started or saved.started,
            )
        elif entry.part == "request":
            yield _with_reply(exchange, answers.get(entry), spool)
        else:
            if entry.part == "response":
                problems.note(entry.position, _ALONE)
            yield exchange
        on_progress(done, len(entries))


def _inferred_answers(
    entries: list[Entry], pairs: pairing.Pairs, spool: Spool, passed: set[int], problems: Problems
) -> dict[Entry, Replay]:
    groups = {entry.group for entry in entries if entry.part == "request" and entry not in pairs}
    if not groups:
        return {}
    answered = {entry for entry in entries if entry.part == "exchange" or entry in pairs}
    produced = passed.union(*(pairs.get(entry, entry).produces for entry in answered))
    requests, replies = outlined((each for each in entries if each.group in groups and each.part != "response"), spool)
    links = bare.link(requests, replies, answered, produced)
    for doubtful, words in ((links.ambiguous, _AMBIGUOUS), (links.by_position, _BY_POSITION)):
        for reply in doubtful:
            problems.note(reply.holder.position, words)
    return links.answers


def _report_unmatched(at: Position, body: bytes, problems: Problems) -> None:
    if PREFIX_MISMATCH.encode() in body or prefix_rejection(body):
        problems.add(at, _UNMATCHED_FAILURE, is_cut=True)
    else:
        problems.note(at, _UNMATCHED)


def _predecessors(
    entries: list[Entry], pairs: pairing.Pairs, answers: Mapping[Entry, Replay], spool: Spool, passed: set[int]
) -> dict[Entry, list[Entry]]:
    """The requests that each one must follow."""
    producers: dict[int, Entry] = {}
    after = defaultdict(list)
    for entry in reversed(entries):
        reply = answers.get(entry)
        producers.update(dict.fromkeys(pairs.get(entry, entry).produces or (reply.ids if reply else ()), entry))
        if reply:
            after[reply.holder].append(entry)
    for entry in entries:
        after[entry] += [producers[key] for key in (entry.signature, entry.tool_call) if key in producers]

    # Where the producer wasn't saved, a request follows the one that replays less of the same thinking.
    orphans = [
        each
        for each in entries
        if each.signature and not each.has_time and each.signature not in producers and each.signature not in passed
    ]
    by_newest = {entry.signature: entry for entry in reversed(orphans)}
    for entry in orphans if len(by_newest) > 1 else ():
        older = reversed(signatures_in(spool.get(entry).request)[:-1])
        if earlier := next((by_newest[key] for key in older if key in by_newest), None):
            after[entry].append(earlier)
    return {entry: [each for each in earlier if each is not entry] for entry, earlier in after.items() if earlier}


def _each_after(entries: list[Entry], after: Mapping[Entry, list[Entry]]) -> Iterator[Entry]:
    """In the given order, except that each waits for its predecessors."""
    done: set[Entry] = set()
    waiting: defaultdict[Entry, list[Entry]] = defaultdict(list)
    for first in entries:
        ready = [first]
        while ready:
            entry = ready.pop()
            if missing := next((each for each in after.get(entry, ()) if each not in done), None):
                waiting[missing].append(entry)
            else:
                done.add(entry)
                yield entry
                ready += reversed(waiting.pop(entry, ()))
    # Placeholder signatures can make two requests wait for each other.
    yield from (entry for entry in entries if entry not in done)


def _with_reply(exchange: Exchange, reply: Replay | None, spool: Spool) -> Exchange:
    content = (
        bytes(decode(_MESSAGES, spool.get(reply.holder).request).messages[reply.index].content) if reply else b"[]"
    )
    route = route_of(exchange.url)
    response = reply_body(content, is_converse=route is not None and route.operation == "converse")
    # The response is made up, so its lack of `input_transformations` must not look like a stripped beta header.
    return replace(exchange, status=200, response=response, beta_sent=False)
