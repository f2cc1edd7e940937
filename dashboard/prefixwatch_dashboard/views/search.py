"""Finds a conversation by whatever id the reader holds."""

import streamlit as st

from prefixwatch.insights.conversation import recently_broken
from prefixwatch.insights.words import ago
from prefixwatch.model.causes import describe
from prefixwatch.store.conversations import Conversation, Match, find_conversations, load_conversation
from prefixwatch.text import count_of
from prefixwatch_dashboard import parts, url
from prefixwatch_dashboard.markup import heading, icon, link, muted, name, show, tag
from prefixwatch_dashboard.selection import follow_url
from prefixwatch_dashboard.tables import Column, table_of
from prefixwatch_dashboard.view import View
from prefixwatch_dashboard.views import conversation

_PROMPT = "Find by a conversation's name or id, or a request, response or trace id"
_MAX_MATCHES = 25
_RECENT = 15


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
        on_change=lambda: url.update(id=st.session_state["find"], at=None),
    )
    if not wanted.strip():
        _recent(view)
        return
    matches = find_conversations(view.queries.database, wanted, _MAX_MATCHES + 1)
    if len(matches) == 1:
        conversation.draw(view, matches[0])
    elif matches:
        _several(view, matches)
    elif view.queries.findings([finding := wanted.strip().lower()]):
        heading("This is a finding's id")
        show(link(url.to("finding", id=finding), "Open the finding", icon("arrow_forward")))
    else:
        heading("Nothing stored has this name or id", "It may have aged out, or have been written to another store.")


def _several(view: View, matches: list[Match]) -> None:
    is_cut = len(matches) > _MAX_MATCHES
    heading(f"The latest {_MAX_MATCHES} matches" if is_cut else f"{len(matches)} conversations match")
    found = [load_conversation(view.queries.database, match) for match in matches[:_MAX_MATCHES]]
    rows = {each.id: match.row for each, match in zip(found, matches, strict=False)}

    def opener(each: Conversation) -> object:
        first = each.requests[0]
        numbered = enumerate(each.requests, each.earlier + 1)
        at = next((number for number, request in numbered if request.row == rows[each.id]), None)
        target = url.to("conversation", id=each.id or first.request_id, at=at if at != 1 else None)
        return link(target, name(each.name or each.id or first.request_id or "A failed request"))

    def breaks(each: Conversation) -> object:
        number = sum(bool(request.detail.break_id) for request in each.requests)
        return parts.badge("mismatch", count_of(number, "break")) if number else muted("none")

    columns = (
        Column("Conversation", opener),
        Column("Integration", lambda each: name(each.requests[0].detail.series.integration)),
        Column("Began", lambda each: parts.request_time(each.requests[0])),
        Column("Requests", lambda each: f"{each.total:,}", is_number=True),
        Column("Breaks", breaks),
    )
    show(table_of(columns, found))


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
