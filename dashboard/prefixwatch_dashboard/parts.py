"""Pieces that several pages show: an edit, a break's facts, a status, notices."""

from collections.abc import Iterable

from prefixwatch.insights import words
from prefixwatch.insights.excerpt import Piece, excerpt_of
from prefixwatch.insights.findings import Finding
from prefixwatch.insights.notices import Notice
from prefixwatch.model.edit import Edit, Part
from prefixwatch.model.observation import Break
from prefixwatch.store.queries import Queries
from prefixwatch_dashboard.markup import Html, chip, facts, join, muted, show, tag

_TONES = {
    **dict.fromkeys(("rejected", "mismatch", "back", "new", "not ready"), "red"),
    **dict.fromkeys(("dropped", "allowed", "ongoing"), "amber"),
    **dict.fromkeys(("predicted", "predicted_mismatch"), "violet"),
    **dict.fromkeys(("clean", "predicted_clean", "gone", "ready"), "green"),
}


def badge(state: str, text: str = "") -> Html:
    return chip(text or state.replace("_", " "), _TONES.get(state, "grey"))


def status(finding: Finding) -> Html:
    return badge(finding.status, finding.status_words)


def edit_card(edit: Edit, queries: Queries) -> Html:
    excerpt = excerpt_of(edit, queries, context=160, limit=2000)
    before, after = (_marked(excerpt.before, "del"), _marked(excerpt.after, "ins")) if excerpt else ("", "")
    sides = (
        [_side("Before", edit.before, before), _side("After", edit.after, after)] if edit.before or edit.after else []
    )
    note = "" if excerpt or not sides else tag("p.muted", "The text itself is shown only with content capture on.")
    return tag("div.card", tag("p", tag("code", edit.path), " ", tag("strong", edit.detail)), *sides, note)


def break_facts(found: Break) -> Html:
    return facts(
        [
            ("Result", f"{found.block or 'A block'} failed, and {words.result(found)}."),
            ("Cost", words.cost(found)),
            ("Produced by", words.caller(found.produced_by)),
            ("Broken by", words.caller(found.broken_by)),
            ("Trigger", words.trigger(found)),
            ("Suspects", "; ".join(found.suspects)),
            ("API's hint", found.hint),
        ]
    )


def notices(items: Iterable[Notice]) -> None:
    if banners := [tag("div.banner.amber", tag("strong", each.integration), ": ", each.message) for each in items]:
        show(*banners)


def _side(name: str, part: Part | None, text: object) -> Html:
    about = f"{part.type}, {part.size:,} bytes" if part else "not there"
    return join((tag("div", muted(f"{name} · {about}")), tag("pre.text", text) if text else ""))


def _marked(pieces: list[Piece], element: str) -> Html:
    return join(tag(element, text) if changed else text for text, changed in pieces)
