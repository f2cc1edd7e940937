"""One conversation, request by request."""

from itertools import groupby

import pandas as pd
import streamlit as st

from prefixwatch.insights.conversation import Step, steps_of
from prefixwatch.insights.words import RECOVERIES
from prefixwatch.model.causes import describe
from prefixwatch.model.occurrence import Occurrence, public_id
from prefixwatch.model.transformations import Transformation
from prefixwatch.store.conversations import Conversation, Match, find_conversations, load_conversation
from prefixwatch.text import count_of
from prefixwatch_dashboard import parts, timeline, url
from prefixwatch_dashboard.markup import (
    Html,
    banner,
    facts,
    heading,
    icon,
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
    "mismatch": "The API found stale thinking. The break that began it isn't in the store.",
    "predicted_mismatch": "Its thinking is stale by our records. The break that began it isn't in the store.",
}


def draw(view: View, match: Match) -> None:
    database, at, number = view.queries.database, url.value("at"), url.number("at")
    if at and number is None:
        found = find_conversations(database, at, _PAGE_SIZE)
        match = next((each for each in found if each.conversation == match.conversation != ""), match)
    conversation = load_conversation(database, match, number)
    if not (steps := steps_of(conversation)):
        return
    selected = _selected(steps, match, number, at or url.value("id").strip())
    _summary(conversation, steps)
    if len(steps) > _PAGE_SIZE:
        show(timeline.glance(steps, selected))
        _break_links(steps)
    left, right = st.columns(2, gap="medium")
    with left:
        heading("Requests", "A new letter is a new version of the system prompt or the tools.")
        _page(conversation, steps, selected)
        download("requests", len(steps), lambda: _frame(steps))
    with right:
        _findings(view, steps, selected)
        _request(conversation, selected)


def _selected(steps: list[Step], match: Match, number: int | None, wanted: str) -> Step:
    """The request that the link names. An id of the whole conversation, or of a trace, leads to its first break."""
    if number is not None:
        return steps[max(0, min(number - steps[0].number, len(steps) - 1))]
    for step in steps:
        if wanted in (step.request.request_id, step.request.response_id, *[each.id for each in step.occurrences]):
            return step
    matched = next((step for step in steps if step.request.row == match.row), steps[0])
    trace = matched.request.trace_id
    candidates = (
        [step for step in steps if step.request.trace_id == trace] if trace and trace in wanted.lower() else steps
    )
    notable = [step for step in candidates if step.new_break] or [step for step in candidates if step.occurrences]
    return (notable or candidates)[0]


def _summary(conversation: Conversation, steps: list[Step]) -> None:
    first, is_whole = steps[0].request, len(steps) == conversation.total
    about = (
        name(first.detail.series.integration),
        count_of(conversation.total, "request"),
        "" if is_whole else f"showing {steps[0].number:,} to {steps[-1].number:,}",
        count_of(max(step.request.detail.turn for step in steps), "turn"),
        count_of(sum(bool(step.request.detail.break_id) for step in steps), "break"),
        f"from {parts.request_time(first)}",
        tag("code", conversation.id) if conversation.name and conversation.id else "",
    )
    if conversation.id:
        show(tag("h2", name(conversation.name or conversation.id)), tag("p.muted", separated(about)))
    else:
        show(banner("grey", "This request belongs to no conversation: it got no reply, and replayed nothing known."))


def _break_links(steps: list[Step]) -> None:
    broken = [step for step in steps if step.new_break]
    links = [timeline.request_link(step.number, f"turn {step.request.detail.turn}") for step in broken[:_BREAKS_LISTED]]
    if broken:
        more = f"and {len(broken) - len(links):,} more" if len(broken) > len(links) else ""
        show(muted("Breaks at "), separated([*links, more], ", "))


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
    show(tag("h2.details", f"Request {step.number}, turn {detail.turn}"))
    if step.carried_break:
        _carried(view, steps, step.carried_break)
    elif not any(found.outcome for found in step.occurrences) and not detail.findings:
        show(tag("p", _VERDICTS[detail.verdict]))
    for found in step.occurrences:
        _occurrence(view, found)
    # Other kinds than breaks are stored once for each conversation, so a repeat has only its finding's id.
    shown = [*step.occurrences, *([step.carried_break] if step.carried_break else [])]
    repeats = {public_id(key) for _, key in detail.findings} - {id for found in shown for id in found.findings}
    for row in view.queries.findings(repeats):
        show(muted("As before: "), link(url.to("finding", id=row.id), describe(row.cause).title))


def _carried(view: View, steps: list[Step], found: Occurrence) -> None:
    number = next((step.number for step in steps if step.new_break is found), None)
    where = f"request {number}, turn {found.turn}" if number else f"turn {found.turn}"
    origin = link(url.changed(at=number or found.id), where, stay=True)
    show(banner("amber", "Nothing new broke here. It still carries the thinking that went stale at ", origin, "."))
    _occurrence(view, found)


def _occurrence(view: View, found: Occurrence) -> None:
    edit = found.first_edit
    show(
        tag("p", parts.occurrence_badge(found), " ", tag("strong", describe(edit.cause).title)),
        parts.edit_card(edit, view, found.integration),
        tag("p.action", link(url.to("finding", id=found.finding), icon("build"), "See the fix")),
        parts.occurrence_facts(found, edit),
    )
    if others := found.edits[1:]:
        items = (
            tag("li", parts.edit_line(each), " ", link(url.to("finding", id=each.finding or found.finding), "Fix"))
            for each in others
        )
        show(tag("h3", count_of(len(others) + found.more_edits, "other edit")), tag("ul.list", *items))


def _request(conversation: Conversation, step: Step) -> None:
    request, detail, shape = step.request, step.request.detail, step.request.detail.shape
    retried = conversation.occurrences.get(detail.retry_of)
    sent = shape and f"{count_of(shape.messages, 'message')}, {count_of(shape.thinking_blocks, 'thinking block')}"
    ids = (("Request id", request.request_id), ("Response id", request.response_id), ("Trace id", request.trace_id))
    pairs = [
        ("Time", parts.request_time(request) if detail.time_is_known else "not in the capture"),
        ("File", parts.position(*detail.position) if detail.position else ""),
        ("Status", detail.status or "no response"),
        ("Relation", separated((timeline.relation(step), retried and RECOVERIES.get(retried.recovery)), ", ")),
        ("Sent", f"{sent}, {shape.stale_blocks:,} stale" if shape and shape.stale_blocks else sent),
        ("Cache miss", detail.cache_miss_reason),
        *((label.capitalize(), value) for label, value in detail.series._asdict().items()),
        *((label, tag("code", value)) for label, value in ids if value),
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
            "findings": [public_id(key) for _, key in detail.findings],
            "request_id": request.request_id,
            "response_id": request.response_id,
            "trace_id": request.trace_id,
            "file": file,
            "line": line or "",
        }

    frame = pd.DataFrame(map(row, steps))
    return frame.assign(time=pd.to_datetime(frame["time"].astype(float), unit="s", utc=True).dt.round("ms"))
