"""Looks up single conversations: by any id that people hold, request by request, with the text of their edits."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Executable, func, select

from prefixwatch.model.occurrence import Occurrence, public_id
from prefixwatch.prefix.keys import named_conversation_0001
from prefixwatch.store import bulk, schema
from prefixwatch.store.database import Database
from prefixwatch.store.queries import key_of, occurrence_of
from prefixwatch.store.request_detail import RequestDetail
from prefixwatch.store.request_ids import rows_with_id
from prefixwatch.text import label

# A longer conversation is loaded in parts of this many requests.
MAX_REQUESTS = 5_000

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")
_REQUESTS = schema.requests.c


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


class Conversation(NamedTuple):
    id: str
    requests: list[StoredRequest]
    """Oldest first."""
    earlier: int
    """How many requests come before these."""
    total: int
    occurrences: dict[int, Occurrence]
    """Those of these requests, and the earlier breaks that they still carry."""

    @property
    def name(self) -> str:
        return next((each.detail.conversation_name for each in self.requests if each.detail.conversation_name), "")


def find_conversations(database: Database, text: str, limit: int) -> list[Match]:
    """By a conversation's id or name, or a request, response, trace or break id. The latest come first."""
    text, stripped = label(text), label(text.strip())
    hexadecimal = stripped.lower()
    if traceparent := _TRACEPARENT.fullmatch(hexadecimal):
        hexadecimal = traceparent[1]
    with database.connect() as connection:
        rows = rows_with_id(connection, "response_id", stripped) + rows_with_id(connection, "request_id", stripped)
        rows += rows_with_id(connection, "trace_id", hexadecimal)
    conditions = [
        _REQUESTS.conversation.in_([key_of(hexadecimal) or -1, named_conversation_0001(stripped)]),
        _REQUESTS.name.in_([text, stripped]),
        _REQUESTS.id.in_(rows),
        *[_made_by(each) for each in _occurrences(database, [key_of(hexadecimal)]).values()],
    ]
    matches: dict[int, Match] = {}
    first = func.min(_REQUESTS.id)
    for condition in conditions:
        placed = select(_REQUESTS.conversation, first).where(condition).group_by(_REQUESTS.conversation)
        for key, row in _all(database, placed.order_by(first.desc()).limit(limit + 1)):
            if key:
                matches.setdefault(key, Match(public_id(key), row))
                continue
            # Every request with no conversation is under the key 0, and each is a match of its own.
            # `< 1` and not `= 0`, so that the database prefers the index of the id that was asked for.
            alone = select(_REQUESTS.id).where(condition, _REQUESTS.conversation < 1).limit(limit)
            matches.update({-each: Match("", each) for (each,) in _all(database, alone)})
    return sorted(matches.values(), key=lambda match: -match.row)[:limit]


def load_conversation(database: Database, match: Match, number: int | None = None) -> Conversation:
    """The part that holds the request with this number, counted from 1, or else the request that matched."""
    own = _REQUESTS.conversation == key_of(match.conversation) if match.conversation else _REQUESTS.id == match.row
    ((total, before),) = _all(database, select(func.count(), func.count().filter(_REQUESTS.id < match.row)).where(own))
    position = max(0, min(before if number is None else number - 1, total - 1))
    earlier = position - position % MAX_REQUESTS
    columns = [_REQUESTS[name] for name in ("id", "time", "response_id", "request_id", "trace_id", "detail")]
    rows = _all(database, select(*columns).where(own).order_by(_REQUESTS.id).offset(earlier).limit(MAX_REQUESTS))
    requests = [
        StoredRequest(row, time, response or "", request or "", trace or "", RequestDetail.unpack(detail))
        for row, time, response, request, trace, detail in rows
    ]
    # Replicas write in batches, so rows aren't in the order of their requests.
    if all(request.detail.time_is_known for request in requests):
        requests.sort(key=lambda request: request.time)
    ids = {key for request in requests for key in request.occurrence_ids}
    ids |= {request.detail.shape.first_stale_break for request in requests if request.detail.shape}
    return Conversation(match.conversation, requests, earlier, total, _occurrences(database, ids))


def has_times(database: Database) -> bool:
    """Whether every request gave its time. It reads them all, so it is for the store of one capture."""
    return all(RequestDetail.unpack(detail).time_is_known for (detail,) in _all(database, select(_REQUESTS.detail)))


def text_of(database: Database, digest: str) -> str | None:
    """A block's text, where content capture has kept it."""
    rows = _all(database, select(schema.texts.c.value).where(schema.texts.c.key == key_of(digest)))
    return rows[0][0].decode() if rows else None


def _made_by(found: Occurrence) -> ColumnElement[bool]:
    return (_REQUESTS.conversation == int(found.conversation or "0", 16)) & (_REQUESTS.time == found.time)


def _occurrences(database: Database, ids: Iterable[int]) -> dict[int, Occurrence]:
    table = schema.breaks.c
    return {
        key: occurrence_of(detail, recovery)
        for chunk in bulk.chunks(list(ids), 10_000)
        for key, detail, recovery in _all(
            database, select(table.id, table.detail, table.recovery).where(table.id.in_(chunk))
        )
    }


def _all(database: Database, query: Executable) -> Sequence[Any]:
    with database.connect() as connection:
        return connection.execute(query).all()
