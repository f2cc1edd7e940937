"""One finding: what it is, what it costs, the edit, the fix, and examples."""

from collections import Counter
from dataclasses import replace

import msgspec
import pandas as pd
import streamlit as st

from prefixwatch import frames
from prefixwatch.insights import regression
from prefixwatch.insights.cost_words import hour_entry, reasoning, waste, wasted_money
from prefixwatch.insights.diagnostics import OUTSIDE_FILTERS, finding_as_markdown
from prefixwatch.insights.finding import Finding
from prefixwatch.insights.findings import examples_of, findings_in
from prefixwatch.insights.words import later, moment, occurred, recovery_advice
from prefixwatch.model.causes import describe
from prefixwatch.model.occurrence import OUTCOMES, Occurrence
from prefixwatch.store.queries import Filter
from prefixwatch_dashboard import charts, ignoring, parts, url
from prefixwatch_dashboard.markup import banner, code, facts, heading, icon, link, name, separated, show, tag, tiles
from prefixwatch_dashboard.tables import Column, download, table_of
from prefixwatch_dashboard.view import View

_EXAMPLES_SHOWN = 8
_EXAMPLES_IN_CSV = 200
_LABELS_SHOWN = 20
_LATER = {"later_rejected": "rejected later", "later_dropped": "dropped later"}


def draw(view: View) -> None:
    toolbar = st.container(key="toolbar", horizontal=True, vertical_alignment="center", wrap=False)
    with toolbar:
        show(link(url.to("findings"), icon("arrow_back"), "Findings"))
    wanted = url.value("id")
    found = findings_in(view.queries, view.where, only=wanted)
    if not found and (found := findings_in(view.queries, Filter(), only=wanted)):
        show(banner("amber", "This finding didn't occur under these filters, so it is shown without them."))
        view = replace(view, where=Filter())
    if not found:
        heading("No such finding", "It may have aged out of the store.", level=1)
        return
    (finding,) = found
    # Its freshness and its release markers are those of its own integration.
    view = replace(view, where=msgspec.structs.replace(view.where, integration=(finding.integration,)))
    with toolbar:
        _actions(view, finding)
    examples = examples_of(finding, view.queries, view.where, _EXAMPLES_IN_CSV)
    _header(view, finding)
    _figures(finding)
    left, right = st.columns([2, 3], gap="medium")
    example = _kept_while_reading(examples[0])
    with left:
        _edit(view, finding, example)
        _request(finding, example)
    with right:
        _fix(finding, example)
    _charts(view, finding)
    left, right = st.columns(2, gap="medium")
    with left:
        _examples(view, finding, examples)
    with right:
        _where(view, finding)


def forget_example() -> None:
    st.session_state.pop("example", None)


def _kept_while_reading(latest: Occurrence) -> Occurrence:
    """Keep the example that was first shown, so that a refresh doesn't replace it while someone reads it."""
    kept: tuple[str, Occurrence] | None = st.session_state.get("example")
    if not kept or kept[0] != url.changed():
        kept = st.session_state["example"] = (url.changed(), latest)
    return kept[1]


def _header(view: View, finding: Finding) -> None:
    identity = (
        parts.status(finding),
        parts.kind(finding),
        tag("strong", name(finding.integration)),
        tag("code", finding.cause),
    )
    show(tag("h1", finding.title), tag("p", separated(identity, " ")), tag("p", finding.explanation), view.freshness())
    if fate := later(finding):
        show(banner("amber", f"It has got worse: {fate}."))
    ignoring.notice(finding)
    if finding.example_is_outside_filters:
        show(banner("grey", OUTSIDE_FILTERS))


def _actions(view: View, finding: Finding) -> None:
    with st.popover("Copy as Markdown", icon=":material/content_copy:"):
        code(finding_as_markdown(finding, view.queries, view.where), "markdown", height=360)
    if not view.is_upload:
        ignoring.control(view.queries, finding)


def _figures(finding: Finding) -> None:
    tiles(
        ("Conversations", f"{finding.conversations:,}", occurred(finding)),
        ("Failed requests", f"{finding.failed_requests:,}", "got a 400, retries included"),
        ("Thinking tokens lost", f"{finding.lost_tokens:,}", reasoning(finding)),
        ("Cache wasted", wasted_money([finding]), waste(finding)),
    )


def _edit(view: View, finding: Finding, example: Occurrence) -> None:
    heading({"edit": "The edit", "latent": "The edit", "cache": "The miss"}.get(finding.kind, "What was lost"))
    to_conversation = link(parts.conversation_address(example), icon("forum"), "See it in its conversation")
    show(parts.edit_card(example.edit_of(finding.id), view, finding.integration), tag("p.action", to_conversation))


def _request(finding: Finding, example: Occurrence) -> None:
    heading("The request with this example", f"{parts.when(example)}, turn {example.turn}, {example.model}")
    others = [each for each in example.findings if each != finding.id]
    links = (link(url.to("finding", id=each), describe(example.edit_of(each).cause).title) for each in others)
    show(parts.occurrence_facts(example, example.edit_of(finding.id), ("It also has", separated(links, ", "))))


def _fix(finding: Finding, example: Occurrence) -> None:
    heading(f"The fix, for {finding.made_by}" if finding.made_by else "The fix")
    show(tag("p", finding.fix))
    if verdict := hour_entry(finding):
        show(tag("p", tag("strong", "One-hour entries: "), f"{verdict}."))
    if finding.fix_code:
        code(finding.fix_code, finding.fix_language)
    if advice := recovery_advice(example, finding):
        show(tag("p.muted", f"Is a conversation getting the 400 now? {advice}"))
    if test := regression.regression_test(finding):
        heading("A test", regression.ADVICE)
        code(test, "python")


def _charts(view: View, finding: Finding) -> None:
    left, right = st.columns(2, gap="medium")
    with right if view.has_times else left:
        heading("The turn at which it first occurs", "Conversations, over all time, whatever the filters.")
        charts.turn_bars("Conversations by turn", finding.turns)
    if view.has_times:
        with left:
            heading("Over time", f"Occurrences per {view.axis.step_words}. Drag to zoom.")
            other = "latent" if finding.kind == "edit" else finding.kind
            trend = view.findings_over_time([finding.id], [*OUTCOMES, *_LATER, "other_occurrences"])
            trend = trend.rename(columns={"other_occurrences": other, **_LATER})
            colours = {other: "#2f8fd6", "rejected later": "#8f2d00", "dropped later": "#8a6500"}
            charts.stacked_bars("Over time", trend, view.axis, charts.OUTCOME_COLOURS | colours)


def _examples(view: View, finding: Finding, examples: list[Occurrence]) -> None:
    heading("Latest examples")
    columns = (
        Column("Conversation", parts.conversation_link),
        Column("Turn", lambda found: found.turn, is_number=True),
        Column("Result", parts.occurrence_badge),
        Column("When" if finding.time_is_known else "Where", parts.when),
    )
    show(table_of(columns, examples[:_EXAMPLES_SHOWN]))
    download("examples", len(examples), lambda: frames.of_occurrences(examples, finding.id))


def _where(view: View, finding: Finding) -> None:
    if finding.locations:
        heading("Most common places", "Over all time, whatever the filters.")
        columns = (
            Column("Place", lambda item: tag("span.wraps", item[0])),
            Column("Occurrences", lambda item: f"{item[1]:,}", is_number=True),
        )
        show(table_of(columns, finding.locations.items()))
        places = Counter(view.queries.locations([finding.id]).get(finding.id)).most_common()
        download("places", len(places), lambda: pd.DataFrame(places, columns=["place", "occurrences"]))
    heading("Seen in")
    labels = (("Releases", finding.releases[::-1]), ("Models", finding.models), ("Accounts", finding.accounts))
    pairs: list[tuple[str, object]] = [
        (label, ", ".join(values[:_LABELS_SHOWN]) + (", …" if len(values) > _LABELS_SHOWN else ""))
        for label, values in labels
    ]
    if finding.time_is_known:
        pairs += [("First seen", moment(finding.first_seen)), ("Last seen", moment(finding.last_seen))]
    show(facts([*pairs, ("Finding id", tag("code", finding.id))]))
