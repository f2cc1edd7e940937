"""Looks up single conversations: by any id that people hold, request by request, with the text of their edits."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Executable, func, select

from prefixwatch.model.occurrence import Occurrence, public_id
from prefixwatch.prefix.keys import named_conversation_0001
from prefixwatch.store import bulk, occurrence_detail, schema
from prefixwatch.store.database import Database
from prefixwatch.store.patterns import with_pattern
from prefixwatch.store.queries import key_of
from prefixwatch.store.request_detail import RequestDetail
from prefixwatch.store.request_ids import alias_key, rows_with_id
from prefixwatch.text import label

# A longer conversation is loaded in parts of this many requests.
MAX_REQUESTS = 5_000
# No index ignores letter case, so such a search reads this many of the latest requests.
MAX_REQUESTS_IN_ANY_CASE = 250_000

_EARLIEST_OCCURRENCES = 200
_AROUND_AN_ID = " \t\r\n\"'`\u2018\u2019\u201c\u201d,"
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")
_REQUESTS = schema.requests.c

Scope = Literal["conversation", "trace", "request"]


class StoredRequest(NamedTuple):
    row: int
    time: float
    response_id: str
    request_id: str
    trace_id: str
    detail: RequestDetail

    @property
    def occurrence_ids(self) -> list[int]:
        """Its break comes first."""
        return [key for key in (self.detail.break_id, *self.detail.other_occurrences) if key]


class Match(NamedTuple):
    conversation: str
    """Empty for a request that belongs to none, such as a first request that failed."""
    row: int
    """The first request that matched."""
    scope: Scope
    """What the id names."""


class Conversation(NamedTuple):
    id: str
    requests: list[StoredRequest]
    """Oldest first."""
    earlier: int
    """How many requests come before these."""
    total: int
    occurrences: dict[int, Occurrence]
    """Those of these requests, the earlier breaks that they still carry, and `earliest`."""
    earliest: list[Occurrence]
    """The first occurrences of the whole conversation, in order."""
    breaks: int
    """In the whole conversation."""

    @property
    def name(self) -> str:
        return next((each.detail.conversation_name for each in self.requests if each.detail.conversation_name), "")


def bare_id(text: str) -> str:
    """Without the quotes and comma that come with an id copied from a log."""
    return label(text.strip(_AROUND_AN_ID))


def find_conversations(database: Database, text: str, limit: int) -> list[Match]:
    """By a conversation's id or name, or any id of a request, its trace or its break. The latest come first."""
    bare = bare_id(text)
    names, lower = [label(text), label(text.strip()), bare], bare.lower()
    if traceparent := _TRACEPARENT.fullmatch(lower):
        lower = traceparent[1]
    with database.connect() as connection:
        rows = rows_with_id(connection, "response_id", bare) + rows_with_id(connection, "request_id", bare)
        traced = rows_with_id(connection, "trace_id", lower)
    aliases = schema.request_aliases.c
    made = list(_all(database, select(aliases.conversation, aliases.time).where(aliases.key == alias_key(lower))))
    made += [
        (int(each.conversation or "0", 16), each.time) for each in _occurrences(database, [key_of(lower)]).values()
    ]
    exactly: list[tuple[Scope, ColumnElement[bool]]] = [
        ("conversation", _REQUESTS.conversation.in_([key_of(lower) or -1, named_conversation_0001(bare)])),
        ("conversation", _REQUESTS.name.in_(names)),
        ("request", _REQUESTS.id.in_(rows)),
        ("trace", _REQUESTS.id.in_(traced)),
    ]
    exactly += [("request", (_REQUESTS.conversation == key) & (_REQUESTS.time == time)) for key, time in made]
    return _matches(database, exactly, limit) or _matches(database, _in_any_case(bare), limit)


def _in_any_case(text: str) -> list[tuple[Scope, ColumnElement[bool]]]:
    is_recent = _REQUESTS.id > select(func.max(_REQUESTS.id)).scalar_subquery() - MAX_REQUESTS_IN_ANY_CASE

    def in_one_of(*columns: str) -> ColumnElement[bool]:
        return is_recent & func.lower(text).in_([func.lower(_REQUESTS[name]) for name in columns])

    return [("conversation", in_one_of("name")), ("request", in_one_of("request_id", "response_id", "trace_id"))]


def _matches(database: Database, conditions: list[tuple[Scope, ColumnElement[bool]]], limit: int) -> list[Match]:
    matches: dict[int, Match] = {}
    first = func.min(_REQUESTS.id)
    for scope, condition in conditions:
        placed = select(_REQUESTS.conversation, first).where(condition).group_by(_REQUESTS.conversation)
        for key, row in _all(database, placed.order_by(first.desc()).limit(limit + 1)):
            if key:
                matches.setdefault(key, Match(public_id(key), row, scope))
                continue
            # Every request with no conversation is under the key 0, and each is a match of its own.
            # `< 1` and not `= 0`, so that the database prefers the index of the id that was asked for.
            alone = select(_REQUESTS.id).where(condition, _REQUESTS.conversation < 1).limit(limit)
            matches.update({-each: Match("", each, scope) for (each,) in _all(database, alone)})
    return sorted(matches.values(), key=lambda match: -match.row)[:limit]


def load_conversation(database: Database, match: Match, number: int | None = None) -> Conversation:
    """The part that holds the request with this number, counted from 1, or else the request that matched."""
    own = _REQUESTS.conversation == key_of(match.conversation) if match.conversation else _REQUESTS.id == match.row
    counts = (func.count(), func.count().filter(_REQUESTS.id < match.row))
    ((total, before),) = _all(database, select(*counts).where(own))
    position = max(0, min(before if number is None else number - 1, total - 1))
    earlier = position - position % MAX_REQUESTS
    columns = [_REQUESTS[name] for name in ("id", "time", "response_id", "request_id", "trace_id", "detail")]
    query = with_pattern(select(*columns), schema.requests).where(own)
    rows = _all(database, query.order_by(_REQUESTS.id).offset(earlier).limit(MAX_REQUESTS))
    requests = [
        StoredRequest(row, time, response or "", request or "", trace or "", RequestDetail.unpack(*detail))
        for row, time, response, request, trace, *detail in rows
    ]
    # Replicas write in batches, so rows aren't in the order of their requests.
    if all(request.detail.time_is_known for request in requests):
        requests.sort(key=lambda request: request.time)
    ids = [key for request in requests for key in request.occurrence_ids]
    breaks = sum(bool(request.detail.break_id) for request in requests)
    if total > MAX_REQUESTS:
        earliest, breaks = _in_all_parts(database, match.conversation)
    else:
        earliest = ids[:_EARLIEST_OCCURRENCES]
    carried = [request.detail.shape.first_stale_break for request in requests if request.detail.shape]
    found = _occurrences(database, {*ids, *earliest, *carried})
    in_order = [found[key] for key in dict.fromkeys(earliest) if key in found]
    return Conversation(match.conversation, requests, earlier, total, found, in_order, breaks)


def _in_all_parts(database: Database, conversation: str) -> tuple[list[int], int]:
    """The ids of its earliest occurrences, and its number of breaks. `breaks` has no column for the conversation."""
    table = schema.breaks.c
    times = select(_REQUESTS.time).where(_REQUESTS.conversation == key_of(conversation))
    own = (table.time.in_(times), table.detail.contains(f'"{conversation}"'))
    earliest = _all(database, select(table.id).where(*own).order_by(table.time).limit(_EARLIEST_OCCURRENCES))
    ((breaks,),) = _all(database, select(func.count()).where(*own, table.kind == "edit"))
    return [key for (key,) in earliest], breaks


def has_times(database: Database) -> bool:
    """Whether every request gave its time. It reads them all, so it is for the store of one capture."""
    rows = _all(database, with_pattern(select(_REQUESTS.detail), schema.requests))
    return all(RequestDetail.unpack(*row).time_is_known for row in rows)


def text_of(database: Database, digest: str) -> str | None:
    """A block's text, where content capture has kept it."""
    rows = _all(database, select(schema.texts.c.value).where(schema.texts.c.key == key_of(digest)))
    return rows[0][0].decode() if rows else None


def _occurrences(database: Database, ids: Iterable[int]) -> dict[int, Occurrence]:
    query = occurrence_detail.added_to(select())
    return {
        row.id: occurrence_detail.unpack(*row)
        for chunk in bulk.chunks(list(ids), 10_000)
        for row in _all(database, query.where(schema.breaks.c.id.in_(chunk)))
    }


def _all(database: Database, query: Executable) -> Sequence[Any]:
    with database.connect() as connection:
        return connection.execute(query).all()
