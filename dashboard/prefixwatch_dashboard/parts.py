"""Pieces that several pages show: an edit, an occurrence's facts, a status, notices."""

from collections.abc import Sequence
from datetime import UTC, datetime

from prefixwatch.insights import cost_words, words
from prefixwatch.insights.excerpt import Piece, excerpt_of
from prefixwatch.insights.finding import Finding
from prefixwatch.insights.notices import Notice
from prefixwatch.model.edit import Edit, Part
from prefixwatch.model.occurrence import Occurrence
from prefixwatch.store.conversations import StoredRequest
from prefixwatch.text import count_of
from prefixwatch_dashboard import url
from prefixwatch_dashboard.markup import Html, banner, chip, facts, icon, join, link, muted, name, separated, show, tag
from prefixwatch_dashboard.view import View

_TONES = {
    **dict.fromkeys(("rejected", "corrupted", "back", "new", "not ready"), "red"),
    **dict.fromkeys(("mismatch", "dropped", "allowed", "ongoing"), "amber"),
    **dict.fromkeys(("predicted", "predicted_mismatch"), "violet"),
    **dict.fromkeys(("latent", "stripped", "routing", "cache"), "blue"),
    **dict.fromkeys(("clean", "predicted_clean", "gone", "ready"), "green"),
}
_NAMES_LISTED = 8
# These edits span whole messages, and only the first block of them is stored.
_OF_WHOLE_MESSAGES = ("rolling_truncation", "tail_kept", "compaction_summary")


def badge(state: str, text: str = "") -> Html:
    return chip(text or state.replace("_", " "), _TONES.get(state, "grey"))


def status(finding: Finding) -> Html:
    return badge(finding.status, finding.status_words)


def kind(finding: Finding) -> Html:
    """Empty for an edit, which most findings are."""
    return Html() if finding.kind == "edit" else chip(finding.kind, "blue", finding.explanation)


def occurrence_badge(found: Occurrence) -> Html:
    return badge(found.outcome or "", f"break: {found.outcome}") if found.kind == "edit" else badge(found.kind)


def conversation_address(found: Occurrence) -> str:
    return url.to("conversation", id=found.conversation or found.id, at=found.id)


def conversation_link(found: Occurrence) -> Html:
    return link(conversation_address(found), name(found.conversation_name or found.conversation or found.id))


def position(file: str, request: int | None, line: int) -> str:
    return f"{file}:{line}" if line else f"{file}, request {request}" if request else file


def when(found: Occurrence) -> str:
    """Its time, or its place in the file if the capture gives no times."""
    return words.moment(found.time) if found.time_is_known else position(found.file, found.request, found.line)


def request_time(request: StoredRequest) -> str:
    if request.detail.time_is_known:
        return f"{datetime.fromtimestamp(request.time, UTC):%Y-%m-%d %H:%M:%S} UTC"
    return position(*request.detail.position) if request.detail.position else "an unknown time"


def edit_line(edit: Edit) -> Html:
    return join((tag("code", edit.path), words.detail(edit)))


def edit_card(edit: Edit, view: View, integration: str) -> Html:
    if not (edit.before or edit.after):
        return tag("div.card", tag("p", edit_line(edit)))
    excerpt = excerpt_of(edit, view.queries, context=120, limit=2400)
    before, after = (_marked(excerpt.before, "del"), _marked(excerpt.after, "ins")) if excerpt else ("", "")
    record = tag("code", "prefixwatch run --record FILE -- COMMAND")
    note: object = "" if excerpt else join(("No text is stored for this edit. To see it, run ", record, "."))
    if excerpt and integration == view.opted_in:
        note = join((chip("opted in", "violet"), f" {integration} has content capture on. By default no text is kept."))
    return tag(
        "div.card",
        tag("p", edit_line(edit)),
        _side("Before", edit, edit.before, before),
        _side("After", edit, edit.after, after),
        tag("p.muted", note) if note else "",
    )


def occurrence_facts(found: Occurrence, edit: Edit, *more: tuple[str, object]) -> Html:
    notes = [
        *words.facts(found, edit),
        ("cost", cost_words.cost(found)),
        ("in the capture", position(found.file, found.request, found.line) if found.time_is_known else ""),
        *more,
    ]
    return facts((label[0].upper() + label[1:], note) for label, note in notes)


def notices(items: Sequence[Notice]) -> None:
    """Each kind is said once, with the figures of its busiest integration."""
    by_kind: dict[str, list[Notice]] = {}
    for each in items:
        by_kind.setdefault(each.kind, []).append(each)
    banners = []
    for first, *rest in by_kind.values():
        others = tag("div.muted", "The same goes for ", _integrations(rest), ".") if rest else ""
        banners.append(banner("amber", tag("strong", name(first.integration)), ": ", first.message, others))
    if banners:
        show(*banners)


def link_to_notices(items: Sequence[Notice]) -> None:
    """They are at the foot of the page, and may explain the figures at its top."""
    if items:
        below = link(url.changed(), "Read it", icon("arrow_downward"), stay=True, data_reveals=".pw-notices")
        show(muted("There is a note on how to read the figures of ", _integrations(items), ". "), below)


def _integrations(items: Sequence[Notice]) -> Html:
    names = list(dict.fromkeys(each.integration for each in items))
    more = f"and {len(names) - _NAMES_LISTED:,} more" if names[_NAMES_LISTED:] else ""
    return separated((*map(name, names[:_NAMES_LISTED]), more), ", ")


def _side(side: str, edit: Edit, part: Part | None, text: object) -> Html:
    about = f"{part.type}, {count_of(part.size, 'byte')}" if part else "not there"
    if part and edit.cause in _OF_WHOLE_MESSAGES:
        about = f"the first block of these messages: {about}"
    return join((tag("div", muted(f"{side} · {about}")), tag("pre.text", text) if text else ""))


def _marked(pieces: list[Piece], element: str) -> Html:
    return join(tag(element, text) if changed else text for text, changed in pieces)
