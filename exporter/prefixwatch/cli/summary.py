"""Prints `report`."""

from collections.abc import Iterable, Sequence
from textwrap import fill, indent

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from prefixwatch.insights import cost_words, words
from prefixwatch.insights.diagnostics import finding_as_markdown, print_stored_finding
from prefixwatch.insights.evidence import STATES
from prefixwatch.insights.finding import Finding
from prefixwatch.insights.report import Report
from prefixwatch.insights.words import percent
from prefixwatch.model.tally import Tally
from prefixwatch.store.queries import Filter, Queries
from prefixwatch.text import count_of

_ROWS_SHOWN = 15
_FINDINGS_SHOWN = 10
_STYLES = dict(zip(STATES, ("bold red", "bold yellow", "bold green"), strict=True))


def print_report(console: Console, report: Report, queries: Queries, where: Filter) -> None:
    """What to fix comes first, then whether each release is ready, and then the rates."""
    if report.simulated:
        console.print("This is simulated traffic.\n", style="bold yellow")
    _print_headline(console, report)
    to_fix = [finding for finding in report.findings if not (finding.ignored or finding.is_over)]
    print_findings(console, to_fix[:_FINDINGS_SHOWN], queries, where)
    for heading, rest in (
        ("more findings", to_fix[_FINDINGS_SHOWN:]),
        ("gone", [finding for finding in report.findings if finding.is_over]),
        ("ignored", [finding for finding in report.findings if finding.ignored]),
    ):
        rows = [(each.id, each.integration, each.kind, each.cause, _status(each)) for each in rest]
        _table(console, (heading, "integration", "kind", "cause", "status"), rows)
    _print_readiness(console, report)
    _print_rates(console, report)
    for notice in report.notices:
        console.print(Text.assemble((f"note[{notice.kind}]", "bold cyan"), f": {notice.integration}: {notice.message}"))


def print_findings(console: Console, findings: list[Finding], queries: Queries, where: Filter) -> None:
    for finding in findings:
        print_stored_finding(console, finding, queries, where)


def print_markdown(console: Console, report: Report, queries: Queries, where: Filter) -> None:
    parts = [finding_as_markdown(each, queries, where) for each in report.findings[:_FINDINGS_SHOWN]]
    if unlisted := len(report.findings) - len(parts):
        parts.append(f"{count_of(unlisted, 'more finding')}: see `prefixwatch report --json`.\n")
    console.out("\n".join(parts) or f"No finding in {count_of(report.totals.requests, 'request')}.\n", end="")


def _print_headline(console: Console, report: Report) -> None:
    totals = report.totals
    console.print(
        f"{count_of(totals.requests, 'request')}, {count_of(totals.breaks, 'break')}, {words.broken(totals)}",
        style="bold",
    )
    if report.since is not None or report.until is not None:
        console.print(f"Counted {words.time_range(report.since, report.until)}, and conversations by when they began.")
    console.print()


def _print_readiness(console: Console, report: Report) -> None:
    causes = {finding.id: finding.cause for finding in report.findings}
    rows = sorted(report.readiness, key=lambda each: STATES.index(each.state))
    for row in rows[:_ROWS_SHOWN]:
        release = f"{row.integration}, release {row.release}" if row.release else row.integration
        console.print(Text.assemble((row.state, _STYLES[row.state]), f": {release}"), soft_wrap=True)
        lines = [*(row.reasons or [f"None of {row.judged_conversations:,} judged conversations broke."]), *row.notes]
        for label, ids in (("Fix first", row.fix_first), ("Latent", row.latent)):
            lines += [f"{label}: {', '.join(f'{causes[each]} ({each})' for each in ids[:2])}."] if ids else []
        console.print(indent(fill(" ".join(lines), console.width - 2, break_on_hyphens=False), "  "), soft_wrap=True)
    console.print(f"and {len(rows) - _ROWS_SHOWN:,} more\n" if len(rows) > _ROWS_SHOWN else "")


def _print_rates(console: Console, report: Report) -> None:
    """A dimension with one value would only repeat the totals."""
    headings = ("requests", "mismatch rate", "predicted rate", "conversations broken", "coverage", "cache hits")
    splits = {name: tallies for name, tallies in report.by.items() if len(tallies) > 1}
    for name, tallies in (splits or {"model": report.by["model"]}).items():
        _table(console, (name, *headings), [(value, *_rates(tally)) for value, tally in tallies.items()])
    entries = [(each.type, each.reason, f"{each.count:,}") for each in report.input_transformations]
    _table(console, ("entry type", "reason", "count"), entries)
    enforcement = [
        (each.account, each.model, each.seen, _share(each.predictions_agreed, each.predictions_checked))
        for each in report.enforcement
    ]
    _table(console, ("account", "model", "enforcement", "predictions agreed"), enforcement)
    totals = report.totals
    thinking = {
        "lost to breaks": totals.lost_tokens,
        "at risk": cost_words.still_at_risk(totals),
        "stripped by clients": totals.stripped_tokens,
        "dropped in routing": totals.routed_tokens,
        "corrupted": totals.corrupted_tokens,
    }
    if amounts := [f"{tokens:,} {fate}" for fate, tokens in thinking.items() if tokens]:
        console.print(f"Estimated thinking tokens: {', '.join(amounts)}.", soft_wrap=True)
    console.print(cost_words.cache_hits(totals), soft_wrap=True)


def _status(finding: Finding) -> str:
    if not (ignored := finding.ignored):
        return finding.status_words
    return f"until {words.moment(ignored.until)}: {ignored.reason}" if ignored.until else ignored.reason


def _share(part: int, whole: int) -> str:
    return f"{percent(part / whole)} ({part:,}/{whole:,})" if whole else percent(None)


def _rates(tally: Tally) -> tuple[str, ...]:
    return (
        f"{tally.requests:,}",
        _share(tally.mismatch, tally.mismatch + tally.clean),
        _share(tally.predicted_mismatch, tally.predicted_mismatch + tally.predicted_clean),
        _share(tally.broken_conversations, tally.judged_conversations),
        percent(tally.coverage),
        percent(tally.cache_hit_rate),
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
