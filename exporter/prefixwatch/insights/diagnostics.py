"""Prints a break the way a compiler prints an error: what changed, where, what it cost, and the fix."""

import io
from collections import defaultdict
from textwrap import wrap

from rich.console import Console
from rich.text import Text

from prefixwatch.insights import words
from prefixwatch.insights.excerpt import Piece, excerpt_of
from prefixwatch.insights.report import Report
from prefixwatch.model.causes import AFTER_A_400, describe
from prefixwatch.model.observation import LOSING, Break
from prefixwatch.store.queries import Queries
from prefixwatch.text import count_of, printable

_OTHER_EDITS_SHOWN = 5
_REPEATS_SHOWN = 8
_WIDEST = 110


def print_check(console: Console, report: Report, queries: Queries) -> None:
    _print_breaks(console, report.breaks, queries)
    for notice in report.notices:
        console.print(Text.assemble(("note", "bold cyan"), f": {notice.message}\n"))
    totals = report.totals
    traffic = count_of(totals.requests, "request")
    if totals.conversations:
        traffic += f", {totals.broken_conversations:,} of {count_of(totals.conversations, 'conversation')} broken"
    if report.breaks:
        console.print(Text.assemble((count_of(len(report.breaks), "break"), "bold red"), f" in {traffic}."))
    else:
        console.print(Text.assemble(("No break", "bold green" if totals.judged else "bold"), f" in {traffic}."))
    if totals.mismatch + totals.clean:
        rate = words.percent(totals.mismatch_rate)
        console.print(f"Mismatch rate: {rate} ({totals.mismatch:,} of {totals.mismatch + totals.clean:,}).")
    if totals.unknown:
        console.print(
            f"{count_of(totals.unknown, 'request')} couldn't be judged: no verdict from the API, and no record."
        )
    if totals.error:
        console.print(f"{count_of(totals.error, 'request')} failed for other reasons, and can't be judged.")
    elif totals.requests and not totals.replaying:
        console.print("No request replayed a thinking block, so none could have failed the check.")


def breaks_as_text(breaks: list[Break], queries: Queries) -> str:
    output = io.StringIO()
    _print_breaks(Console(file=output, width=_WIDEST, markup=False, emoji=False, highlight=False), breaks, queries)
    return output.getvalue()


def _print_breaks(console: Console, breaks: list[Break], queries: Queries) -> None:
    groups: defaultdict[tuple[str, str], list[Break]] = defaultdict(list)
    for found in breaks:
        groups[found.finding, found.file].append(found)
    for first, *repeats in groups.values():
        again = ", ".join(str(each.request) for each in repeats[:_REPEATS_SHOWN])
        if len(repeats) > _REPEATS_SHOWN:
            again += f" and {len(repeats) - _REPEATS_SHOWN:,} more"
        print_break(
            console, first, queries, [("again", again and f"a new break for the same reason on request {again}")]
        )


def print_break(console: Console, found: Break, queries: Queries, more: list[tuple[str, str]], title: str = "") -> None:
    edit = found.first_edit
    cause = describe(edit.cause)
    level = ("error", "bold red") if found.outcome in LOSING else ("warning", "bold yellow")
    console.print(Text.assemble(level, (f"[{edit.cause}]", level[1]), (f": {title or cause.title}", "bold")))
    console.print(Text.assemble(("  --> ", "blue"), _where(found)), soft_wrap=True)
    console.print(Text.assemble(("   | ", "blue"), (edit.path, "bold"), _detail(edit.detail)), soft_wrap=True)
    if excerpt := excerpt_of(edit, queries, context=40, limit=200):
        for sign, pieces, colour in (("-", excerpt.before, "red"), ("+", excerpt.after, "green")):
            if pieces:
                console.print(
                    Text.assemble((f" {sign}", colour), (" | ", "blue"), *_styled(pieces, colour)), soft_wrap=True
                )

    others = [f"{each.path}{_detail(each.detail)} ({each.cause})" for each in found.edits[1 : 1 + _OTHER_EDITS_SHOWN]]
    if unlisted := len(found.edits) - 1 - len(others) + found.more_edits:
        others.append(f"and {count_of(unlisted, 'more edit')}")
    notes = [
        *(("also", other) for other in others),
        ("result", f"{found.block or 'a block'} failed, and {words.result(found)}"),
        ("cost", words.cost(found)),
        ("produced by", words.caller(found.produced_by)),
        ("broken by", words.caller(found.broken_by)),
        ("trigger", words.trigger(found)),
        ("suspects", "; ".join(found.suspects)),
        ("API's hint", found.hint if edit.cause in ("unobserved", "changed_downstream") else ""),
        *more,
        ("recover", AFTER_A_400 if found.outcome == "rejected" and not found.recovery else ""),
        ("fix", cause.fix),
    ]
    for name, note in notes:
        label = f"   = {name}: "
        for number, line in enumerate(
            wrap(printable(note), max(20, min(console.width, _WIDEST) - len(label)), break_on_hyphens=False)
        ):
            console.print(Text.assemble((" " * len(label) if number else label, "bold"), line), soft_wrap=True)
    console.print()
    for line in cause.code.splitlines():
        console.print(f"       {line}", style="dim", soft_wrap=True)
    console.print()


def _where(found: Break) -> str:
    place = f"{found.file}:{found.line}" if found.file and found.line else found.file
    request = f"request {found.request}" if found.request else words.moment(found.time)
    turn = f"turn {found.turn}" if found.conversation else ""
    return ", ".join(filter(None, (place, request, turn, found.model)))


def _detail(detail: str) -> str:
    return f", {detail}" if ": " in detail else f": {detail}"


def _styled(pieces: list[Piece], colour: str) -> list[tuple[str, str]]:
    return [(printable(text), f"bold {colour}" if changed else "dim") for text, changed in pieces]
