"""One row for each thing to fix."""

from collections import Counter

import streamlit as st

from prefixwatch.insights.findings import Finding
from prefixwatch.insights.words import ago, moment
from prefixwatch.text import count_of
from prefixwatch_dashboard import parts
from prefixwatch_dashboard.markup import Html, heading, muted, show, tag
from prefixwatch_dashboard.tables import download
from prefixwatch_dashboard.view import View

_PAGE_SIZE = 20
_RELEASES_SHOWN = 3
_CSV_FIELDS = (
    "id",
    "integration",
    "cause",
    "place",
    "status_words",
    "breaks",
    "conversations",
    "lost_tokens",
    "at_risk_tokens",
)


def draw(view: View) -> None:
    heading(
        "Findings",
        "One row for each thing to fix, ranked by the reasoning that it lost. Tokens are estimates.",
        level=1,
    )
    findings = view.report.findings
    if not findings:
        judged = view.report.totals.judged
        heading(
            "Nothing to fix" if judged else "Nothing was judged",
            f"No break among {count_of(judged, 'judged request')}.",
        )
        return
    asked = st.query_params.get("start", "")
    start = min(int(asked), len(findings) - 1) if asked.isdecimal() and len(asked) < 10 else 0
    finding_rows(view, findings[start : start + _PAGE_SIZE])
    with st.container(horizontal=True):
        if start:
            view.link("findings", "Previous", ":material/arrow_back:", start=str(max(0, start - _PAGE_SIZE)))
        if start + _PAGE_SIZE < len(findings):
            view.link("findings", "Next", ":material/arrow_forward:", start=str(start + _PAGE_SIZE))
        rows = [
            (
                *(getattr(each, name) for name in _CSV_FIELDS),
                moment(each.first_seen),
                moment(each.last_seen),
                " ".join(each.releases),
            )
            for each in findings
        ]
        download(
            "findings",
            (*(name.removesuffix("_words") for name in _CSV_FIELDS), "first_seen", "last_seen", "releases"),
            rows,
        )


def finding_rows(view: View, findings: list[Finding]) -> None:
    trends: Counter[tuple[str, int]] = Counter()
    for finding_id, start, outcomes in view.queries.finding_trends(
        view.where, view.periods.step, [f.id for f in findings]
    ):
        trends[finding_id, start] = sum(outcomes.values())
    with st.container(gap=None):
        for finding in findings:
            with st.container(key=f"finding-{finding.id}", gap=None):
                about, figures = st.columns([6, 5], vertical_alignment="center")
                with about, st.container(gap=None):
                    view.link("finding", f"**{finding.title}**", id=finding.id)
                    _describe(finding)
                with figures:
                    show(
                        tag(
                            "div.row",
                            _sparkline([trends[finding.id, start] for start in view.periods.starts]),
                            _figure(finding.conversations, "conversations"),
                            _figure(finding.lost_tokens, "tokens lost"),
                            _figure(finding.at_risk_tokens, "at risk"),
                        )
                    )


def _describe(finding: Finding) -> None:
    edit, releases = finding.example.first_edit, finding.releases
    named = ", ".join(releases[-_RELEASES_SHOWN:]) + (" and earlier" if len(releases) > _RELEASES_SHOWN else "")
    seen = f"first seen {ago(finding.first_seen)}, last {ago(finding.last_seen)}" + (f" · in {named}" if named else "")
    show(
        tag("div", tag("strong", finding.integration), " ", tag("code", edit.path), " ", edit.detail),
        tag("div", parts.status(finding), " ", muted(seen)),
    )


def _figure(number: int, name: str) -> Html:
    return tag("div.number", tag("strong", f"{number:,}") if number else muted("0"), tag("div.muted", name))


def _sparkline(counts: list[int]) -> Html:
    highest = max(counts, default=0) or 1
    bars = (tag("i", style=f"height:{max(10, count * 100 // highest) if count else 0}%") for count in counts)
    return tag("div.spark", *bars, role="img", aria_label="Breaks over time")
