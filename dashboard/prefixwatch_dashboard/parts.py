"""Pieces that several pages show: an edit, an occurrence's facts, a status, notices."""

from collections.abc import Iterable
from datetime import UTC, datetime

from prefixwatch.insights import words
from prefixwatch.insights.excerpt import Piece, excerpt_of
from prefixwatch.insights.findings import Finding
from prefixwatch.insights.notices import Notice
from prefixwatch.model.edit import Edit, Part
from prefixwatch.model.occurrence import Caller, Occurrence
from prefixwatch.store.conversations import StoredRequest
from prefixwatch_dashboard import url
from prefixwatch_dashboard.markup import Html, banner, chip, facts, join, link, muted, name, separated, show, tag
from prefixwatch_dashboard.view import View

_TONES = {
    **dict.fromkeys(("rejected", "corrupted", "back", "new", "not ready"), "red"),
    **dict.fromkeys(("mismatch", "dropped", "allowed", "ongoing"), "amber"),
    **dict.fromkeys(("predicted", "predicted_mismatch"), "violet"),
    **dict.fromkeys(("latent", "stripped", "routing"), "blue"),
    **dict.fromkeys(("clean", "predicted_clean", "gone", "ready"), "green"),
}
_KINDS = {
    "latent": "The history was edited with no thinking to lose. It misses the cache now, and will break with thinking.",
    "stripped": "The client didn't send thinking back. The API doesn't report this.",
    "routing": "The API dropped thinking for the model, the account or the user.",
    "corrupted": "A block didn't come back as it was received, so the API answers with a 400.",
}
# An edit of these causes has only the first block of the messages concerned.
_OF_WHOLE_MESSAGES = ("rolling_truncation", "tail_kept", "compaction_summary")


def badge(state: str, text: str = "") -> Html:
    return chip(text or state.replace("_", " "), _TONES.get(state, "grey"))


def status(finding: Finding) -> Html:
    return badge(finding.status, finding.status_words)


def kind(finding: Finding) -> Html:
    """Empty for an edit, which most findings are."""
    return Html() if finding.kind == "edit" else chip(finding.kind, "blue", _KINDS.get(finding.kind))


def occurrence_badge(found: Occurrence) -> Html:
    return badge(found.outcome or "", f"break: {found.outcome}") if found.kind == "edit" else badge(found.kind)


def conversation_address(found: Occurrence) -> str:
    return url.to("conversation", id=found.conversation or found.id, at=found.id)


def conversation_link(found: Occurrence) -> Html:
    return link(conversation_address(found), name(found.conversation_name or found.conversation or found.id))


def position(file: str, request: int | None, line: int) -> str:
    return f"{file}:{line}" if line else f"{file}, request {request}" if request else file


def when(found: Occurrence) -> str:
    """A capture may give no times, and then its place in the file stands in."""
    return words.moment(found.time) if found.time_is_known else position(found.file, found.request, found.line)


def request_time(request: StoredRequest) -> str:
    if request.detail.time_is_known:
        return f"{datetime.fromtimestamp(request.time, UTC):%Y-%m-%d %H:%M:%S} UTC"
    return position(*request.detail.position) if request.detail.position else "an unknown time"


def edit_line(edit: Edit) -> Html:
    return join((tag("code", edit.path), " ", edit.detail))


def edit_card(edit: Edit, view: View, integration: str) -> Html:
    if not (edit.before or edit.after):
        return tag("div.card", tag("p", edit_line(edit)))
    excerpt = excerpt_of(edit, view.queries, context=120, limit=2400)
    before, after = (_marked(excerpt.before, "del"), _marked(excerpt.after, "ins")) if excerpt else ("", "")
    note: object = "" if excerpt else "No text is stored for this edit. Content capture, which is opt-in, keeps it."
    if excerpt and integration == view.opted_in:
        note = join((chip("opted in", "violet"), f" {integration} has content capture on. By default no text is kept."))
    return tag(
        "div.card",
        tag("p", edit_line(edit)),
        _side("Before", edit, edit.before, before),
        _side("After", edit, edit.after, after),
        tag("p.muted", note) if note else "",
    )


def occurrence_facts(found: Occurrence, *more: tuple[str, object]) -> Html:
    producer, breaker = _caller(found.produced_by), _caller(found.broken_by)
    callers = [("Produced by", producer), ("Broken by" if found.kind == "edit" else "Replayed by", breaker)]
    return facts(
        [
            ("Result", words.result(found)),
            ("Cost", words.cost(found)),
            ("In the capture", position(found.file, found.request, found.line) if found.time_is_known else ""),
            *([("Sent by", breaker)] if producer in (breaker, "") else callers),
            ("Trigger", words.trigger(found)),
            ("Suspects", "; ".join(found.suspects)),
            ("API's hint", found.hint),
            *more,
        ]
    )


def notices(items: Iterable[Notice]) -> None:
    if banners := [banner("amber", tag("strong", name(each.integration)), ": ", each.message) for each in items]:
        show(*banners)


def _caller(who: Caller | None) -> Html:
    """The application's frames, innermost first, since that one is often a shared helper."""
    if who is None:
        return Html()
    frames = [tag("div.frame", frame) for frame in (who.call_site, *who.outer_frames) if frame]
    about = separated((who.framework.replace("/", " "), who.release and f"release {who.release}"))
    return join((*frames, tag("div", about) if about else ""))


def _side(side: str, edit: Edit, part: Part | None, text: object) -> Html:
    about = f"{part.type}, {part.size:,} bytes" if part else "not there"
    if part and edit.cause in _OF_WHOLE_MESSAGES:
        about = f"the first block of these messages: {about}"
    return join((tag("div", muted(f"{side} · {about}")), tag("pre.text", text) if text else ""))


def _marked(pieces: list[Piece], element: str) -> Html:
    return join(tag(element, text) if changed else text for text, changed in pieces)
