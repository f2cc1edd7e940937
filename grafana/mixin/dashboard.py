"""The dashboard. It queries the metrics directly, so it works without the recording rules."""

from typing import Any

from grafana_foundation_sdk.builders import common, dashboard
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DashboardLinkType,
    VariableOption,
    VariableRefresh,
    VariableSort,
)

from mixin import config
from mixin.panels import SOURCE, bars, figure, lines, query
from mixin.promql import counted, select, share, total
from prefixwatch.model.dimensions import METRIC_DIMENSIONS
from prefixwatch.telemetry import definitions as metric

_FILTERS = [f'{label}=~"${label}"' for label in METRIC_DIMENSIONS]
_JUDGED = "clean|mismatch|predicted_clean|predicted_mismatch"


def _in_range(name: str, *matchers: str, by: str = "") -> str:
    return total(counted(select(name, *_FILTERS, *matchers), "$__range"), by)


def _rate(name: str, *matchers: str, by: str = "") -> str:
    return total(f"rate({select(name, *_FILTERS, *matchers)}[$__rate_interval])", by)


def _per_minute(name: str, *matchers: str, by: str = "") -> str:
    return f"60 * {_rate(name, *matchers, by=by)}"


def _health(name: str, by: str = "") -> str:
    return f"60 * {total(f'rate({name}[$__rate_interval])', by)}"


def _verdict_share(over: Any, part: str, whole: str, by: str = "") -> str:
    return share(
        over(metric.REQUESTS, f'verdict=~"{part}"', by=by), over(metric.REQUESTS, f'verdict=~"{whole}"', by=by)
    )


def _headline() -> list[Any]:
    return [
        figure(
            "Conversations broken",
            "Conversations in which an edit invalidated thinking, predictions included. Judge a fix by this.",
            share(_in_range(metric.BROKEN_CONVERSATIONS), _in_range(metric.CONVERSATIONS)),
            "percentunit",
            config.MAX_BROKEN_SHARE,
        ),
        figure(
            "Mismatch rate",
            "Of the requests that replay thinking and that the API judged, those with a stale block.",
            _verdict_share(_in_range, "mismatch", "mismatch|clean"),
            "percentunit",
            config.MAX_BROKEN_SHARE,
        ),
        figure("Breaks", "Requests on which a block failed for the first time.", _in_range(metric.BREAKS), "short"),
        figure("Rejected requests", "400s from the prefix check.", _in_range(metric.REJECTED_REQUESTS), "short", 1),
        figure(
            "Thinking tokens lost",
            "An estimate: to breaks, or stripped by the client.",
            _in_range(metric.LOST_TOKENS),
            "short",
        ),
        figure(
            "Coverage",
            "Of the requests that replay thinking, those that could be judged.",
            _verdict_share(_in_range, _JUDGED, f"{_JUDGED}|unknown"),
            "percentunit",
        ),
    ]


def _rates() -> list[Any]:
    def by_each(title: str, description: str, part: str, whole: str) -> list[Any]:
        return [
            lines(
                f"{title} by {label}",
                description,
                "percentunit",
                query(_verdict_share(_rate, part, whole, label), f"{{{{{label}}}}}"),
            )
            for label in METRIC_DIMENSIONS
        ]

    dashed = common.LineStyle().fill("dash").dash([6, 4])
    reported = by_each("Mismatch rate", "By the API's verdict. A gap means no verdicts.", "mismatch", "mismatch|clean")
    predicted = by_each("Predicted rate", "Where the API gave no verdict.", "predicted_mismatch", "predicted_.*")
    counts = [
        bars(f"{title} by {label}", description, _in_range(name, *matchers, by=label), f"{{{{{label}}}}}", span=4)
        for label in METRIC_DIMENSIONS
        for title, description, name, matchers in (
            ("Requests", "All requests in the range.", metric.REQUESTS, ()),
            ("Mismatches", "Requests in the range that the API failed.", metric.REQUESTS, ('verdict="mismatch"',)),
        )
    ]
    return reported + [panel.line_style(dashed) for panel in predicted] + counts


def _breaks() -> list[Any]:
    return [
        lines(
            "Breaks per minute, by outcome",
            "Each exemplar opens the trace of a breaking request.",
            "short",
            query(_per_minute(metric.BREAKS, by="outcome"), "{{outcome}}", exemplars=True),
            span=12,
        ),
        lines(
            "Entries per minute, by type and reason",
            "input_transformations as the API listed them. Only prefix_binding_mismatch is an edit.",
            "short",
            query(_per_minute(metric.TRANSFORMATIONS, by="transformation, reason"), "{{transformation}}: {{reason}}"),
            span=12,
        ),
        bars(
            "Causes",
            "Breaks by their first invalidating edit. The app names the edit and its fix.",
            f"sort_desc({_in_range(metric.BREAKS_BY_CAUSE, by='integration, cause')} > 0)",
            "{{integration}}: {{cause}}",
        ),
        bars(
            "Where the first failing block sits",
            "Breaks by message index, up to each bound. Index 1 points to the system prompt, the tools or truncation.",
            _in_range(f"{metric.FIRST_FAILING_MESSAGE}_bucket", by="le"),
            "{{le}}",
            buckets=True,
        ),
        bars(
            "Turn of the first break",
            "Conversations by the turn on which they broke, up to each bound.",
            _in_range(f"{metric.FIRST_BREAK_TURN}_bucket", by="le"),
            "{{le}}",
            buckets=True,
        ),
    ]


def _coverage() -> list[Any]:
    return [
        lines(
            "Requests per minute, by verdict",
            "`unknown` is traffic that can't be judged. It is in no rate.",
            "short",
            query(_per_minute(metric.REQUESTS, by="verdict"), "{{verdict}}"),
        ),
        lines(
            "Coverage by integration",
            "Of the requests that replay thinking, those that could be judged.",
            "percentunit",
            query(_verdict_share(_rate, _JUDGED, f"{_JUDGED}|unknown", "integration"), "{{integration}}"),
        ),
        lines(
            "Beta header arriving",
            "Responses that carried input_transformations, of those that should have.",
            "percentunit",
            query(
                share(
                    _rate(metric.RESPONSES, 'array="present"', by="integration"),
                    _rate(metric.RESPONSES, by="integration"),
                ),
                "{{integration}}",
            ),
        ),
    ]


def _exporter() -> list[Any]:
    delay = total(f"rate({metric.DELAY}_bucket[$__rate_interval])", "le")
    return [
        lines(
            "Observations per minute",
            "Made and stored part only while the store is down or observations are dropped.",
            "short",
            query(_health(metric.OBSERVATIONS), "made"),
            query(_health(metric.STORED), "stored"),
        ),
        lines(
            "Problems per minute",
            "All of these should be zero. The runbook says what to do about each.",
            "short",
            query(_health(metric.OBSERVATIONS_DROPPED, "reason"), "dropped: {{reason}}"),
            query(_health(metric.SKIPPED, "reason"), "not analysed: {{reason}}"),
            query(_health(metric.STORE_ERRORS), "store errors"),
        ),
        lines(
            "Delay",
            "From a response to its observation.",
            "s",
            query(f"histogram_quantile(0.95, {delay})", "95th percentile"),
        ),
    ]


def _label_variable(label: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({metric.CONVERSATIONS}, {label})")
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(VariableOption(text="All", value="$__all"))
    )


def build() -> Any:
    filters = "&".join(f"${{{label}:queryparam}}" for label in METRIC_DIMENSIONS)
    link = (
        dashboard.DashboardLink("Name the edit and its fix")
        .type(DashboardLinkType.LINK)
        .icon("external link")
        .url(f"${{app_url:raw}}/findings?from=${{__from}}&to=${{__to}}&{filters}")
        .target_blank(True)
    )
    board = (
        dashboard.Dashboard("prefixwatch")
        .uid("prefixwatch")
        .description("Edits to a conversation's history that invalidate Claude's thinking blocks.")
        .tags(["prefixwatch", "claude"])
        .time("now-6h", "now")
        .refresh("1m")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .links([link])
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )
    for label in METRIC_DIMENSIONS:
        board.with_variable(_label_variable(label))
    board.with_variable(dashboard.TextBoxVariable("app_url").label("App").default_value(config.APP_URL))
    rows = {
        "In this range": _headline,
        "Rates": _rates,
        "Breaks": _breaks,
        "Coverage": _coverage,
        "prefixwatch itself": _exporter,
    }
    for title, panels in rows.items():
        board.with_row(dashboard.Row(title))
        for panel in panels():
            board.with_panel(panel)
    built: Any = board.build()
    for number, each in enumerate(built.panels or (), 1):
        each.id_val = number
    built.links[0].placement = None  # The builder's default would tuck the link into a menu.
    return built
