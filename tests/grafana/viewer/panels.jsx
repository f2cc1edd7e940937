// Stand-ins for Grafana's panel plugins. Each hands its options to a component of @grafana/ui.
import {
  PanelPlugin, applyNullInsertThreshold, dataLinksOverrideProcessor, displayNameOverrideProcessor,
  getDisplayValueAlignmentFactors, getFieldDisplayValues, identityOverrideProcessor, standardEditorsRegistry,
  standardFieldConfigEditorRegistry,
} from "@grafana/data";
import { BarGauge, BigValue, Table, TimeSeries, VizRepeater, useTheme2 } from "@grafana/ui";
import { useLayoutEffect } from "react";

const FOR_NUMBERS = ["unit", "min", "max", "decimals"];
const STANDARD = [...FOR_NUMBERS, "displayName", "noValue", "color", "thresholds", "mappings", "links", "fieldMinMax"];
const PROCESSORS = { displayName: displayNameOverrideProcessor, links: dataLinksOverrideProcessor };

const property = (path) => ({
  id: path,
  path,
  name: path,
  process: PROCESSORS[path] ?? identityOverrideProcessor,
  settings: { expandTemplateVars: true },
  shouldApply: (field) => field.type === "number" || !FOR_NUMBERS.includes(path),
});
standardEditorsRegistry.setInit(() => []);
standardFieldConfigEditorRegistry.setInit(() => STANDARD.map(property));

function NoData({ fieldConfig }) {
  const style = { display: "grid", placeItems: "center", height: "100%", color: useTheme2().colors.text.secondary };
  return <div style={{ ...style, fontSize: 18 }}>{fieldConfig.defaults.noValue ?? "No data"}</div>;
}

function Repeated({ data, options, fieldConfig, replaceVariables, width, height, renderCounter, ...repeater }) {
  const { reduceOptions, orientation } = options;
  const theme = useTheme2();
  const getValues = () => getFieldDisplayValues({ data: data.series, fieldConfig, reduceOptions, replaceVariables, theme });
  const shared = { width, height, renderCounter, orientation, getValues, ...repeater };
  return <VizRepeater {...shared} source={data} getAlignmentFactors={getDisplayValueAlignmentFactors} />;
}

function Stat(props) {
  const theme = useTheme2();
  const figure = ({ value, orientation, ...size }) => (
    <BigValue {...props.options} {...size} value={value.display} theme={theme} />
  );
  return <Repeated {...props} autoGrid renderValue={figure} />;
}

function Bars(props) {
  const theme = useTheme2();
  const bar = ({ value, ...size }) => (
    <BarGauge
      {...props.options}
      {...size}
      valueDisplayMode={props.options.valueMode}
      value={value.display}
      field={value.field}
      display={value.view?.getFieldDisplayProcessor(value.colIndex)}
      theme={theme}
    />
  );
  return <Repeated {...props} itemSpacing={10} renderValue={bar} />;
}

function Rows(props) {
  const { data, options, width, height } = props;
  if (!data.series[0]?.length) return <NoData {...props} />;
  return <Table {...options} data={data.series[0]} initialSortBy={options.sortBy} width={width} height={height} />;
}

// A dashed line for each annotation. The tests read their titles from the hidden list.
function Annotations({ config, frames = [] }) {
  const theme = useTheme2();
  const column = (name) => frames.flatMap((frame) => frame.fields.find((each) => each.name === name)?.values ?? []);
  const [times, colours, titles] = ["time", "color", "title"].map(column);
  useLayoutEffect(() => {
    config.addHook("draw", (plot) => {
      const { ctx, bbox } = plot;
      times.forEach((time, index) => {
        const x = plot.valToPos(time, "x", true);
        if (x < bbox.left) return;
        ctx.save();
        Object.assign(ctx, { strokeStyle: theme.visualization.getColorByName(colours[index]), lineWidth: 1 });
        ctx.setLineDash([4, 4]);
        ctx.stroke(new Path2D(`M${x},${bbox.top}v${bbox.height}`));
        ctx.restore();
      });
    });
  }, [config]);
  return <ul hidden data-testid="annotations">{titles.map((title, index) => <li key={index}>{title}</li>)}</ul>;
}

function Chart(props) {
  const { data, options, timeRange, timeZone, width, height } = props;
  // A step with no sample is a gap in the line.
  const ends = { refFieldPseudoMin: +timeRange.from, refFieldPseudoMax: +timeRange.to };
  const frames = data.series.filter((frame) => frame.length).map((frame) => applyNullInsertThreshold({ frame, ...ends }));
  if (!frames.length) return <NoData {...props} />;
  // This TimeSeries forgets a line's display name before it picks the colour for that name.
  for (const { fields } of frames) fields[1].name = fields[1].config.displayNameFromDS ?? fields[1].name;
  const shared = { frames, options, timeRange, timeZone, width, height, structureRev: data.structureRev };
  return (
    <TimeSeries {...shared} legend={options.legend} key={data.annotations?.map((frame) => frame.length).join()}>
      {(config) => <Annotations config={config} frames={data.annotations} />}
    </TimeSeries>
  );
}

function plugin(Panel, custom = []) {
  // Empty until its queries are done, which is what the tests wait for.
  const component = (props) => props.data.state === "Done" && <Panel {...props} />;
  const useCustomConfig = (builder) => custom.forEach((path) => builder.addCustomEditor(property(path)));
  return new PanelPlugin(component).useFieldConfig({ useCustomConfig });
}

export const PLUGINS = {
  stat: plugin(Stat).setNoPadding(),
  bargauge: plugin(Bars),
  table: plugin(Rows, ["align", "cellOptions", "minWidth", "width"]),
  timeseries: plugin(Chart, [
    "axisSoftMax", "drawStyle", "fillOpacity", "lineStyle", "lineWidth", "showPoints", "stacking", "thresholdsStyle",
  ]).setDataSupport({ annotations: true }),
};
