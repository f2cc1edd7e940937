"""The kinds of panel that the dashboard uses."""

import re
from typing import Any

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models.dashboard import FieldColorModeId, Threshold, ThresholdsMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from mixin import config

SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")


def query(expression: str, legend: str = "", *, exemplars: bool = False) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).expr(expression).legend_format(legend).exemplar(exemplars).range()


def _panel(builder: Any, title: str, description: str, queries: tuple[prometheus.Dataquery, ...], span: int) -> Any:
    for letter, each in zip("ABCDEF", queries, strict=False):
        builder.with_target(each.ref_id(letter))
    return builder.title(title).description(description).datasource(SOURCE).span(span).height(8).min(0)


def _range_panel(builder: Any, title: str, description: str, target: prometheus.Dataquery, span: int) -> Any:
    """One value for each series over the whole range. Its `$__interval` is the step in which restarts are found."""
    panel = _panel(builder, title, description, (target.instant(),), span)
    return panel.interval(config.RUN_STEP).max_data_points(config.MAX_RUN_STEPS).reduce_options(_last_value())


def _last_value() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def _one_colour(colour: str) -> dashboard.FieldColor:
    return dashboard.FieldColor().mode(FieldColorModeId.FIXED).fixed_color(colour)


def figure(title: str, description: str, expression: str, unit: str, warn_from: float | None = None) -> stat.Panel:
    steps = [Threshold(None, "text"), *([Threshold(warn_from, "orange")] if warn_from else [])]
    panel: stat.Panel = _range_panel(stat.Panel(), title, description, query(expression), 4)
    return (
        panel.height(4)
        .unit(unit)
        .decimals(1 if unit == "percentunit" else 0)
        .no_value("No traffic")
        .graph_mode(options.BigValueGraphMode.NONE)
        .thresholds(dashboard.ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(steps))
    )


def lines(title: str, description: str, unit: str, *queries: prometheus.Dataquery, span: int = 8) -> timeseries.Panel:
    panel: timeseries.Panel = _panel(timeseries.Panel(), title, description, queries, span)
    legend = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI).sort(options.SortOrder.DESCENDING)
    return panel.unit(unit).interval(config.MIN_CHART_STEP).span_nulls(False).legend(legend).tooltip(tooltip)


def bars(
    title: str, description: str, expression: str, legend: str, span: int = 8, *, buckets: bool = False
) -> bargauge.Panel:
    """With `buckets`, Grafana turns a histogram's cumulative counts into one bar for each bucket."""
    target = query(expression, legend).format(PromQueryFormat.HEATMAP if buckets else PromQueryFormat.TIME_SERIES)
    panel: bargauge.Panel = _range_panel(bargauge.Panel(), title, description, target, span)
    return (
        panel.unit("short")
        .decimals(0)
        # Without a display name, a bar gauge leaves its only bar unnamed.
        .display_name(re.sub(r"\{\{(\w+)\}\}", r"${__field.labels.\1}", legend))
        .no_value("None")
        .display_mode(options.BarGaugeDisplayMode.BASIC)
        .orientation(options.VizOrientation.VERTICAL if buckets else options.VizOrientation.HORIZONTAL)
        .color_scheme(_one_colour("blue"))
    )
