"""What an upgrade would break, and what lost thinking costs today."""

from typing import Any

from prefixwatch import frames
from prefixwatch.insights.cost_words import still_at_risk
from prefixwatch.insights.evidence import STATES
from prefixwatch.insights.finding import Finding
from prefixwatch.insights.readiness import Enforcement, Readiness
from prefixwatch.insights.releases import ENOUGH_CONVERSATIONS
from prefixwatch.insights.report import Report
from prefixwatch.text import count_of
from prefixwatch_dashboard import parts, tables, url
from prefixwatch_dashboard.markup import Html, heading, link, muted, name, separated, show, tag
from prefixwatch_dashboard.rows import finding_rows
from prefixwatch_dashboard.view import View

_FINDINGS_SHOWN = 8


def draw(view: View) -> None:
    view.title("Readiness")
    report = view.report
    findings = {finding.id: finding for finding in report.findings}
    show(
        tag(
            "p.muted",
            "Newer models and accounts answer an edited history with a 400. A running release is ready when none of "
            f"its conversations broke, of at least {ENOUGH_CONVERSATIONS} that were long enough to show a known fault.",
        )
    )
    _releases(report, findings, is_partial=view.is_partial)
    blockers = {id: findings[id] for each in report.readiness for id in each.fix_first}
    if blockers:
        heading("Fix these before upgrading")
        finding_rows(view, sorted(blockers.values(), key=lambda finding: -finding.conversations)[:_FINDINGS_SHOWN])
    if latent := {id: findings[id] for each in report.readiness for id in each.latent}:
        heading("Latent edits", "They break nothing today, and will once thinking is replayed across them.")
        finding_rows(view, list(latent.values())[:_FINDINGS_SHOWN])
    _enforcement(report)
    _cost(report)
    parts.notices(report.notices)


def _releases(report: Report, findings: dict[str, Finding], *, is_partial: bool) -> None:
    def next_step(row: Any) -> Html:
        first = [link(url.to("finding", id=id), findings[id].title) for id in row.fix_first[:1]]
        more = muted(f"and {len(row.fix_first) - 1:,} more") if len(row.fix_first) > 1 else ""
        # With a finding to fix, the first reason only repeats the share.
        reasons = [tag("div.wraps", each) for each in row.reasons[len(first) :]]
        return separated((*first, more, *reasons, *[tag("div.muted.wraps", each) for each in row.notes]), " ")

    def state(row: Any) -> Html:
        latent = tag("div.muted", count_of(len(row.latent), "latent edit")) if row.latent else ""
        is_doubtful = is_partial and row.state == "ready"
        return separated((parts.badge("ready in what was read" if is_doubtful else row.state), latent), " ")

    rows = sorted(report.readiness, key=lambda each: (STATES.index(each.state), -(each.share or 0)))
    columns = (
        tables.names("Integration", "integration"),
        tables.Column("Release", lambda row: name(row.release) if row.release else muted("no label")),
        tables.Column("State", state),
        tables.shares(
            "Conversations broken", "share", lambda row: (row.broken_conversations, row.judged_conversations)
        ),
        tables.Column("What to do", next_step),
    )
    tables.table("readiness", frames.of_structs(Readiness, rows), columns)


def _enforcement(report: Report) -> None:
    heading("Enforcement seen", "What the API did with a mismatch when the request left it to decide.")
    columns = (
        tables.names("Account", "account"),
        tables.names("Model", "model"),
        tables.Column("Seen", lambda row: row.seen),
        tables.counts("Rejected", "rejected_by_default"),
        tables.counts("Allowed", "allowed"),
        tables.shares(
            "Our predictions agreed", "agreement", lambda row: (row.predictions_agreed, row.predictions_checked)
        ),
    )
    tables.table("enforcement", frames.of_structs(Enforcement, report.enforcement), columns)


def _cost(report: Report) -> None:
    heading(
        "Tokens lost",
        "Thinking tokens are estimates: each response's reported total, shared among its blocks. Wasted cache tokens "
        "were written again because of a finding.",
    )
    counts = {
        "To breaks": "lost_tokens",
        "At risk": "at_risk_tokens",
        "Stripped": "stripped_tokens",
        "To routing": "routed_tokens",
        "Corrupted": "corrupted_tokens",
        "Cache wasted": "wasted_cache_tokens",
    }
    columns = [tables.names("Integration", "integration"), *(tables.counts(*each) for each in counts.items())]
    tallies = report.by["integration"]
    frame = frames.of_rates("integration", tallies).assign(at_risk_tokens=list(map(still_at_risk, tallies.values())))
    tables.table("cost", frame[["integration", *counts.values()]], columns)
