"""Pictures of a conversation: the whole of it at a glance, and each request against what it sent."""

import re
from itertools import groupby
from math import ceil

from prefixwatch.insights.conversation import Step
from prefixwatch.model.observation import Shape
from prefixwatch.text import count_of
from prefixwatch_dashboard import url
from prefixwatch_dashboard.markup import Html, join, link, muted, separated, tag
from prefixwatch_dashboard.parts import badge, occurrence_badge

_MESSAGE_INDEX = re.compile(r"messages\.(\d+)")
_MAX_TICKS = 60
_MAX_BARS = 300
_TURN_LABELS = 8
_EDIT = "edit or loss"
# The most notable first.
_STATES = {
    "edit": "break",
    "other": "other finding",
    "stale": "still stale",
    "failed": "failed",
    "sent": "no mismatch seen",
}


def glance(steps: list[Step], selected: Step) -> Html:
    """A bar for each request, as tall as its messages. Where they don't fit, the most notable stands for a few."""
    size = ceil(len(steps) / _MAX_BARS)
    groups = [steps[start : start + size] for start in range(0, len(steps), size)]
    shown = [min(group, key=lambda step: (step is not selected, list(_STATES).index(_state(step)))) for group in groups]
    longest = _longest(steps)
    bars = (
        request_link(
            step.number,
            tag(f"i.{_state(step)}", style=f"height:{_messages_of(step) / longest:.0%}"),
            style="bar.selected" if step is selected else "bar",
            title=f"Request {step.number}, turn {step.request.detail.turn}: {_STATES[_state(step)]}",
            tabindex="-1",
        )
        for step in shown
    )
    every = ceil(len(shown) / _TURN_LABELS) if len(shown) > 2 * _TURN_LABELS else 1
    turns = (
        tag("span", shown[start].request.detail.turn, style=f"flex:{len(shown[start : start + every])}")
        for start in range(0, len(shown), every)
    )
    rows = (
        ("Messages", tag("div.bars", *bars)),
        ("System", _bands([step.system for step in shown])),
        ("Tools", _bands([step.tools for step in shown])),
        ("Turn", tag("div.turns.muted", *turns)),
    )
    present = {_state(step) for step in shown}
    return join(
        (
            tag("div.glance", *(join((muted(label), row)) for label, row in rows), style=f"--pw-bars:{len(shown)}"),
            _legend({state: words for state, words in _STATES.items() if state in present}),
        )
    )


def rows(steps: list[Step], selected: Step, whole: list[Step]) -> Html:
    """`steps` are one page of `whole`."""
    longest = _longest(whole)
    body = (tag("tr.selected" if step is selected else "tr", *_cells(step, longest)) for step in steps)
    headings = (tag("th", each, scope="col") for each in ("#", "Turn", "System", "Tools", "Messages", "Verdict"))
    table = tag("table.table.timeline", tag("thead", tag("tr", *headings)), tag("tbody", *body))
    return join((tag("div.scroll", table), _legend({"sent": "sent", "edit": _EDIT, "stale": "stale thinking"})))


def request_link(number: int, text: object, style: str = "link", **attributes: str) -> Html:
    """The page scrolls only if the request's details would be out of view, as they are below a narrow timeline."""
    return link(url.changed(at=number), text, style=style, stay=True, data_reveals=".pw-details", **attributes)


def relation(step: Step) -> str:
    if step.retry_of:
        return f"retry of #{step.retry_of}"
    return f"branch beside #{step.branches_from}" if step.branches_from else ""


def _cells(step: Step, longest: int) -> list[Html]:
    detail = step.request.detail
    paths = [edit.path for found in step.occurrences for edit in found.edits]
    number = request_link(step.number, step.number, style="cover", aria_label=f"Request {step.number}")
    sent = [tag("td", muted("body not captured"), colspan="3")]
    if detail.shape:
        sent = [
            tag("td", _version(step.system, any(path.startswith("system") for path in paths))),
            tag("td", _version(step.tools, any(path.startswith("tools") for path in paths))),
            tag("td.wide", _messages(detail.shape, longest, paths)),
        ]
    verdict = badge(detail.verdict, f"status {detail.status}" if detail.verdict == "error" and detail.status else "")
    badges = [occurrence_badge(found) for found in step.occurrences]
    # Other kinds than breaks are stored in full only the first time in each conversation.
    repeated = {kind for kind, _ in detail.findings} - {"edit", *[found.kind for found in step.occurrences]}
    badges += map(badge, sorted(repeated))
    notes = separated((relation(step), "count_tokens" if detail.operation == "count_tokens" else ""), ", ")
    outcome = separated(badges if step.new_break else [verdict, *badges], " ")
    return [
        tag("td.number", number),
        tag("td.number", detail.turn),
        *sent,
        tag("td", outcome, tag("div.muted.tight", notes) if notes else ""),
    ]


def _state(step: Step) -> str:
    detail = step.request.detail
    if detail.break_id:
        return "edit"
    if any(kind != "edit" for kind, _ in detail.findings):
        return "other"
    return {"mismatch": "stale", "predicted_mismatch": "stale", "error": "failed"}.get(detail.verdict, "sent")


def _messages_of(step: Step) -> int:
    return step.request.detail.shape.messages if step.request.detail.shape else 0


def _longest(steps: list[Step]) -> int:
    return max(map(_messages_of, steps)) or 1


def _bands(versions: list[str]) -> Html:
    runs = ((version, len(list(run))) for version, run in groupby(versions))
    bands = (tag("span", tag("b", version), style=f"flex:{length}", title=version) for version, length in runs)
    return tag("div.bands", *bands)


def _legend(meanings: dict[str, str]) -> Html:
    return tag("div.legend", *(tag("span", tag(f"i.{style}"), words) for style, words in meanings.items()))


def _version(letter: str, is_edited: bool) -> Html:
    return tag("span.version.edit", letter, title=_EDIT) if is_edited else tag("span.version.sent", letter)


def _messages(shape: Shape, longest: int, paths: list[str]) -> Html:
    def stretch(style: str, first: int, last: int) -> Html:
        return tag(f"i.{style}", style=f"left:{first / longest:.3%};width:{(last - first + 1) / longest:.3%}")

    marks = [stretch("sent", 0, shape.messages - 1)]
    if shape.stale_blocks:
        marks.append(stretch("stale", shape.first_stale_message, shape.last_stale_message))
    edited = {min(int(index[1]), shape.messages - 1) for path in paths if (index := _MESSAGE_INDEX.match(path))}
    marks += [stretch("edit", position, position) for position in sorted(edited)]
    return tag(
        "div.track.ticked" if longest <= _MAX_TICKS else "div.track",
        *marks,
        style=f"--pw-tick:{1 / longest:.4%}",
        role="img",
        aria_label=f"{count_of(shape.messages, 'message')}, {count_of(shape.stale_blocks, 'stale thinking block')}",
    )
