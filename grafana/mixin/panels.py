"""The kinds of panel that the dashboard uses."""

from string import ascii_uppercase
from typing import Any

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models.dashboard import (
    DashboardRangeMapOptions,
    DataTransformerConfig,
    DynamicConfigValue,
    FieldColorModeId,
    RangeMap,
    Threshold,
    ThresholdsMode,
    ValueMap,
    ValueMappingResult,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from mixin.promql import filtered
from prefixwatch.model.causes import CAUSES
from prefixwatch.telemetry.definitions import START_TIME
from prefixwatch.wire.models import MODELS

SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
GREY = "#808591"
REPORTING = f"count({filtered(START_TIME)})"
_APPROXIMATE = "Prometheus estimates this from samples. The app has the exact figure."
# Each value of `verdict`, `outcome` and `loss`, and the others that share a chart with them.
_COLOURS = {
    "red": ("mismatch", "rejected", "break"),
    "dark-red": ("rejected later", "corrupted"),
    "orange": ("predicted_mismatch", "dropped", "stripped"),
    "dark-orange": ("dropped later",),
    "yellow": ("allowed", "unknown", "at risk"),
    "green": ("clean",),
    "super-light-green": ("predicted_clean",),
    "purple": ("predicted", "error", "routing"),
    GREY: ("no_thinking",),
}
# Other names take a colour from a hash, which gives some of the newest models nearly the same one.
_MODEL_COLOURS = ("#1fb5ad", "#a8805a", "#8aa83a", "#7f8cdb", "dark-yellow", "orange", "purple", "blue", "#e85aad")


def query(expression: str, legend: str = "") -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).expr(expression).legend_format(legend).range()


def findings_url(**cells: str) -> str:
    """The app's findings under the dashboard's range and filters. `cells` replaces a filter with a table's cell."""
    parameters = {f"var-{name}": f"${{{name}:queryparam}}" for name in ("model", "account", "integration")}
    parameters |= {name: f"{name}=${{__data.fields.{field}:percentencode}}" for name, field in cells.items()}
    return "${app_url:raw}/findings?from=${__from}&to=${__to}&" + "&".join(parameters.values())


def steps(base: str, above: dict[float, str]) -> dashboard.ThresholdsConfig:
    every = [Threshold(None, base), *(Threshold(value, colour) for value, colour in above.items())]
    return dashboard.ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(every)


def setting(name: str, value: Any) -> DynamicConfigValue:
    return DynamicConfigValue(name, value)


def fixed(colour: str) -> dashboard.FieldColor:
    return dashboard.FieldColor().mode(FieldColorModeId.FIXED).fixed_color(colour)


def _panel(builder: Any, title: str, description: str, queries: list[prometheus.Dataquery]) -> Any:
    for letter, each in zip(ascii_uppercase, queries, strict=False):
        builder.with_target(each.ref_id(letter))
    return builder.title(title).description(description).datasource(SOURCE).span(8).height(9)


def _last_value() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def figure(title: str, description: str, *queries: prometheus.Dataquery) -> stat.Panel:
    """A query's legend shows only beside a second value."""
    panel: stat.Panel = _panel(stat.Panel(), title, description, [each.instant() for each in queries])
    return (
        panel.span(3)
        .height(3)
        .no_value("No data")
        .reduce_options(_last_value())
        .graph_mode(options.BigValueGraphMode.NONE)
        .orientation(options.VizOrientation.HORIZONTAL)
        .text(common.VizTextDisplayOptions().title_size(14).value_size(24))
        .unit("locale")
    )


def count_figure(title: str, description: str, colour: str, *queries: prometheus.Dataquery) -> stat.Panel:
    none = ValueMap(options={"0": ValueMappingResult("None", "text")})
    panel = figure(title, f"{description} {_APPROXIMATE}", *queries)
    return panel.mappings([none]).thresholds(steps(GREY, {0: colour}))


def share_figure(title: str, description: str, unjudged: str, *queries: prometheus.Dataquery) -> stat.Panel:
    """`unjudged` is shown for a negative value, which a query gives when it has nothing to divide by."""
    negative = RangeMap(DashboardRangeMapOptions(None, -1, ValueMappingResult(unjudged, "text")))
    panel = figure(title, f"{description} {_APPROXIMATE}", *queries)
    return panel.span(4).unit("percentunit").decimals(1).mappings([negative])


def lines(title: str, description: str, unit: str, *queries: prometheus.Dataquery) -> timeseries.Panel:
    """A name has the same colour in every chart."""
    panel: timeseries.Panel = _panel(timeseries.Panel(), title, description, list(queries))
    legend = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI).sort(options.SortOrder.DESCENDING)
    return (
        panel.unit(unit)
        .min(0)
        .axis_soft_max(0.1 if unit == "percentunit" else 1)
        .line_width(2)
        .color_scheme(dashboard.FieldColor().mode(FieldColorModeId.PALETTE_CLASSIC_BY_NAME))
        .legend(legend)
        .tooltip(tooltip)
    )


def shares(
    title: str, description: str, *queries: prometheus.Dataquery, limit: float = 0, low_is_bad: bool = False
) -> timeseries.Panel:
    """The legend lists the worst first. `limit` is drawn as a line."""
    worst = "min" if low_is_bad else "max"
    legend = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.TABLE)
    legend.calcs([worst, "lastNotNull"]).sort_by(worst.capitalize()).sort_desc(not low_is_bad)
    panel = lines(title, description, "percentunit", *queries).legend(legend).no_value("Too little data")
    if limit:
        line = common.GraphThresholdsStyleConfig().mode(options.GraphThresholdsStyleMode.DASHED)
        panel.thresholds(steps("transparent", {limit: "orange"})).thresholds_style(line).axis_soft_max(
            min(1, 2 * limit)
        )
    return panel.axis_soft_max(1) if low_is_bad else panel


def with_model_colours(panel: timeseries.Panel) -> timeseries.Panel:
    for model, colour in zip(MODELS, _MODEL_COLOURS, strict=False):
        panel.override_by_name(model.name, [setting("color", fixed(colour).build())])
    return panel


def stacked(title: str, description: str, *queries: prometheus.Dataquery) -> timeseries.Panel:
    """Events per minute, in colours that say how bad they are."""
    panel = lines(title, description, "short", *queries).line_width(0).fill_opacity(75)
    for colour, names in _COLOURS.items():
        panel.override_by_regexp(f"/^({'|'.join(names)})$/", [setting("color", fixed(colour).build())])
    panel.show_points(options.VisibilityMode.NEVER)
    return panel.stacking(common.StackingConfig().mode(options.StackingMode.NORMAL))


def histogram(title: str, description: str, expression: str) -> bargauge.Panel:
    """The heatmap format turns cumulative counts into one bar for each bucket."""
    target = query(expression, "{{le}}").format(PromQueryFormat.HEATMAP).instant()
    panel: bargauge.Panel = _panel(bargauge.Panel(), title, description, [target])
    panel.with_transformation(
        DataTransformerConfig("renameByRegex", options={"regex": r"^(\d+)(\.0)?$", "renamePattern": "≤ $1"})
    )
    return (
        panel.unit("locale")
        .decimals(0)
        .min(0)
        .no_value("No breaks, or no data")
        .reduce_options(_last_value())
        .display_mode(options.BarGaugeDisplayMode.BASIC)
        .orientation(options.VizOrientation.VERTICAL)
        .text(common.VizTextDisplayOptions().title_size(12).value_size(16))
        .color_scheme(fixed("blue"))
    )


def ranking(title: str, description: str, labels: dict[str, str], counts: dict[str, str]) -> table.Panel:
    """`labels` maps each label to its heading, and `counts` each heading to its query. The first count ranks first."""
    queries = [query(each).format(PromQueryFormat.TABLE).instant() for each in counts.values()]
    panel: table.Panel = _panel(table.Panel(), title, f"{description} {_APPROXIMATE}", queries)
    values = [f"Value #{letter}" for letter in ascii_uppercase[: len(counts)]] if len(counts) > 1 else ["Value"]
    headings = labels | dict(zip(values, counts, strict=True))
    columns = {"excludeByName": {"Time": True}, "indexByName": {name: place for place, name in enumerate(headings)}}
    panel.with_transformation(DataTransformerConfig("merge", options={}))
    panel.with_transformation(DataTransformerConfig("organize", options=columns))
    for name, heading in headings.items():
        count = [setting("noValue", "-"), setting("custom.width", 145)] if name in values else []
        panel.override_by_name(name, [*count, setting("displayName", heading)])
    panel.sort_by([common.TableSortByFieldState().display_name(heading).desc(True) for heading in counts])
    return panel.span(24).unit("locale").decimals(0).cell_height(options.TableCellHeight.SM)


def causes(title: str, description: str, counts: dict[str, str]) -> table.Panel:
    """Each query is by integration and cause, and each row opens the app at them."""
    labels = {"integration": "Integration", "title": "What happened", "cause": "Cause"}
    # A link would get the mapped text of a cell, so the titles are mapped on a copy of the cause.
    with_title = {name: f'label_replace({each} > 0, "title", "$1", "cause", "(.*)")' for name, each in counts.items()}
    titles = ValueMap(options={cause: ValueMappingResult(each.title) for cause, each in CAUSES.items()})
    url = findings_url(**{"var-integration": "integration", "cause": "cause"})
    link = {"title": "Open the finding and its fix", "url": url, "targetBlank": True}
    return (
        ranking(title, description, labels, with_title)
        .override_by_name("title", [setting("mappings", [titles]), setting("custom.minWidth", 460)])
        .override_by_field_type("string", [setting("links", [link])])
    )
