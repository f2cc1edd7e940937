"""What an upgrade would break, and what edits cost today."""

from prefixwatch_dashboard import parts
from prefixwatch_dashboard.markup import heading, muted
from prefixwatch_dashboard.tables import Cell, Share, Styled, table
from prefixwatch_dashboard.view import View
from prefixwatch_dashboard.views.findings import finding_rows

_BLOCKERS_SHOWN = 8


def draw(view: View) -> None:
    report = view.report
    heading(
        "Readiness",
        "Newer models and accounts answer an edited history with a 400. This is the share of each integration's "
        "conversations that would get one, going by the breaks that were allowed, predicted or already rejected. "
        "Only releases that ran in the range's last day count.",
        level=1,
    )
    findings = {finding.id: finding for finding in report.findings}
    rows: list[tuple[Cell, ...]] = [
        (
            each.integration,
            Styled(each.state, parts.badge(each.state)),
            Share(each.would_be_rejected, each.conversations if each.share is not None else 0),
            each.judged_conversations,
            findings[each.fix_first[0]].title if each.fix_first else _nothing_open(each.would_be_rejected),
        )
        for each in sorted(report.readiness, key=lambda each: -(each.share or 0))
    ]
    table("readiness", ("Integration", "State", "Would get a 400", "Conversations judged", "Fix first"), rows)
    if blockers := [findings[finding] for each in report.readiness for finding in each.fix_first]:
        heading("Fix these before upgrading")
        finding_rows(view, sorted(blockers, key=lambda finding: -finding.conversations)[:_BLOCKERS_SHOWN])

    heading("Enforcement seen", "What the API did with a mismatch when the request left it to decide.")
    table(
        "enforcement",
        ("Account", "Model", "Seen", "Rejected", "Allowed", "Predictions that agreed with the API"),
        [
            (
                e.account,
                e.model,
                e.seen,
                e.rejected_by_default,
                e.allowed,
                Share(e.predictions_agreed, e.predictions_checked),
            )
            for e in report.enforcement
        ],
    )
    heading(
        "Cost",
        "Thinking tokens are estimates: each response's reported total, shared among its blocks. Stripped thinking is "
        "what a client left out of its replay, which the API never reports.",
    )
    table(
        "cost",
        (
            "Integration",
            "Tokens lost to breaks",
            "Tokens at risk",
            "Blocks stripped",
            "Tokens stripped",
            "Cache tokens rewritten",
        ),
        [
            (name, t.lost_tokens, t.at_risk_tokens, t.stripped_blocks, t.stripped_tokens, t.cache_write_tokens)
            for name, t in report.by["integration"].items()
        ],
    )
    parts.notices(report.notices[:20])


def _nothing_open(would_be_rejected: int) -> Cell:
    words = "fixed in a later release" if would_be_rejected else ""
    return Styled(words, muted(words))
