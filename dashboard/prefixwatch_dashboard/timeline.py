"""The picture of a conversation: each request against its system prompt, tools and messages."""

import re
from string import ascii_uppercase

from prefixwatch.model.observation import Break, Shape
from prefixwatch.store.queries import StoredRequest
from prefixwatch.text import count_of
from prefixwatch_dashboard.markup import Html, join, muted, tag
from prefixwatch_dashboard.parts import badge

_MESSAGE_INDEX = re.compile(r"messages\.(\d+)")
_MAX_TICKS = 80
_EDIT = "first invalidating edit"


def timeline(rows: list[tuple[int, StoredRequest]], breaks: dict[int, Break], selected: int) -> Html:
    """Each row is a request and its number."""
    shapes = [request.detail.shape for _, request in rows if request.detail.shape]
    longest = max((shape.messages for shape in shapes), default=1) or 1
    systems, tools = _versions([shape.system for shape in shapes]), _versions([shape.tools for shape in shapes])
    body = []
    for number, request in rows:
        detail, found = request.detail, breaks.get(request.detail.break_id)
        path = found.first_edit.path if found else ""
        cells = [
            tag("td", muted("not captured" if detail.verdict != "error" else f"status {detail.status}"), colspan="3")
        ]
        if shape := detail.shape:
            cells = [
                tag("td", _version(systems[shape.system], path.startswith("system"))),
                tag("td", _version(tools[shape.tools], path.startswith("tools"))),
                tag("td.wide", _messages(shape, longest, path)),
            ]
        verdict = badge(found.outcome, f"break: {found.outcome}") if found else badge(detail.verdict)
        notes = (
            "retry" if detail.retry_of else "",
            f"{shape.stripped_blocks} stripped" if shape and shape.stripped_blocks else "",
        )
        note = muted(" " + ", ".join(filter(None, notes)))
        body.append(
            tag(
                "tr.selected" if number == selected else "tr",
                tag("td.number", number),
                *cells,
                tag("td.tight", verdict, note),
            )
        )
    head = tag("tr", *(tag("th", name, scope="col") for name in ("#", "System", "Tools", "Messages", "Verdict")))
    key = (
        tag("span", tag(f"i.{kind}"), words)
        for kind, words in (("sent", "sent"), ("edit", _EDIT), ("stale", "stale thinking"))
    )
    return join((tag("table.table.timeline", tag("thead", head), tag("tbody", *body)), tag("div.legend", *key)))


def _versions(digests: list[int]) -> dict[int, str]:
    """A letter for each distinct value, in order of appearance."""
    return {digest: ascii_uppercase[n] if n < 26 else str(n + 1) for n, digest in enumerate(dict.fromkeys(digests))}


def _version(letter: str, is_edit: bool) -> Html:
    return tag("span.version.edit", letter, title=_EDIT) if is_edit else tag("span.version.sent", letter)


def _messages(shape: Shape, longest: int, edit_path: str) -> Html:
    def stretch(kind: str, first: int, last: int, title: str) -> Html:
        return tag(
            f"i.{kind}", style=f"left:{first / longest:.3%};width:{(last - first + 1) / longest:.3%}", title=title
        )

    marks = [
        stretch(
            "sent",
            0,
            shape.messages - 1,
            f"{count_of(shape.messages, 'message')}, {count_of(shape.thinking_blocks, 'thinking block')}",
        )
    ]
    if shape.stale_blocks:
        title = f"{shape.stale_blocks:,} stale, in messages {shape.first_stale_message} to {shape.last_stale_message}"
        marks.append(stretch("stale", shape.first_stale_message, shape.last_stale_message, title))
    if index := _MESSAGE_INDEX.match(edit_path):
        position = min(int(index[1]), shape.messages - 1)
        marks.append(stretch("edit", position, position, f"{_EDIT}: {edit_path}"))
    return tag(
        "div.track.ticked" if longest <= _MAX_TICKS else "div.track", *marks, style=f"--pw-tick:{1 / longest:.4%}"
    )
