"""Finds a conversation by whatever id the reader holds."""

from typing import NamedTuple

import streamlit as st

from prefixwatch import frames
from prefixwatch.insights.conversation import recently_broken, steps_of
from prefixwatch.insights.words import ago
from prefixwatch.model.causes import describe
from prefixwatch.store.conversations import Match, StoredRequest, bare_id, find_conversations, load_conversation
from prefixwatch_dashboard import parts, timeline, url
from prefixwatch_dashboard.markup import Html, heading, icon, link, name, show, tag
from prefixwatch_dashboard.selection import follow_url
from prefixwatch_dashboard.tables import Column, download, table_of
from prefixwatch_dashboard.view import View
from prefixwatch_dashboard.views import conversation

_PROMPT = "Find by a conversation's name or id, or a request, response or trace id"
_IN_AN_UPLOAD = "Only the uploaded files were searched."
_IN_A_STORE = "Its request wasn't observed, went to another store, or is older than retention_days."
_MAX_MATCHES = 25
_RECENT = 15


class _Hit(NamedTuple):
    opener: Html
    first: StoredRequest
    requests: int
    harm: Html


def draw(view: View) -> None:
    wanted = url.value("id")
    view.title("Conversation", shows_range=not wanted.strip())
    follow_url("find", wanted)
    st.text_input(
        _PROMPT,
        key="find",
        placeholder=_PROMPT,
        label_visibility="collapsed",
        icon=":material/search:",
        on_change=lambda: url.update(id=st.session_state["find"], at=None, match=None),
    )
    if not wanted.strip():
        _recent(view)
        return
    matches = find_conversations(view.queries.database, wanted, _MAX_MATCHES + 1)
    matches = [match for match in matches if str(match.row) == url.value("match")] or matches
    if len(matches) == 1:
        conversation.draw(view, matches[0])
    elif matches:
        _several(view, matches)
    elif view.queries.findings([finding := bare_id(wanted).lower()]):
        heading("This is a finding's id")
        show(link(url.to("finding", id=finding), "Open the finding", icon("arrow_forward")))
    else:
        heading("Nothing stored has this name or id", _IN_AN_UPLOAD if view.is_upload else _IN_A_STORE)


def _several(view: View, matches: list[Match]) -> None:
    is_cut = len(matches) > _MAX_MATCHES
    heading(f"The latest {_MAX_MATCHES} matches" if is_cut else f"{len(matches)} conversations match")
    hits = [_hit(view, match) for match in matches[:_MAX_MATCHES]]
    columns = (
        Column("Conversation", lambda hit: hit.opener),
        Column("Integration", lambda hit: name(hit.first.detail.series.integration)),
        Column("Began", lambda hit: parts.request_time(hit.first)),
        Column("Requests", lambda hit: f"{hit.requests:,}", is_number=True),
        Column("What happened", lambda hit: hit.harm),
    )
    show(table_of(columns, hits))


def _hit(view: View, match: Match) -> _Hit:
    found = load_conversation(view.queries.database, match)
    first = found.requests[0]
    # A request that got no reply may have no id of its own, so the link keeps the search and names the match.
    opener = link(url.changed(match=match.row), name(found.name or found.id or first.request_id or "A failed request"))
    return _Hit(opener, first, found.total, timeline.harm(found, steps_of(found)))


def _recent(view: View) -> None:
    breaks = recently_broken(view.queries, view.where, _RECENT)
    heading("Recently broken", "The latest break of each conversation." if breaks else "None in this range.")
    columns = (
        Column("Conversation", parts.conversation_link),
        Column("Integration", lambda found: name(found.integration)),
        Column("Edit", lambda found: describe(found.first_edit.cause).title),
        Column("Result", parts.occurrence_badge),
        Column("When", lambda found: tag("span.tight", ago(found.time)) if found.time_is_known else parts.when(found)),
    )
    if breaks:
        show(table_of(columns, breaks))
        download("recently-broken", len(breaks), lambda: frames.of_occurrences(breaks))
