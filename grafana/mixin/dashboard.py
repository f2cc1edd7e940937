"""The dashboard. It queries the metrics directly, so it works without the recording rules."""

from typing import Any

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DashboardLinkType,
    VariableOption,
    VariableRefresh,
    VariableSort,
)

from mixin.panels import SOURCE
from mixin.rows import ROWS
from prefixwatch.model.dimensions import METRIC_DIMENSIONS
from prefixwatch.telemetry import definitions as metric
from prefixwatch.telemetry.runbook import APP_URL


def _label_variable(label: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({metric.REQUESTS}, {label})")
        # Names come from traffic. In a query, Grafana leaves a double quote unescaped and expands `$name` again.
        .regex('/^[^"$]*$/')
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
        .refresh("5m")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .links([link])
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )
    for label in METRIC_DIMENSIONS:
        board.with_variable(_label_variable(label))
    board.with_variable(dashboard.TextBoxVariable("app_url").label("App").default_value(APP_URL))
    for title, panels in ROWS.items():
        board.with_row(dashboard.Row(title))
        for panel in panels():
            board.with_panel(panel)
    built: Any = board.build()
    for number, each in enumerate(built.panels or (), 1):
        each.id_val = number
    built.links[0].placement = None  # The builder's default would tuck the link into a menu.
    return built
