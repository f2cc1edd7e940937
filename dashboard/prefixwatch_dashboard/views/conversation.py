"""One conversation, request by request."""

import json

import msgspec
import streamlit as st

from prefixwatch.insights.words import RECOVERIES, ago, moment
from prefixwatch.model.observation import Break
from prefixwatch.store.queries import StoredRequest
from prefixwatch.text import count_of
from prefixwatch_dashboard import parts
from prefixwatch_dashboard.markup import facts, heading, muted, show, tag
from prefixwatch_dashboard.tables import download
from prefixwatch_dashboard.timeline import timeline
from prefixwatch_dashboard.view import View

_MAX_REQUESTS = 5_000
_ROWS_DRAWN = 40
_MAX_ENTRIES_SHOWN = 200
_RECENT = 10


def draw(view: View) -> None:
    heading("Conversation", level=1)
    wanted = st.session_state["find"] = st.query_params.get("id", "")
    st.text_input(
        "Find by conversation, request, response or trace id",
        key="find",
        placeholder="Find by conversation, request, response or trace id",
        label_visibility="collapsed",
        icon=":material/search:",
        on_change=_search,
    )
    if not wanted.strip():
        _recent(view)
        return
    matches = view.queries.find_conversations(wanted)
    if len(matches) == 1:
        _conversation(view, matches[0], st.query_params.get("at", wanted.strip()))
        return
    heading(
        f"{len(matches) or 'No'} conversations have this id", "" if matches else "It may have aged out of the store."
    )
    for match in matches:
        view.link("conversation", f"`{match}`", ":material/forum:", id=match, at=wanted)


def _search() -> None:
    st.query_params.pop("at", None)
    st.query_params["id"] = st.session_state["find"]


def _recent(view: View) -> None:
    latest = {each.conversation: each for each in view.queries.breaks(view.where, 5 * _RECENT) if each.conversation}
    heading("Recently broken", "" if latest else "None in this range.")
    for found in sorted(latest.values(), key=lambda each: -each.time)[:_RECENT]:
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            view.link("conversation", "Open", ":material/forum:", id=found.conversation, at=found.id)
            about = (
                tag("strong", found.integration),
                " ",
                tag("code", found.first_edit.path),
                f" {found.first_edit.detail} ",
            )
            show(parts.badge(found.outcome), " ", *about, muted(ago(found.time)))


def _conversation(view: View, conversation: str, at: str) -> None:
    requests, breaks = view.queries.conversation(conversation, _MAX_REQUESTS)
    if not requests:
        return
    first = requests[0].detail
    count = (
        count_of(len(requests), "request")
        if len(requests) < _MAX_REQUESTS
        else f"the latest {_MAX_REQUESTS:,} requests"
    )
    about = (
        f" · {first.series.integration} · {count} · {count_of(len(breaks), 'break')} · began {moment(requests[0].time)}"
    )
    show(tag("strong", first.conversation_name or conversation), muted(about))

    selected = st.session_state["request"] = _selected(requests, breaks, at)
    left, right = st.columns([11, 9], gap="medium")
    with left:
        heading("Requests", "A new letter is a new version of the system prompt or the tools.")
        start = max(0, min(selected - _ROWS_DRAWN // 2, len(requests) - _ROWS_DRAWN))
        show(timeline(list(enumerate(requests, 1))[start : start + _ROWS_DRAWN], breaks, selected))
        rows = [
            (
                n,
                moment(each.time),
                each.detail.verdict,
                each.detail.status,
                each.request_id,
                each.response_id,
                each.trace_id,
            )
            for n, each in enumerate(requests, 1)
        ]
        download("requests", ("request", "time", "verdict", "status", "request_id", "response_id", "trace_id"), rows)
    with right:
        st.selectbox(
            "Request",
            range(1, len(requests) + 1),
            format_func=lambda n: f"Request {n}" + (" · break" if requests[n - 1].detail.break_id else ""),
            key="request",
            label_visibility="collapsed",
            on_change=lambda: st.query_params.update(at=str(st.session_state["request"])),
        )
        _edits(view, breaks.get(requests[selected - 1].detail.break_id))
    with left:
        _request(requests[selected - 1], selected, breaks)


def _selected(requests: list[StoredRequest], breaks: dict[int, Break], at: str) -> int:
    """The request that the link names, or else the first break."""
    for number, request in enumerate(requests, 1):
        found = breaks.get(request.detail.break_id)
        if at in (str(number), request.request_id, request.response_id, found and found.id):
            return number
    return next((number for number, request in enumerate(requests, 1) if request.detail.break_id), 1)


def _edits(view: View, found: Break | None) -> None:
    if found is None:
        show(tag("div.nothing", "No block failed for the first time on this request."))
        return
    heading("The first invalidating edit")
    show(parts.edit_card(found.first_edit, view.queries), parts.break_facts(found))
    view.link("finding", "**See the fix**", ":material/build:", id=found.finding)
    if others := found.edits[1:]:
        heading(count_of(len(others) + found.more_edits, "other edit"))
        show(*(tag("div", tag("code", each.path), f" {each.detail} ", muted(each.cause)) for each in others))


def _request(request: StoredRequest, number: int, breaks: dict[int, Break]) -> None:
    detail = request.detail
    retried = breaks.get(detail.retry_of)
    heading(f"Request {number}")
    show(
        facts(
            [
                ("Time", moment(request.time)),
                ("Status", detail.status or "no response"),
                ("After the 400", RECOVERIES.get(retried.recovery) if retried else ""),
                *((name.capitalize(), value) for name, value in detail.series._asdict().items()),
                ("Request id", request.request_id and tag("code", request.request_id)),
                ("Response id", request.response_id and tag("code", request.response_id)),
                ("Trace id", request.trace_id and tag("code", request.trace_id)),
            ]
        )
    )
    heading("input_transformations", "The API sent none, which doesn't mean clean." if detail.entries is None else "")
    if detail.entries is not None:
        lines = [json.dumps(msgspec.to_builtins(entry)) for entry in detail.entries[:_MAX_ENTRIES_SHOWN]]
        if len(detail.entries) > _MAX_ENTRIES_SHOWN:
            lines.append(f"and {len(detail.entries) - _MAX_ENTRIES_SHOWN:,} more")
        show(tag("pre.text", "\n".join(lines) or "[]"))
