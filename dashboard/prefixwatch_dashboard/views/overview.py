"""Is anything wrong, since when, and where?"""

import pandas as pd
import streamlit as st

from prefixwatch import frames
from prefixwatch.insights.cost_words import still_at_risk, wasted_money
from prefixwatch.insights.report import EntryCount, Report
from prefixwatch.insights.words import percent
from prefixwatch.model.dimensions import METRIC_DIMENSIONS
from prefixwatch.model.observation import VERDICTS
from prefixwatch.model.occurrence import OUTCOMES
from prefixwatch.model.transformations import PREFIX_MISMATCH
from prefixwatch.text import count_of
from prefixwatch_dashboard import charts, parts, tables, url
from prefixwatch_dashboard.markup import heading, icon, link, muted, show, tabs, tag, tiles
from prefixwatch_dashboard.rows import finding_rows
from prefixwatch_dashboard.view import View

_INTRODUCTION = (
    "Claude ties each thinking block to the exact conversation before it. When an application edits that history, the "
    "API rejects the request, drops the reasoning, or lets it through until the next model upgrade."
)
_RATES = (
    ("Mismatch rate", "Requests that the API says have stale thinking", "mismatch", "clean"),
    ("Predicted rate", "By our records, where the API gave no verdict", "predicted_mismatch", "predicted_clean"),
)
_COVERAGE_COLOURS = {"judged by the API": "#009e73", "predicted": "#8a6fdf", "no record": "#8c8c8c"}
_MEANINGS = {
    PREFIX_MISMATCH: "The history was edited",
    "model_binding_mismatch": "Routed to a model that can't read the block",
    "organization_binding_mismatch": "Produced under another account",
    "end_user_binding_mismatch": "Produced for another end user",
}
_OTHERS = "all others"
_TOP_FINDINGS = 4


def draw(view: View) -> None:
    view.title("Overview")
    report = view.report
    if not (report.totals.requests or report.totals.breaks):
        heading("No traffic matches these filters", "Widen the time range, or clear a filter.")
        return
    show(tag("p.muted", _INTRODUCTION))
    parts.notices([each for each in report.notices if each.fails_calls])
    summary_tiles(report)
    parts.link_to_notices(notes := [each for each in report.notices if not each.fails_calls])
    by = url.choice("by", METRIC_DIMENSIONS, "integration")
    show(tabs("Split by", [(f"By {each}", url.changed(by=each), each == by) for each in METRIC_DIMENSIONS]))
    counts = view.over_time(by, (*VERDICTS, *OUTCOMES, "unrecorded", "unanalysed"))
    if view.has_times:
        _rates(view, counts)
    if findings := [finding for finding in report.findings if not (finding.ignored or finding.is_over)]:
        heading("What to fix first")
        finding_rows(view, findings[:_TOP_FINDINGS])
        # What has only just begun has done little harm yet, and is what the reader may have come for.
        if fresh := [finding for finding in findings[_TOP_FINDINGS:] if finding.status in ("new", "back")]:
            heading("Also new, or back again")
            finding_rows(view, fresh[:_TOP_FINDINGS])
    if listed := sum(not finding.ignored for finding in report.findings):
        show(link(url.to("findings"), f"All findings ({listed:,})", icon("arrow_forward")))
    if view.has_times:
        _outcomes_and_coverage(view, counts)
    _split(report, by)
    _entries(report)
    if notes:
        show(tag("h2.notices", "Also worth knowing"))
        parts.notices(notes)


def summary_tiles(report: Report) -> None:
    totals = report.totals
    verdicts, predictions = totals.mismatch + totals.clean, totals.predicted_mismatch + totals.predicted_clean
    predicted = (
        "Predicted rate",
        percent(totals.predicted_rate),
        f"{totals.predicted_mismatch:,} of {count_of(predictions, 'request')}",
    )
    rest = f"; {totals.unattributed_cache_tokens:,} tokens in no finding" if totals.unattributed_cache_tokens else ""
    tiles(
        (
            "Conversations broken",
            percent(totals.broken_share),
            f"{totals.broken_conversations:,} of {totals.judged_conversations:,} judged",
        ),
        ("Mismatch rate", percent(totals.mismatch_rate), f"{totals.mismatch:,} of {count_of(verdicts, 'request')}"),
        *([predicted] if predictions else []),
        ("Tokens lost to breaks", f"{totals.lost_tokens:,}", f"est.; {still_at_risk(totals):,} at risk"),
        ("Cache hit rate", percent(totals.cache_hit_rate), f"{wasted_money(report.findings)} wasted{rest}"),
        (
            "Coverage",
            percent(totals.coverage),
            f"{totals.judged - totals.unrecorded - totals.unanalysed:,} of {count_of(totals.replaying, 'replay')}",
        ),
    )


def _rates(view: View, counts: pd.DataFrame) -> None:
    sums = counts.groupby("name")[["mismatch", "predicted_mismatch", "clean", "predicted_clean"]].sum()
    sums = sums[sums.any(axis="columns")]
    if sums.empty:
        show(muted("No request in this range could be judged, so there is no rate to draw."))
        return
    names = _with_a_line(sums["mismatch"] + sums["predicted_mismatch"], sums.sum(axis="columns"))
    counts = counts.assign(name=counts["name"].where(counts["name"].isin(names), _OTHERS))
    colours = charts.colours_for(names)
    by_api, predicted = _RATES
    # Beside the API's verdicts, predictions that are all clean would be a flat line that says no more than their tile.
    drawn = [by_api, predicted] if sums["predicted_mismatch"].any() else [by_api]
    drawn = drawn if (sums["mismatch"] + sums["clean"]).any() else [predicted]
    for column, (title, about, bad, good) in zip(st.columns([3, 2][: len(drawn)], gap="medium"), drawn, strict=True):
        with column:
            heading(title, f"{about}, per {view.axis.step_words}." + (" Drag to zoom." if title == drawn[0][0] else ""))
            rates = counts.assign(part=counts[bad], whole=counts[bad] + counts[good])
            charts.rate_lines(title, rates, view.axis, colours)


def _with_a_line(mismatches: "pd.Series[int]", judged: "pd.Series[int]") -> list[str]:
    """The worst by rate and by number take turns, so that neither a small one at 100% nor a large one is folded."""
    if len(judged) <= charts.MAX_LINES:
        return sorted(judged.index)
    orders = (each.sort_values(ascending=False, kind="stable").index for each in (mismatches / judged, mismatches))
    worst = list(dict.fromkeys(name for pair in zip(*orders, strict=True) for name in pair))
    return [*sorted(worst[: charts.MAX_LINES - 1]), _OTHERS]


def _outcomes_and_coverage(view: View, counts: pd.DataFrame) -> None:
    totals = view.report.totals
    left, right = st.columns(2, gap="medium")
    with left:
        outcomes = (
            f"{totals.rejected:,} rejected with a 400, {totals.dropped:,} dropped the reasoning, "
            f"{totals.allowed:,} allowed for now, {totals.predicted:,} predicted."
        )
        outcomes = outcomes if totals.breaks else "None in this range."
        if later := totals.later_rejected + totals.later_dropped:
            outcomes += f" {count_of(later, 'later request')} lost thinking that had been let through."
        heading("Breaks by outcome", f"A break is the first request that an edit fails. {outcomes}")
        charts.stacked_bars("Breaks by outcome", counts, view.axis, charts.OUTCOME_COLOURS)
    with right:
        heading(
            "Coverage",
            f"Only the {count_of(totals.replaying, 'request')} that replay thinking can fail. For "
            f"{totals.unknown + totals.unrecorded + totals.unanalysed:,} of them there is no record here, so no "
            "edit could be named.",
        )
        unnamed = counts["unrecorded"] + counts["unanalysed"]
        judged = (
            (counts["clean"] + counts["mismatch"] - unnamed).clip(lower=0),
            counts["predicted_clean"] + counts["predicted_mismatch"],
            counts["unknown"] + unnamed,
        )
        coverage = counts[["start", "end"]].assign(**dict(zip(_COVERAGE_COLOURS, judged, strict=True)))
        charts.stacked_bars("Coverage", coverage, view.axis, _COVERAGE_COLOURS)


def _split(report: Report, by: str) -> None:
    heading(f"By {by}")
    columns = (
        tables.names(by.capitalize(), by),
        tables.counts("Requests", "requests"),
        tables.shares("Mismatch rate", "mismatch_rate", lambda row: (row.mismatch, row.mismatch + row.clean)),
        tables.shares(
            "Predicted rate",
            "predicted_rate",
            lambda row: (row.predicted_mismatch, row.predicted_mismatch + row.predicted_clean),
        ),
        tables.shares(
            "Conversations broken", "broken_share", lambda row: (row.broken_conversations, row.judged_conversations)
        ),
        tables.shares(
            "Coverage",
            "coverage",
            lambda row: (row.replaying - row.unknown - row.unrecorded - row.unanalysed, row.replaying),
        ),
        tables.shares("Cache hit rate", "cache_hit_rate", lambda row: (row.cache_read_tokens, row.input_tokens)),
    )
    rates = frames.of_rates(by, report.by[by])
    if len(rates) > tables.ROWS_SHOWN:  # The busiest alone would leave out a small one that always breaks.
        rates = rates.sort_values("broken_share", ascending=False, kind="stable")
    tables.table(by, rates, columns)


def _entries(report: Report) -> None:
    heading(
        "Blocks that the API listed",
        "The entries of input_transformations. A block is listed again on every request that carries it. "
        "Only those for an edited history are breaks.",
    )
    columns = (
        tables.Column("Meaning", lambda row: _MEANINGS.get(row.reason, "")),
        tables.Column(
            "Reason and type", lambda row: tag("span.wraps", tag("code", row.reason), " ", tag("code", row.type))
        ),
        tables.counts("Entries", "count"),
    )
    tables.table("input-transformations", frames.of_structs(EntryCount, report.input_transformations), columns)
