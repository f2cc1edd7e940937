"""One row for each thing to fix."""

from collections import Counter

from prefixwatch import frames
from prefixwatch.insights import words
from prefixwatch.insights.finding import ORDERS, Finding, Order, ranked
from prefixwatch.model.causes import KINDS
from prefixwatch_dashboard import url
from prefixwatch_dashboard.markup import Html, heading, link, muted, name, pager, separated, show, tabs, tag
from prefixwatch_dashboard.rows import finding_rows
from prefixwatch_dashboard.tables import download
from prefixwatch_dashboard.view import View

_PAGE_SIZE = 20
_ORDERS: dict[Order, tuple[str, str]] = {
    "harm": ("Harm", "Failed requests first, and then reasoning lost. Those that are gone come last."),
    "money": ("Money", "By the cache writes that each finding wasted, at list prices."),
    "reasoning": ("Reasoning lost", "By thinking tokens lost, and then by those at risk."),
}


def draw(view: View) -> None:
    view.title("Findings")
    order = url.choice("sort", ORDERS, ORDERS[0])
    causes, kinds, shows_ignored = url.values("cause"), url.values("kind"), url.value("status") == "ignored"
    in_view = [each for each in ranked(view.report.findings, order) if not causes or each.cause in causes]
    findings = [each for each in in_view if bool(each.ignored) == shows_ignored and (not kinds or each.kind in kinds)]
    sorts = [(f"By {text.lower()}", url.changed(sort=key), key == order) for key, (text, _) in _ORDERS.items()]
    show(tag("div.toolbar", _kind_tabs(in_view, kinds, shows_ignored), tabs("Sort", sorts)))
    if causes or len(kinds) > 1:
        chosen = separated((tag("code", name(each)) for each in (*causes, *kinds)), " ")
        show(muted("Only "), chosen, " ", link(url.changed(cause=None, kind=None), "Clear", stay=True))
    if not findings:
        _nothing(view, is_narrowed=bool(causes or kinds or shows_ignored))
        return
    show(muted(_ORDERS[order][1], " Thinking tokens are estimates."))
    start = url.number("start") or 0
    start = start if start < len(findings) else 0
    end = min(start + _PAGE_SIZE, len(findings))
    finding_rows(view, findings[start:end])
    previous = url.changed(start=max(0, start - _PAGE_SIZE)) if start else None
    following = url.changed(start=end) if end < len(findings) else None
    show(pager(f"{start + 1:,} to {end:,} of {len(findings):,}", previous, following, stay=False))
    download("findings", len(findings), lambda: frames.of_findings(findings).drop(columns="example"))


def _kind_tabs(findings: list[Finding], kinds: tuple[str, ...], shows_ignored: bool) -> Html:
    counts = Counter(finding.kind for finding in findings if not finding.ignored)
    ignored = len(findings) - counts.total()

    def tab(text: str, count: int, is_present: bool, **wanted: str) -> tuple[Html, str, bool]:
        address = url.changed(**{"kind": None, "status": None} | wanted)
        return separated((text, muted(f"{count:,}")), " "), address, is_present

    options = [tab("All", counts.total(), not (kinds or shows_ignored))]
    options += [
        tab(kind.capitalize(), counts[kind], kinds == (kind,), kind=kind)
        for kind in KINDS
        if counts[kind] or kind in kinds
    ]
    if ignored or shows_ignored:
        options.append(tab("Ignored", ignored, shows_ignored, status="ignored"))
    return tabs("Kind", options)


def _nothing(view: View, *, is_narrowed: bool) -> None:
    judged = words.judged(view.report.totals)
    if is_narrowed:
        heading("No such finding in this range", judged)
    elif view.report.findings:
        heading("Every finding in this range is ignored", judged)
    else:
        heading(view.no_findings_words, judged)
