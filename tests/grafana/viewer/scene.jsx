// Stands in for Grafana's loader, from a dashboard's JSON to a scene.
import * as scenes from "@grafana/scenes";
import { LinkButton } from "@grafana/ui";

function variable({ type, name, label, description, hide, query, current, ...rest }) {
  const shared = { name, label, description, hide, value: current?.value, text: current?.text };
  switch (type) {
    case "datasource":
      return new scenes.DataSourceVariable({ ...shared, pluginId: query, defaultOptionEnabled: current.value === "default" });
    case "query": {
      const { datasource, regex, refresh, sort, multi: isMulti, includeAll, allValue } = rest;
      return new scenes.QueryVariable({ ...shared, query, datasource, regex, refresh, sort, isMulti, includeAll, allValue });
    }
    case "interval": {
      const { auto: autoEnabled, auto_count: autoStepCount, auto_min: autoMinInterval } = rest;
      const value = current.value.startsWith("$__auto") ? "$__auto" : current.value;
      return new scenes.IntervalVariable({ ...shared, value, intervals: query.split(","), autoEnabled, autoStepCount, autoMinInterval });
    }
    case "textbox":
      return new scenes.TextBoxVariable({ ...shared, value: query });
  }
}

function item(panel) {
  const { x, y, w: width, h: height } = panel.gridPos;
  if (panel.type === "row") {
    return new scenes.SceneGridRow({ y, title: panel.title, isCollapsed: panel.collapsed, children: panel.panels.map(item) });
  }
  const { title, description, options, fieldConfig, datasource, targets, maxDataPoints, transformations = [] } = panel;
  const queries = new scenes.SceneQueryRunner({
    datasource, queries: targets, minInterval: panel.interval, maxDataPoints, maxDataPointsFromWidth: true,
  });
  const $data = new scenes.SceneDataTransformer({ $data: queries, transformations });
  const body = new scenes.VizPanel({ pluginId: panel.type, title, description, options, fieldConfig, $data });
  return new scenes.SceneGridItem({ x, y, width, height, body });
}

class Link extends scenes.SceneObjectBase {
  _variableDependency = new scenes.VariableDependencyConfig(this, { statePaths: ["url"] });
  static Component = ({ model }) => {
    const { title, url } = model.useState();
    const href = scenes.sceneGraph.interpolate(model, url);
    return <LinkButton href={href} target="_blank" variant="secondary" fill="outline" icon="external-link-alt">{title}</LinkButton>;
  };
}

export function sceneOf({ time, templating, annotations, links, panels, refresh }) {
  const layers = annotations.list.map(
    (query) => new scenes.dataLayers.AnnotationsDataLayer({ name: query.name, query, isEnabled: query.enable, isHidden: query.hide }),
  );
  return new scenes.EmbeddedScene({
    $timeRange: new scenes.SceneTimeRange(time),
    $variables: new scenes.SceneVariableSet({ variables: templating.list.map(variable) }),
    $data: new scenes.SceneDataLayerSet({ layers }),
    $behaviors: [new scenes.behaviors.SceneQueryController()],
    controls: [
      new scenes.VariableValueSelectors({}),
      new scenes.SceneDataLayerControls(),
      ...links.map(({ title, url }) => new Link({ title, url })),
      new scenes.SceneControlsSpacer(),
      new scenes.SceneTimePicker({ isOnCanvas: true }),
      new scenes.SceneRefreshPicker({ isOnCanvas: true, refresh }),
    ],
    body: new scenes.SceneGridLayout({ isDraggable: false, children: panels.map(item) }),
  });
}
