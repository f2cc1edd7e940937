"""Is anything wrong, since when, and where?"""

from collections import Counter, defaultdict

import streamlit as st

from prefixwatch.insights.report import DIMENSIONS
from prefixwatch.insights.words import percent
from prefixwatch.model.observation import OUTCOMES, VERDICTS
from prefixwatch.model.tally import Tally
from prefixwatch.model.transformations import PREFIX_MISMATCH
from prefixwatch_dashboard import charts, parts
from prefixwatch_dashboard.markup import heading, tiles
from prefixwatch_dashboard.tables import Share, table
from prefixwatch_dashboard.view import View
from prefixwatch_dashboard.views.findings import finding_rows

_INTRODUCTION = (
    "Claude ties each thinking block to the exact conversation before it. When an application edits that history, the "
    "API rejects the request, drops the reasoning, or lets it through until the next model upgrade."
)
_COVERAGE_COLOURS = {"judged by the API": "#009e73", "predicted": "#8a6fdf", "can't be judged": "#8c8c8c"}
_MEANINGS = {
    "model_binding_mismatch": "Routed to a model that can't read the block",
    "organization_binding_mismatch": "Produced under another account",
    "end_user_binding_mismatch": "Produced for another end user",
}
_OTHERS = "all others"
_TOP_FINDINGS = 4
# Whoever opens the overview wants to know what has just begun.
_URGENCY = {"new": 0, "back": 0, "ongoing": 1, "gone": 2}

Counts = defaultdict[tuple[int, str], Counter[str]]


def draw(view: View) -> None:
    heading("Overview", _INTRODUCTION, level=1)
    report = view.report
    if not (report.totals.requests or report.totals.breaks):
        heading("No traffic matches these filters", "Widen the time range, or clear a filter.")
        return
    summary_tiles(report.totals)

    st.session_state["by"] = by = st.query_params["by"] if st.query_params.get("by") in DIMENSIONS else "integration"
    st.segmented_control(
        "Split by",
        DIMENSIONS,
        format_func=lambda name: f"By {name}",
        key="by",
        required=True,
        label_visibility="collapsed",
        on_change=lambda: st.query_params.update(by=st.session_state["by"]),
    )
    names, counts = _counts_over_time(view, by)
    _rates(view, names, counts)

    if report.findings:
        heading("What to fix first")
        finding_rows(view, sorted(report.findings, key=lambda finding: _URGENCY[finding.status])[:_TOP_FINDINGS])
        view.link("findings", f"All findings ({len(report.findings):,})", ":material/arrow_forward:")
    _outcomes_and_coverage(view, counts)

    heading(f"By {by}")
    headings = (by.capitalize(), "Requests", "Mismatch rate", "Predicted rate", "Conversations broken", "Coverage")
    table(by, headings, [(name, *_shares(tally)) for name, tally in report.by[by].items()])
    _entries(view)
    if report.notices:
        heading("Also worth knowing")
        parts.notices(report.notices[:20])


def summary_tiles(totals: Tally) -> None:
    predictions = totals.predicted_mismatch + totals.predicted_clean
    tiles(
        (
            "Conversations broken",
            percent(totals.broken_share),
            f"{totals.broken_conversations:,} of {totals.conversations:,}",
        ),
        (
            "Mismatch rate",
            percent(totals.mismatch_rate),
            f"{totals.mismatch:,} of {totals.mismatch + totals.clean:,} requests",
        ),
        (
            "Predicted rate",
            percent(totals.predicted_rate),
            f"{totals.predicted_mismatch:,} of {predictions:,} requests",
        ),
        ("Thinking tokens lost", f"{totals.lost_tokens:,}", f"estimated; {totals.at_risk_tokens:,} at risk"),
        ("Coverage", percent(totals.coverage), f"{totals.judged:,} of {totals.replaying:,} judged"),
    )


def _counts_over_time(view: View, by: str) -> tuple[list[str], Counts]:
    """The values with most mismatches get a line each, and the rest share one."""
    tallies = {name: tally for name, tally in view.report.by[by].items() if tally.replaying}
    names = sorted(tallies, key=lambda name: -tallies[name].mismatch - tallies[name].predicted_mismatch)
    if len(names) > charts.MAX_LINES:
        names[charts.MAX_LINES - 1 :] = [_OTHERS]
    fields = (*VERDICTS, *OUTCOMES)
    counts: Counts = defaultdict(Counter)
    for start, name, sums in view.queries.over_time(view.where, by, view.periods.step, fields):
        counts[start, name if name in names else _OTHERS].update(sums)
    return sorted(names, key=lambda name: (name == _OTHERS, name)), counts


def _rates(view: View, names: list[str], counts: Counts) -> None:
    colours, periods = charts.colours_for(names), view.periods
    twins = (
        ("Mismatch rate", "Requests that the API says have stale thinking", "mismatch", "clean"),
        ("Predicted rate", "The same, where the API gave no verdict", "predicted_mismatch", "predicted_clean"),
    )
    for column, (title, explanation, bad, good) in zip(st.columns([3, 2], gap="medium"), twins, strict=True):

        def counted(start: int, name: str, bad: str = bad, good: str = good) -> tuple[int, int]:
            sums = counts.get((start, name), Counter())
            return sums[bad], sums[bad] + sums[good]

        with column:
            heading(title, f"{explanation}, per {periods.words}.")
            charts.rate_lines(
                charts.rate_rows(periods, names, counted), periods, colours, title, dashed=bad != "mismatch"
            )
    charts.legend(colours)


def _outcomes_and_coverage(view: View, counts: Counts) -> None:
    outcomes: Counter[tuple[int, str]] = Counter()
    coverage: Counter[tuple[int, str]] = Counter()
    for (start, _), sums in counts.items():
        outcomes.update({(start, outcome): sums[outcome] for outcome in OUTCOMES})
        judged = (
            sums["clean"] + sums["mismatch"],
            sums["predicted_clean"] + sums["predicted_mismatch"],
            sums["unknown"],
        )
        coverage.update({(start, name): count for name, count in zip(_COVERAGE_COLOURS, judged, strict=True)})
    totals = view.report.totals
    left, right = st.columns(2, gap="medium")
    with left:
        heading(
            "Breaks by outcome",
            f"{totals.rejected:,} rejected with a 400, {totals.dropped:,} dropped the reasoning, "
            f"{totals.allowed:,} allowed for now, {totals.predicted:,} predicted. "
            "A break is the first request that an edit fails.",
        )
        charts.stacked_bars(outcomes, view.periods, charts.OUTCOME_COLOURS, "Breaks by outcome")
    with right:
        heading(
            "Coverage",
            f"Only the {totals.replaying:,} requests that replay thinking can fail. The {totals.unknown:,} with no "
            "verdict from the API and no record here are left out of every rate.",
        )
        charts.stacked_bars(coverage, view.periods, _COVERAGE_COLOURS, "Coverage")


def _entries(view: View) -> None:
    entries = view.report.input_transformations
    left, right = st.columns(2, gap="medium")
    with left:
        heading("Blocks listed for edits", "The API lists a stale block again on every request that carries it.")
        table(
            "edits",
            ("Type", "Entries"),
            [(each.type, each.count) for each in entries if each.reason == PREFIX_MISMATCH],
        )
    with right:
        heading("Blocks dropped for routing or account", "These aren't edits, and are never breaks.")
        others = [
            (each.reason, _MEANINGS.get(each.reason, each.type), each.count)
            for each in entries
            if each.reason != PREFIX_MISMATCH
        ]
        table("other-drops", ("Reason", "Meaning", "Entries"), others)


def _shares(tally: Tally) -> tuple[int, Share, Share, Share, Share]:
    return (
        tally.requests,
        Share(tally.mismatch, tally.mismatch + tally.clean),
        Share(tally.predicted_mismatch, tally.predicted_mismatch + tally.predicted_clean),
        Share(tally.broken_conversations, tally.conversations),
        Share(tally.judged, tally.replaying),
    )
