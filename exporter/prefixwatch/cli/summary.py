"""Prints `report`."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from prefixwatch.insights.diagnostics import print_break
from prefixwatch.insights.findings import Finding
from prefixwatch.insights.report import Report
from prefixwatch.insights.words import moment, percent
from prefixwatch.model.tally import Tally
from prefixwatch.store.queries import Filter, Queries
from prefixwatch.text import count_of

_ROWS_SHOWN = 15
_FINDINGS_SHOWN = 10


def print_report(console: Console, report: Report, queries: Queries, where: Filter) -> None:
    totals = report.totals
    if report.simulated:
        console.print("This is simulated traffic.\n", style="bold yellow")
    if not (totals.requests or totals.breaks):
        console.print(
            "No traffic here. Attach with prefixwatch.instrument(), `prefixwatch run` or `prefixwatch proxy`."
        )
        return
    console.print(
        f"{count_of(totals.requests, 'request')}, {count_of(totals.breaks, 'break')}, "
        f"{totals.broken_conversations:,} of {count_of(totals.conversations, 'conversation')} broken",
        style="bold",
    )
    console.print(
        f"Estimated thinking tokens: {totals.lost_tokens:,} lost to breaks, {totals.stripped_tokens:,} stripped by "
        f"clients, {totals.at_risk_tokens:,} at risk.\nCache tokens written by breaking requests: "
        f"{totals.cache_write_tokens:,}.\n"
    )
    for name, tallies in report.by.items():
        headings = (name, "requests", "mismatch rate", "predicted rate", "conversations broken", "coverage")
        _table(console, headings, [(value, *_rates(tally)) for value, tally in tallies.items()])
    entries = [(each.type, each.reason, f"{each.count:,}") for each in report.input_transformations]
    _table(console, ("entry type", "reason", "count"), entries)

    for finding in report.findings[:_FINDINGS_SHOWN]:
        example = next(iter(queries.breaks(where, 1, finding.id)), finding.example)
        print_break(console, example, queries, _about(finding), f"{finding.title}, in {finding.integration}")
    if len(report.findings) > _FINDINGS_SHOWN:
        console.print(f"{count_of(len(report.findings) - _FINDINGS_SHOWN, 'more finding')}: see --json or the app.\n")

    causes = {finding.id: finding.cause for finding in report.findings}
    readiness = [
        (
            each.integration,
            each.state,
            _share(each.would_be_rejected, each.conversations) if each.share is not None else "not enough evidence",
            ", ".join(dict.fromkeys(causes[finding] for finding in each.fix_first[:2])),
        )
        for each in report.readiness
    ]
    _table(console, ("integration", "for enforcement", "would get a 400", "fix first"), readiness)
    enforcement = [
        (each.account, each.model, each.seen, _share(each.predictions_agreed, each.predictions_checked))
        for each in report.enforcement
    ]
    _table(console, ("account", "model", "enforcement", "predictions agreed"), enforcement)
    for notice in report.notices:
        console.print(Text.assemble((f"note[{notice.kind}]", "bold cyan"), f": {notice.integration}: {notice.message}"))


def _about(finding: Finding) -> list[tuple[str, str]]:
    outcomes = ", ".join(f"{number:,} {outcome}" for outcome, number in finding.outcomes.items())
    return [
        ("status", f"{finding.status_words}; seen from {moment(finding.first_seen)} to {moment(finding.last_seen)}"),
        ("releases", ", ".join(finding.releases)),
        (
            "in all",
            f"{count_of(finding.breaks, 'break')} ({outcomes}) in {count_of(finding.conversations, 'conversation')}; "
            f"an estimated {finding.lost_tokens:,} thinking tokens lost and {finding.at_risk_tokens:,} at risk",
        ),
    ]


def _share(part: int, whole: int) -> str:
    return f"{percent(part / whole)} ({part:,}/{whole:,})" if whole else percent(None)


def _rates(tally: Tally) -> tuple[str, ...]:
    return (
        f"{tally.requests:,}",
        _share(tally.mismatch, tally.mismatch + tally.clean),
        _share(tally.predicted_mismatch, tally.predicted_mismatch + tally.predicted_clean),
        _share(tally.broken_conversations, tally.conversations),
        percent(tally.coverage),
    )


def _table(console: Console, headings: Iterable[str], rows: Sequence[Sequence[str]]) -> None:
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows[:_ROWS_SHOWN]:
        table.add_row(*map(Text, row))
    console.print(table)
    console.print(f"and {len(rows) - _ROWS_SHOWN:,} more\n" if len(rows) > _ROWS_SHOWN else "")
