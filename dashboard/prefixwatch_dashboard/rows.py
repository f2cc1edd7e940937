"""The list of findings, as several pages show it."""

import pandas as pd

from prefixwatch.insights.cost_words import wasted_money
from prefixwatch.insights.finding import Finding
from prefixwatch.insights.words import ago, money, releases
from prefixwatch_dashboard import parts, url
from prefixwatch_dashboard.markup import Html, link, muted, name, separated, show, tag
from prefixwatch_dashboard.view import View


def finding_rows(view: View, findings: list[Finding]) -> None:
    trends = view.findings_over_time([finding.id for finding in findings], ["occurrences"])
    show(*(_row(view, finding, trends[trends["name"] == finding.id]) for finding in findings))


def _row(view: View, finding: Finding, trend: pd.DataFrame) -> Html:
    title = link(url.to("finding", id=finding.id), finding.title, style="link.title")
    edit = finding.edit
    about = tag(
        "div",
        tag("div", title, " ", parts.kind(finding)),
        tag("div.line", tag("strong", name(finding.integration)), " ", parts.edit_line(edit), title=edit.detail),
        tag("div.line", parts.status(finding), " ", muted(_seen(finding))),
    )
    at_risk = finding.at_risk_tokens and not finding.lost_tokens
    figures = (
        _sparkline(view, trend) if view.has_times else tag("div"),
        _figure(f"{finding.conversations:,}", "conversations"),
        _figure(f"{finding.failed_requests:,}", "got a 400"),
        _figure(f"{finding.at_risk_tokens:,}", "tokens at risk")
        if at_risk
        else _figure(f"{finding.lost_tokens:,}", "tokens lost"),
        _figure(wasted_money([finding]), "cache wasted"),
    )
    return tag("article.finding", about, tag("div.figures", *figures))


def _seen(finding: Finding) -> Html:
    seen = parts.when(finding.example)
    if finding.time_is_known:
        seen = f"last seen {ago(finding.last_seen)}, first {ago(finding.first_seen)}"
    return separated((seen, f"in {releases(finding)}" if finding.releases else ""))


def _figure(figure: str, meaning: str) -> Html:
    is_zero = figure in ("0", money(0))
    return tag("div.number", muted(figure) if is_zero else tag("strong", figure), tag("div.muted", meaning))


def _sparkline(view: View, trend: pd.DataFrame) -> Html:
    axis, highest = view.axis, max(trend["occurrences"], default=0)
    bars = (
        tag(
            "i",
            style=f"left:{(start - axis.since) / axis.length:.1%};width:{0.8 * (end - start) / axis.length:.1%};"
            f"height:{count / highest:.0%}",
        )
        for start, end, count in zip(trend["start"], trend["end"], trend["occurrences"], strict=True)
        if count
    )
    return tag("div.spark", *bars, role="img", aria_label="Occurrences over time")
