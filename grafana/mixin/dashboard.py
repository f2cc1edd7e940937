"""The dashboard. It queries the metrics directly, so it works without the recording rules."""

from typing import Any

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DashboardLinkType,
    VariableHide,
    VariableOption,
    VariableRefresh,
    VariableSort,
)

from mixin import config, first_screen
from mixin.panels import SOURCE, findings_url
from mixin.promql import filtered, select
from mixin.rows import ROWS
from prefixwatch.model.dimensions import METRIC_DIMENSIONS
from prefixwatch.telemetry import definitions as metric
from prefixwatch.telemetry.runbook import APP_URL

UID = "prefixwatch"


def _label_variable(label: str, series: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({series}, {label})")
        # Names come from traffic. In a query, Grafana leaves a double quote unescaped and expands `$name` again.
        .regex('/^[^"$]*$/')
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(VariableOption(text="All", value="$__all"))
    )


def _variables() -> list[Any]:
    default = VariableOption(text="default", value="default")
    return [
        dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus").current(default),
        _label_variable("job", metric.START_TIME),
        *(_label_variable(label, select(metric.REQUESTS, 'job=~"$job"')) for label in METRIC_DIMENSIONS),
        dashboard.IntervalVariable("window")
        .label("Window")
        .description("Each point of a share covers this much time. A shorter window is quicker, and swings more.")
        .values("1m,5m,15m,1h,6h")
        .auto(True)
        .step_count(30)
        .min_interval(config.MIN_CHART_WINDOW)
        .current(VariableOption(text="auto", value="$__auto_interval_window")),
        dashboard.TextBoxVariable("app_url").label("App").default_value(APP_URL).hide(VariableHide.HIDE_VARIABLE),
    ]


def _annotations() -> list[dashboard.AnnotationQuery]:
    def marks(name: str, colour: str, expression: str, title: str) -> dashboard.AnnotationQuery:
        annotation = dashboard.AnnotationQuery().name(name).datasource(SOURCE).enable(True).icon_color(colour)
        return annotation.expr(expression).title_format(title)

    # An alert has a job or an integration, and the `|` admits one that lacks the label.
    ours = ('alertname=~"Prefixwatch.*"', 'alertstate="firing"', 'job=~"$job|"', 'integration=~"$integration|"')
    firing = select("ALERTS", *ours)
    started = f"1000 * max by (job) ({filtered(metric.START_TIME)})"
    return [
        marks("Restarts", "blue", started, "{{job}} started").use_value_for_time(True),
        marks("Alerts", "red", f"{firing}\nunless {firing} offset $__interval", "{{alertname}}").tag_keys(
            "job,integration,cause"
        ),
    ]


def build() -> Any:
    link = dashboard.DashboardLink("Exact figures and fixes").type(DashboardLinkType.LINK).icon("external link")
    board = (
        dashboard.Dashboard("prefixwatch")
        .uid(UID)
        .description("Edits to a conversation's history that invalidate Claude's thinking blocks.")
        .tags(["prefixwatch", "claude"])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .links([link.url(findings_url()).target_blank(True)])
        .variables(_variables())
        .annotations(list(_annotations()))
    )
    for panel in first_screen.panels():
        board.with_panel(panel)
    for title, panels in ROWS.items():
        row = dashboard.Row(title).collapsed(True)
        for panel in panels():
            row.with_panel(panel)
        board.with_row(row)
    built: Any = board.build()
    every = [each for top in built.panels for each in (top, *getattr(top, "panels", ()))]
    for number, each in enumerate(every, 1):
        each.id_val = number
    for control in (*built.links, *built.annotations.list_val):
        control.placement = None  # The builder's default would tuck it into a menu.
    return built
