"""Pictures of a conversation: the whole of it at a glance, and each request against what it sent."""

import re
from itertools import groupby
from math import ceil

from prefixwatch.insights.conversation import Effect, Step
from prefixwatch.insights.words import KINDS
from prefixwatch.model.observation import Shape
from prefixwatch.store.conversations import Conversation
from prefixwatch.text import count_of
from prefixwatch_dashboard import url
from prefixwatch_dashboard.markup import Html, chip, join, link, muted, separated, tag
from prefixwatch_dashboard.parts import badge

_MESSAGE_INDEX = re.compile(r"messages\.(\d+)")
_MAX_TICKS = 60
_MAX_BARS = 300
_TURN_LABELS = 8
_EDIT = "edit or loss"
# The most notable first.
_STATES = {
    "edit": "break",
    "rejected": "got a 400",
    "lost": "lost thinking",
    "stale": "still stale",
    "other": "other finding",
    "failed": "failed",
    "sent": "no mismatch seen",
}
_REJECTED_FOR = {"edit": "stale thinking", "corrupted": "corrupted thinking", "routing": "another model's thinking"}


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
    headings = (tag("th", each, scope="col") for each in ("#", "Turn", "System", "Tools", "Messages", "Result"))
    table = tag("table.table.timeline", tag("thead", tag("tr", *headings)), tag("tbody", *body))
    return join((tag("div.scroll", table), _legend({"sent": "sent", "edit": _EDIT, "stale": "stale thinking"})))


def request_link(at: int | str, text: object, style: str = "link", **attributes: str) -> Html:
    """The page scrolls only if the request's details would be out of view, as they are below a narrow timeline."""
    return link(url.changed(at=at), text, style=style, stay=True, data_reveals=".pw-details", **attributes)


def relation(step: Step) -> str:
    if step.retry_of:
        return f"retry of #{step.retry_of}"
    return f"branch beside #{step.branches_from}" if step.branches_from else ""


def results(step: Step) -> Html:
    """A badge for each thing that happened to the request, which links to its finding. A loss replaces the verdict."""
    detail = step.request.detail
    status = f"status {detail.status}" if detail.verdict == "error" and detail.status else ""
    verdict = "" if any(each.result for each in step.effects) else badge(detail.verdict, status)
    return separated((verdict, *(_effect(each, is_break=bool(detail.break_id)) for each in step.effects)), " ")


def harm(conversation: Conversation, steps: list[Step]) -> Html:
    """Breaks are counted in the whole conversation, and requests in the part that is loaded."""
    part = "" if len(steps) == conversation.total else f" of these {len(steps):,}"
    rejected, lost = sum(step.was_rejected for step in steps), sum(step.lost_thinking for step in steps)
    # The break itself may have aged out, or have gone unanalysed.
    is_stale = any(each.kind == "edit" for step in steps for each in step.effects)
    edited = count_of(conversation.breaks, "break") if conversation.breaks else "stale thinking" if is_stale else ""
    others = dict.fromkeys(found.kind for found in conversation.earliest if found.kind != "edit")
    chips = (
        chip(edited, "amber") if edited else "",
        *map(badge, others),
        chip(f"{rejected:,}{part} got a 400", "red") if rejected else "",
        chip(f"{lost:,}{part} lost thinking", "amber") if lost else "",
    )
    return separated(chips, " ") or muted("no break")


def words_for(effect: Effect) -> str:
    if effect.result == "rejected":
        return f"400: {_REJECTED_FOR[effect.kind]}"
    if not effect.result:
        return KINDS[effect.kind]
    blocks = count_of(effect.blocks, "block") if effect.blocks else "thinking"
    if effect.kind == "routing":
        return f"{blocks} lost to routing" + (", predicted" if effect.result == "predicted" else "")
    return f"{blocks} {'stale, ' if effect.result in ('allowed', 'predicted') else ''}{effect.result}"


def _effect(effect: Effect, *, is_break: bool) -> Html:
    words = words_for(effect)
    state = effect.result if effect.kind == "edit" or effect.result == "rejected" else effect.kind
    shown = badge(state, f"break · {words}" if is_break and effect.kind == "edit" else words)
    if not effect.finding:
        return shown
    return link(url.to("finding", id=effect.finding), shown, style="result", title="Open its finding")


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
    notes = separated((relation(step), "count_tokens" if detail.operation == "count_tokens" else ""), ", ")
    return [
        tag("td.number", number),
        tag("td.number", detail.turn),
        *sent,
        tag("td", results(step), tag("div.muted.tight", notes) if notes else ""),
    ]


def _state(step: Step) -> str:
    detail = step.request.detail
    if detail.break_id:
        return "edit"
    if step.was_rejected:
        return "rejected"
    if step.lost_thinking:
        return "lost"
    if step.effects:
        return "stale" if step.effects[0].kind == "edit" else "other"
    return "failed" if detail.verdict == "error" else "sent"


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
