"""Prints a finding the way a compiler prints an error: what changed, where, what it cost, and the fix."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from textwrap import wrap

from rich.console import Console
from rich.text import Text

from prefixwatch.insights import cost_words, regression, words
from prefixwatch.insights.excerpt import Piece, excerpt_of
from prefixwatch.insights.finding import Finding
from prefixwatch.insights.findings import examples_of
from prefixwatch.insights.words import Note
from prefixwatch.model.causes import describe
from prefixwatch.model.edit import Edit
from prefixwatch.model.occurrence import LOSING, Occurrence
from prefixwatch.recipes.fixes import Fix, fix_at
from prefixwatch.store.queries import Filter, Queries
from prefixwatch.text import count_of, printable

OUTSIDE_FILTERS = "No example is kept under these filters, so this one is from outside them."
_HOW_TO_SEE_TEXT = "to see it, run `prefixwatch run --record FILE -- COMMAND`, or give the proxy `--record FILE`"

_DEEPEST_INDENT = 20
_OTHER_EDITS_SHOWN = 5
_REPEATS_SHOWN = 8
_WIDEST = 110


def breaks_as_text(breaks: list[Occurrence], queries: Queries) -> str:
    """One diagnosis for each finding that these breaks belong to."""
    output = io.StringIO()
    console = Console(file=output, width=_WIDEST, markup=False, emoji=False, highlight=False)
    for finding, (first, *repeats) in by_finding(breaks).items():
        title = describe(first.edit_of(finding).cause).title
        print_diagnosis(
            console, first, finding, title, queries, [("cost", cost_words.cost(first)), again(first, repeats)]
        )
    return output.getvalue()


def by_finding(occurrences: list[Occurrence]) -> dict[str, list[Occurrence]]:
    groups: defaultdict[str, list[Occurrence]] = defaultdict(list)
    for found in occurrences:
        for finding in found.findings:
            groups[finding].append(found)
    return dict(groups)


def again(first: Occurrence, repeats: list[Occurrence]) -> Note:
    shown = repeats[:_REPEATS_SHOWN]
    places = ", ".join(f"{each.request}{'' if each.file == first.file else f' of {each.file}'}" for each in shown)
    places += f" and {len(repeats) - len(shown):,} more" if len(repeats) > len(shown) else ""
    what = "a new break for the same reason" if first.kind == "edit" else "the same"
    return "again", places and f"{what} on request {places}"


def totals_of(finding: Finding) -> list[Note]:
    return [
        ("places", words.locations(finding) if len(finding.locations) > 1 else ""),
        ("later", words.later(finding)),
        ("in all", words.extent(finding)),
        ("reasoning", cost_words.reasoning(finding)),
        ("cache", cost_words.waste(finding)),
        ("one-hour entries", cost_words.hour_entry(finding)),
    ]


def print_stored_finding(console: Console, finding: Finding, queries: Queries, where: Filter) -> None:
    (example,) = examples_of(finding, queries, where, 1)
    title = f"{finding.title}, in {finding.integration}"
    print_diagnosis(console, example, finding.id, title, queries, _stored_notes(finding, example), finding)


def print_diagnosis(
    console: Console,
    found: Occurrence,
    finding: str,
    title: str,
    queries: Queries,
    notes: Sequence[Note],
    totals: Finding | None = None,
) -> None:
    """`totals` tells what has happened since `found`."""
    edit = found.edit_of(finding)
    has_escalated = totals is not None and bool(totals.failed_requests or totals.later_outcomes)
    is_error = found.kind in ("edit", "corrupted") and (found.outcome in LOSING or has_escalated)
    level, style = ("error", "bold red") if is_error else ("warning", "bold yellow")
    name = edit.cause if found.kind == "edit" else f"{found.kind}/{edit.cause}"
    console.print(Text.assemble((f"{level}[{name}]", style), (f": {title}", "bold")), soft_wrap=True)
    fix = _fix(found, edit)
    advice = [("recover", words.recovery_advice(found, totals)), (_fix_label(fix), fix.words)]
    for line in _lines(found, finding, queries, [*notes, *advice], min(console.width, _WIDEST)):
        console.print(line, soft_wrap=True)
    console.print()
    for code in (*fix.code.splitlines(), "") if fix.code else ():
        console.print(code and f"       {code}", style="dim", soft_wrap=True)


def finding_as_markdown(finding: Finding, queries: Queries, where: Filter) -> str:
    """All that comes from traffic is inside one code block, so that no tracker renders it or links it."""
    where = queries.bounds(where)
    (example,) = examples_of(finding, queries, where, 1)
    fix = _fix(example, example.edit_of(finding.id))
    test = regression.regression_test(finding)
    only = [f"{name} {' or '.join(values)}" for name, values in where.labels.items()]
    notes = [
        ("integration", finding.integration),
        ("cause", f"{finding.cause} ({finding.kind})"),
        ("counted", ", ".join([words.time_range(where.since, where.until), *only])),
        *_stored_notes(finding, example),
        ("models", ", ".join(finding.models)),
        ("accounts", ", ".join(finding.accounts)),
    ]
    paragraphs = [
        f"## {finding.title}",
        finding.explanation,
        "The latest example from prefixwatch, and the totals:",
        _code_block("\n".join(line.plain for line in _lines(example, finding.id, queries, notes, _WIDEST)), "text"),
        f"### {_fix_label(fix).replace('fix', 'Fix', 1)}",
        fix.words,
        fix.code and _code_block(fix.code, fix.language),
        words.recovery_advice(example, finding),
        test and f"### A test\n\n{regression.ADVICE}\n\n{_code_block(test, 'python')}",
        f"After deploying the fix, see whether it held: `prefixwatch report --finding {finding.id}`.",
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _stored_notes(finding: Finding, example: Occurrence) -> list[Note]:
    ids = (
        ("conversation", example.conversation),
        ("named", example.conversation_name),
        ("request", example.request_id),
        ("trace", example.trace_id),
    )
    return [
        ("example", ", ".join(f"{name} {value}" for name, value in ids if value)),
        ("note", OUTSIDE_FILTERS if finding.example_is_outside_filters else ""),
        ("finding", finding.id),
        ("status", words.status(finding)),
        ("releases", words.releases(finding)),
        *totals_of(finding),
    ]


def _lines(found: Occurrence, finding: str, queries: Queries, more: Sequence[Note], width: int) -> Iterator[Text]:
    edit = found.edit_of(finding)
    yield Text.assemble(("  --> ", "blue"), words.where(found))
    yield Text.assemble(("   | ", "blue"), (edit.path, "bold"), words.detail(edit))
    if excerpt := excerpt_of(edit, queries, context=40, limit=200):
        for sign, pieces, colour in (("-", excerpt.before, "red"), ("+", excerpt.after, "green")):
            if pieces:
                yield Text.assemble((f" {sign}", colour), (" | ", "blue"), *_styled(pieces, colour))
    lacks_text = (edit.before or edit.after) and not excerpt and found.request is None  # Not one from a capture.
    no_text = ("text", _HOW_TO_SEE_TEXT if lacks_text else "")
    for name, note in (no_text, *_other_edits(found, edit), *words.facts(found, edit), *more):
        label = f"   = {name}: "
        lines = wrap(
            printable(note),
            width,
            initial_indent=label,
            subsequent_indent=" " * min(len(label), _DEEPEST_INDENT),
            break_on_hyphens=False,
            break_long_words=False,
        )
        for number, line in enumerate(lines):
            yield Text(line) if number else Text.assemble((label, "bold"), line.removeprefix(label))


def _other_edits(found: Occurrence, shown: Edit) -> Iterator[Note]:
    """The request's other edits. Those of other findings are printed with them, so here they are only named."""
    own = [each for each in found.edits if each is not shown and each.finding == shown.finding]
    for each in own[:_OTHER_EDITS_SHOWN]:
        yield "also", f"{each.path}{words.detail(each)}"
    if unlisted := len(own[_OTHER_EDITS_SHOWN:]) + found.more_edits:
        yield "also", f"and {count_of(unlisted, 'more edit')}"
    others = dict.fromkeys(each.cause for each in found.edits if each.finding != shown.finding)
    yield "same request", ", ".join(others)


def _fix(found: Occurrence, edit: Edit) -> Fix:
    return fix_at(edit.cause, found.broken_by)


def _fix_label(fix: Fix) -> str:
    return f"fix for {fix.made_by}" if fix.made_by and not fix.is_product else "fix"


def _code_block(text: str, language: str) -> str:
    fence = "`" * max([3, *[len(run) + 1 for run in re.findall("`+", text)]])
    return f"{fence}{language}\n{text}\n{fence}"


def _styled(pieces: list[Piece], colour: str) -> list[tuple[str, str]]:
    return [(printable(text), f"bold {colour}" if changed else "dim") for text, changed in pieces]
