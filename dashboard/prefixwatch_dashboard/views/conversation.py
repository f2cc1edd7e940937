"""One conversation, request by request."""

from itertools import groupby

import pandas as pd
import streamlit as st

from prefixwatch.insights.conversation import Effect, Step, steps_of
from prefixwatch.insights.words import RECOVERIES
from prefixwatch.model.causes import describe
from prefixwatch.model.occurrence import Occurrence
from prefixwatch.model.transformations import Transformation
from prefixwatch.store.conversations import Conversation, Match, find_conversations, load_conversation
from prefixwatch.store.database import Database
from prefixwatch.text import count_of
from prefixwatch_dashboard import parts, timeline, url
from prefixwatch_dashboard.markup import (
    Html,
    banner,
    facts,
    heading,
    icon,
    join,
    link,
    muted,
    name,
    pager,
    separated,
    show,
    tag,
)
from prefixwatch_dashboard.tables import download
from prefixwatch_dashboard.view import View

_PAGE_SIZE = 20
_MAX_PATHS_SHOWN = 12
_BREAKS_LISTED = 12
_VERDICTS = {
    "no_thinking": "It replayed no thinking, so it had none to fail.",
    "clean": "The API found no stale thinking.",
    "predicted_clean": "The API gave no verdict. Each block's prefix matches its record.",
    "unknown": "It can't be judged: the API gave no verdict, and its thinking wasn't seen produced.",
    "error": "It failed for a reason other than the prefix check, so it can't be judged.",
}


def draw(view: View, match: Match) -> None:
    database, at, number = view.queries.database, url.value("at"), url.number("at")
    if at and number is None:
        match = _within(database, match, at)
    conversation = load_conversation(database, match, number)
    first = min(conversation.earliest, key=lambda found: found.kind != "edit", default=None)
    if first and not at and match.scope == "conversation" and len(conversation.requests) < conversation.total:
        match = _within(database, match, first.id)
        conversation = load_conversation(database, match)
    if not (steps := steps_of(conversation)):
        return
    selected = _selected(steps, match, number, at or url.value("id").strip())
    _summary(conversation, steps)
    if len(steps) > _PAGE_SIZE:
        show(timeline.glance(steps, selected))
    if conversation.total > _PAGE_SIZE:
        _first_links(conversation)
    left, right = st.columns(2, gap="medium")
    with left:
        heading("Requests", "A new letter is a new version of the system prompt or the tools.")
        _page(conversation, steps, selected)
        download("requests", len(steps), lambda: _frame(steps))
    with right:
        _findings(view, steps, selected)
        _request(selected)


def _within(database: Database, match: Match, id: str) -> Match:
    found = find_conversations(database, id, _PAGE_SIZE)
    return next((each for each in found if each.conversation == match.conversation != ""), match)


def _selected(steps: list[Step], match: Match, number: int | None, wanted: str) -> Step:
    """The request that the link names. An id of the whole conversation, or of a trace, leads to its first break."""
    if number is not None:
        return steps[max(0, min(number - steps[0].number, len(steps) - 1))]
    matched = next((step for step in steps if step.request.row == match.row), steps[0])
    if match.scope == "request":
        # A break's id is matched by its time, which requests from a log may share.
        return next((step for step in steps if wanted in [each.id for each in step.occurrences]), matched)
    if match.scope == "trace":
        steps = [step for step in steps if step.request.trace_id == matched.request.trace_id]
    return min(steps, key=lambda step: (not step.new_break, not step.effects))


def _summary(conversation: Conversation, steps: list[Step]) -> None:
    first, is_whole = steps[0].request, len(steps) == conversation.total
    about = (
        name(first.detail.series.integration),
        count_of(conversation.total, "request"),
        "" if is_whole else f"showing {steps[0].number:,} to {steps[-1].number:,}",
        count_of(max(step.request.detail.turn for step in steps), "turn") if is_whole else "",
        timeline.harm(conversation, steps),
        f"from {parts.request_time(first)}",
        tag("code", conversation.id) if conversation.name and conversation.id else "",
    )
    if conversation.id:
        show(tag("h2", name(conversation.name or conversation.id)), tag("p.muted", separated(about)))
    else:
        show(banner("grey", "This request belongs to no conversation: it got no reply, and replayed nothing known."))


def _first_links(conversation: Conversation) -> None:
    """They may lead to another part of the conversation."""

    def listed(label: str, occurrences: list[Occurrence], total: int) -> Html:
        links = [timeline.request_link(found.id, f"turn {found.turn}") for found in occurrences[:_BREAKS_LISTED]]
        more = f"and {total - len(links):,} more" if total > len(links) else ""
        return join((muted(label), separated([*links, more], ", "))) if links else Html()

    breaks = [found for found in conversation.earliest if found.kind == "edit"]
    others = [found for found in conversation.earliest if found.kind != "edit"]
    if breaks or others:
        show(
            separated(
                (listed("Breaks at ", breaks, conversation.breaks), listed("Other findings at ", others, len(others)))
            )
        )


def _page(conversation: Conversation, steps: list[Step], selected: Step) -> None:
    start = (selected.number - steps[0].number) // _PAGE_SIZE * _PAGE_SIZE
    page = steps[start : start + _PAGE_SIZE]
    first, last = page[0].number, page[-1].number
    previous = url.changed(at=first - 1) if first > 1 else None
    following = url.changed(at=last + 1) if last < conversation.total else None
    shown = f"{first:,} to {last:,} of {conversation.total:,}"
    show(pager(shown, previous, following, stay=True), timeline.rows(page, selected, steps))


def _findings(view: View, steps: list[Step], step: Step) -> None:
    detail = step.request.detail
    show(tag("h2.details", f"Request {step.number}, turn {detail.turn}"), tag("p", timeline.results(step)))
    if not step.effects:
        show(tag("p", _VERDICTS[detail.verdict]))
    for found in step.occurrences:
        _occurrence(view, found)
    for effect in step.effects:
        if effect.origin not in step.occurrences:
            _repeated(view, steps, effect)
    shown = [id for found in step.occurrences for id in found.findings]
    shown += [effect.finding for effect in step.effects if effect.origin]
    for row in view.queries.findings(set(step.findings).difference(shown)):
        show(muted("It adds to: "), link(url.to("finding", id=row.id), describe(row.cause).title))


def _repeated(view: View, steps: list[Step], effect: Effect) -> None:
    """Shows the earlier request's edit, and none of its result or cost, which may not be this request's."""
    if (found := effect.origin) is None:
        show(tag("p", "The request at which this began isn't in the store."))
        return
    number = next((step.number for step in steps if any(each is found for each in step.occurrences)), None)
    where = f"request {number}, turn {found.turn}" if number else f"turn {found.turn}"
    show(banner("amber", "This began at ", link(url.changed(at=number or found.id), where, stay=True), "."))
    _edit(view, found, effect.finding)


def _edit(view: View, found: Occurrence, finding: str) -> None:
    edit = found.edit_of(finding)
    show(
        tag("p", tag("strong", describe(edit.cause).title)),
        parts.edit_card(edit, view, found.integration),
        tag("p.action", link(url.to("finding", id=finding), icon("build"), "See the fix")),
    )


def _occurrence(view: View, found: Occurrence) -> None:
    _edit(view, found, found.finding)
    show(parts.occurrence_facts(found, found.first_edit))
    if others := found.edits[1:]:
        items = (
            tag("li", parts.edit_line(each), " ", link(url.to("finding", id=each.finding or found.finding), "Fix"))
            for each in others
        )
        show(tag("h3", count_of(len(others) + found.more_edits, "other edit")), tag("ul.list", *items))


def _request(step: Step) -> None:
    request, detail, shape = step.request, step.request.detail, step.request.detail.shape
    sent = shape and f"{count_of(shape.messages, 'message')}, {count_of(shape.thinking_blocks, 'thinking block')}"
    ids = (("Request id", request.request_id), ("Response id", request.response_id), ("Trace id", request.trace_id))
    exported = {found.trace_id for found in step.occurrences} - {request.trace_id}
    pairs = [
        ("Time", parts.request_time(request) if detail.time_is_known else "not in the capture"),
        ("File", parts.position(*detail.position) if detail.position else ""),
        ("Status", detail.status or "no response"),
        ("Relation", separated((timeline.relation(step), RECOVERIES.get(detail.recovery)), ", ")),
        ("Sent", f"{sent}, {shape.stale_blocks:,} stale" if shape and shape.stale_blocks else sent),
        ("Cache miss", detail.cache_miss_reason),
        *((label.capitalize(), value) for label, value in detail.series._asdict().items()),
        *((label, tag("code", value)) for label, value in ids if value),
        *(("Our span's trace", tag("code", value)) for value in exported if value),
    ]
    show(tag("h3", "The request"), facts(pairs))
    show(tag("h3", "input_transformations"), *_entries(detail.entries))


def _entries(entries: tuple[Transformation, ...] | None) -> list[Html]:
    if not entries:
        return [
            muted("The API sent none, which doesn't mean clean." if entries is None else "The API listed no block.")
        ]
    shown = []
    for (kind, reason), run in groupby(entries, key=lambda entry: (entry.type, entry.reason)):
        paths = [entry.path for entry in run]
        more = [f"and {len(paths) - _MAX_PATHS_SHOWN:,} more"] if len(paths) > _MAX_PATHS_SHOWN else []
        shown += [tag("div", tag("code", kind), " ", tag("code", reason))]
        shown += [tag("pre.text", ", ".join(paths[:_MAX_PATHS_SHOWN] + more))]
    return shown


def _frame(steps: list[Step]) -> pd.DataFrame:
    def row(step: Step) -> dict[str, object]:
        request, detail = step.request, step.request.detail
        file, _, line = detail.position or ("", 0, 0)
        return {
            "request": step.number,
            "turn": detail.turn,
            "time": request.time if detail.time_is_known else None,
            "verdict": detail.verdict,
            "status": detail.status,
            "system": step.system,
            "tools": step.tools,
            "retry_of": step.retry_of or "",
            "branches_from": step.branches_from or "",
            "results": [timeline.words_for(each) for each in step.effects],
            "findings": step.findings,
            "request_id": request.request_id,
            "response_id": request.response_id,
            "trace_id": request.trace_id,
            "file": file,
            "line": line or "",
        }

    frame = pd.DataFrame(map(row, steps))
    return frame.assign(time=pd.to_datetime(frame["time"].astype(float), unit="s", utc=True).dt.round("ms"))
