"""Prints `check`."""

from collections import Counter
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from prefixwatch.captures.problems import ONE_REQUEST
from prefixwatch.insights import cost_words, words
from prefixwatch.insights.diagnostics import again, by_finding, print_diagnosis, totals_of
from prefixwatch.insights.report import Report
from prefixwatch.store.occurrences import occurrences_in
from prefixwatch.store.queries import Filter, Queries
from prefixwatch.text import count_of

_RATES_SHOWN = 5


def print_check(console: Console, report: Report, queries: Queries, where: Filter, *, is_complete: bool) -> None:
    """`is_complete`: every request in the files could be read."""
    examples = by_finding(occurrences_in(queries, where, None))
    for finding in report.findings:
        own = [each for each in examples.get(finding.id, ()) if each.kind == finding.kind] or [finding.example]
        first = next((each for each in own if each.edit_of(finding.id).cause == finding.cause), own[0])
        notes = [again(first, [each for each in own if each is not first]), *totals_of(finding)]
        if finding.status in ("gone", "back"):
            notes.append(("status", words.status(finding)))
        print_diagnosis(console, first, finding.id, finding.title, queries, notes, finding)
    for notice in report.notices:
        console.print(Text.assemble(("note", "bold cyan"), f": {notice.message}\n"))
    console.print(_verdict(report, is_complete), soft_wrap=True)
    for line in _remarks(report):
        console.print(line, soft_wrap=True)


def _verdict(report: Report, is_complete: bool) -> Text:
    totals = report.totals
    traffic = count_of(totals.requests, "request") + ("" if is_complete else " that could be read")
    if totals.judged_conversations:
        traffic += f", {words.broken(totals)}"
    counts: Counter[str] = Counter()
    for finding in report.findings:
        if finding.kind != "edit":
            counts[words.KINDS[finding.kind]] += finding.occurrences
    others = ", ".join(count_of(number, noun) for noun, number in counts.items())
    if report.breaks:
        return Text.assemble(
            (count_of(len(report.breaks), "break"), "bold red"), f" in {traffic}.", others and f" Also {others}."
        )
    if others:
        style = "bold red" if totals.corrupted_requests else "bold yellow"
        return Text.assemble((others, style), f", but no break, in {traffic}.")
    if not is_complete:
        return Text.assemble(("Incomplete", "bold yellow"), f": no break in {traffic}. See the errors above.")
    return Text.assemble(("No break", "bold green" if totals.judged else "bold"), f" in {traffic}.")


def _remarks(report: Report) -> Iterator[str]:
    totals = report.totals
    if reported := totals.mismatch + totals.clean:
        yield f"Mismatch rate: {words.percent(totals.mismatch_rate)} ({totals.mismatch:,} of {reported:,})."
    if totals.unknown:
        lacking = "no report from the API, and no record of thinking that the model checks"
        yield f"{count_of(totals.unknown, 'request')} couldn't be judged: {lacking}."
    if refused := totals.binding_refused:
        yield f"{count_of(refused, 'request')} failed because the route refused block_binding, and can't be judged."
    if failed := totals.error - totals.corrupted_requests - totals.binding_refused:
        yield f"{count_of(failed, 'request')} failed for other reasons, and can't be judged."
    if totals.requests == 1:
        yield ONE_REQUEST
    if totals.requests and not (totals.replaying or totals.error):
        yield "No request replayed a thinking block, so none could have failed the check."
    if totals.input_tokens:
        yield cost_words.cache_hits(totals)
        for name, tallies in report.by.items():
            rates = [f"{value} {words.percent(each.cache_hit_rate)}" for value, each in tallies.items()]
            if len(rates) > 1:
                yield f"  By {name}: {', '.join(rates[:_RATES_SHOWN])}{', …' if rates[_RATES_SHOWN:] else '.'}"
