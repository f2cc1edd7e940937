// Runs the dashboard through Grafana's own front-end code. Reads a request from stdin, and prints the answer.
//
// package.json takes react-data-grid from npm, since @grafana/ui names a fork on GitHub. Nothing here draws a grid.

// The packages expect a browser and a bundler. Styles, the query editor and panels' default options aren't needed.
require("global-jsdom/register");
const Module = require("node:module");
const load = Module._load;
Module._load = (name, ...rest) =>
  /\.css$|^monaco-promql|_types\.gen$/.test(name) ? { promLanguageDefinition: {} } : load(name, ...rest);
console.log = console.info = console.error; // stdout is for the answer.
globalThis.CustomEvent = window.CustomEvent;
globalThis.IntersectionObserver = class {};
window.matchMedia = globalThis.matchMedia = () => ({ matches: false, addListener() {}, addEventListener() {} });

const { readFileSync } = require("node:fs");
const { lastValueFrom } = require("rxjs");
const {
  FieldType, applyFieldOverrides, createTheme, getFieldDisplayValues, standardFieldConfigEditorRegistry, toDataFrame,
} = require("@grafana/data");
const { PrometheusDatasource, transformV2 } = require("@grafana/prometheus");
const { setDataSourceSrv } = require("@grafana/runtime");
const {
  EmbeddedScene, QueryVariable, SceneCanvasText, SceneTimeRange, SceneVariableSet, TextBoxVariable, sceneGraph,
} = require("@grafana/scenes");

const { dashboard, names, selection, range, results, exemplarDestinations } = JSON.parse(readFileSync(0, "utf8"));
const panels = dashboard.panels.filter((panel) => panel.type !== "row");
const listed = (type) => dashboard.templating.list.filter((variable) => variable.type === type);

const filters = listed("query").map(
  ({ name, query, regex, multi, includeAll, allValue, current }) =>
    new QueryVariable({ name, query, regex, isMulti: multi, includeAll, allValue, value: selection[name] ?? current.value }),
);
const boxes = listed("textbox").map(({ name, query }) => new TextBoxVariable({ name, value: query }));
const scene = new EmbeddedScene({
  $timeRange: new SceneTimeRange(range),
  $variables: new SceneVariableSet({ variables: [...filters, ...boxes] }),
  body: new SceneCanvasText({ text: "" }),
});
const replace = (text, scopedVars, format) => sceneGraph.interpolate(scene, text, scopedVars, format);
const source = new PrometheusDatasource({ jsonData: {}, meta: {} }, { replace });
const theme = createTheme();

function shown(frames, targets) {
  const options = { exemplarTraceIdDestinations: exemplarDestinations };
  return transformV2({ data: frames.map(toDataFrame) }, { targets }, options).data;
}

// Grafana's server makes the frames from Prometheus's answer, so their shape here is our assumption.
function frameOf({ metric, value }) {
  const fields = [
    { name: "Time", type: FieldType.time, values: [value[0] * 1000] },
    { name: "Value", type: FieldType.number, values: [Number(value[1])], labels: metric },
  ];
  return { refId: "A", fields };
}

function bars(panel) {
  const fieldConfig = { defaults: {}, overrides: [] };
  const data = shown(results[panel.title].map(frameOf), panel.targets);
  for (const field of data.flatMap((frame) => frame.fields.filter(({ type }) => type === FieldType.number))) {
    field.config.displayName = panel.fieldConfig.defaults.displayName;
  }
  const options = { fieldConfig, replaceVariables: replace, theme };
  const reduceOptions = panel.options.reduceOptions;
  const values = getFieldDisplayValues({ ...options, reduceOptions, data: applyFieldOverrides({ ...options, data }) });
  return values.map(({ display }) => [display.title, display.numeric]);
}

function exemplarLink(traceId) {
  const fields = [{ name: "trace_id", type: FieldType.string, values: [traceId] }];
  const data = shown([{ refId: "A", fields, meta: { custom: { resultType: "exemplar" } } }], []);
  const [frame] = applyFieldOverrides({ data, fieldConfig: { defaults: {}, overrides: [] }, replaceVariables: replace, theme });
  return frame.fields[0].getLinks({ valueRowIndex: 0 })[0].href;
}

standardFieldConfigEditorRegistry.setInit(() => []);
const answer = {
  link: replace(dashboard.links[0].url),
  exemplarLink: exemplarLink("ab12"),
  queries: Object.fromEntries(panels.map((p) => [p.title, p.targets.map((t) => source.applyTemplateVariables(t, {}).expr)])),
  bars: Object.fromEntries(panels.filter(({ title }) => title in results).map((panel) => [panel.title, bars(panel)])),
};
setDataSourceSrv({ get: async () => ({ metricFindQuery: async () => names.map((text) => ({ text })) }) });
lastValueFrom(filters[0].getValueOptions({})).then((options) => {
  answer.options = options.map(({ value }) => value);
  process.stdout.write(JSON.stringify(answer), () => process.exit());
});
