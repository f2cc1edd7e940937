"""One finding: what it is, the edit, the fix, and examples."""

import streamlit as st

from prefixwatch.insights.findings import Finding, findings_in
from prefixwatch.insights.words import ago, moment
from prefixwatch.model.causes import AFTER_A_400, describe
from prefixwatch.model.observation import Break
from prefixwatch.store.queries import Filter
from prefixwatch_dashboard import charts, parts
from prefixwatch_dashboard.markup import facts, heading, muted, show, tag, tiles
from prefixwatch_dashboard.tables import download
from prefixwatch_dashboard.view import View

_EXAMPLES = 8


def draw(view: View) -> None:
    view.link("findings", "Findings", ":material/arrow_back:")
    wanted = st.query_params.get("id", "")
    found = findings_in(view.queries, view.where, only=wanted)
    if not found and (found := findings_in(view.queries, Filter(), only=wanted)):
        show(tag("div.banner.amber", "This finding has no break under these filters, so it is shown without them."))
        view = View(view.queries, Filter(), view.pages)
    if not found:
        heading("No such finding", "It may have aged out of the store.", level=1)
        return
    (finding,) = found
    examples = view.queries.breaks(view.where, _EXAMPLES, finding.id)[::-1]
    example = examples[0] if examples else finding.example

    identity = (parts.status(finding), " ", tag("strong", finding.integration), " ", tag("code", finding.cause))
    show(tag("h1", finding.title), tag("p", *identity), tag("p", finding.explanation))
    tiles(
        ("Conversations", f"{finding.conversations:,}", "broken by this"),
        ("Breaks", f"{finding.breaks:,}", ", ".join(f"{number:,} {name}" for name, number in finding.outcomes.items())),
        ("Thinking tokens lost", f"{finding.lost_tokens:,}", f"estimated; {finding.at_risk_tokens:,} at risk"),
        ("Cache tokens rewritten", f"{finding.cache_write_tokens:,}", "on breaking requests"),
    )
    left, right = st.columns(2, gap="medium")
    with left:
        heading("The first invalidating edit", f"From the latest break, {ago(example.time)}.")
        show(parts.edit_card(example.first_edit, view.queries))
        if examples and example.conversation:
            view.link(
                "conversation",
                "**See it in its conversation**",
                ":material/forum:",
                id=example.conversation,
                at=example.id,
            )
        show(parts.break_facts(example))
    with right:
        heading("The fix")
        show(tag("p", finding.fix))
        st.code(describe(finding.cause).code, "python", wrap_lines=True)
        if "rejected" in finding.outcomes:
            show(tag("p.muted", f"Is a conversation getting the 400 now? {AFTER_A_400}"))
    _charts(view, finding)
    _examples(view, finding, examples)


def _charts(view: View, finding: Finding) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        heading("Breaks over time", f"Per {view.periods.words}.")
        trend = view.queries.finding_trends(view.where, view.periods.step, [finding.id])
        counts = {(start, outcome): count for _, start, outcomes in trend for outcome, count in outcomes.items()}
        colours = {outcome: charts.OUTCOME_COLOURS[outcome] for outcome in finding.outcomes}
        charts.stacked_bars(counts, view.periods, colours, "Breaks over time")
    with right:
        heading("The turn at which conversations break", "Conversations, over all time.")
        charts.turn_bars(finding.turns)


def _examples(view: View, finding: Finding, examples: list[Break]) -> None:
    left, right = st.columns(2, gap="medium")
    with right:
        heading("Where it happens")
        labels = (("Releases", finding.releases), ("Models", finding.models), ("Accounts", finding.accounts))
        seen = [("First seen", moment(finding.first_seen)), ("Last seen", moment(finding.last_seen))]
        show(
            facts(
                seen + [(name, ", ".join(values[:20]) + (", …" if len(values) > 20 else "")) for name, values in labels]
            )
        )
    with left:
        heading("Examples", "" if examples else "Its requests have aged out of the store.")
        with st.container(gap=None):
            for each in examples:
                with st.container(horizontal=True, vertical_alignment="center", wrap=False):
                    show(
                        parts.badge(each.outcome), f" {moment(each.time)} ", muted(f"turn {each.turn} · {each.account}")
                    )
                    if each.conversation:
                        view.link("conversation", "Open", ":material/forum:", id=each.conversation, at=each.id)
        rows = [
            (
                moment(b.time),
                b.outcome,
                b.model,
                b.account,
                b.release,
                b.conversation_name or b.conversation,
                b.turn,
                b.request_id,
            )
            for b in examples
        ]
        download(
            "examples", ("time", "outcome", "model", "account", "release", "conversation", "turn", "request_id"), rows
        )
