// Draws dashboard.json. The address takes Grafana's `from`, `to`, `var-NAME` and `theme`.
import "@fontsource/inter/latin-400.css";
import "@fontsource/inter/latin-500.css";
import {
  EventBusSrv, LoadingState, ThemeContext, createTheme, standardTransformers, standardTransformersRegistry,
} from "@grafana/data";
import { initPluginTranslations } from "@grafana/i18n";
import { PrometheusDatasource } from "@grafana/prometheus";
import * as runtime from "@grafana/runtime";
import { UrlSyncContextProvider, sceneGraph, sceneUtils } from "@grafana/scenes";
import { GlobalStyles, PortalContainer } from "@grafana/ui";
import { createRoot } from "react-dom/client";
import { BrowserRouter } from "react-router-dom";
import { from, map } from "rxjs";

import { PLUGINS } from "./panels.jsx";
import { sceneOf } from "./scene.jsx";
import { SCRAPE_INTERVAL, server } from "./server.js";

function provideServices(scene) {
  const templates = {
    replace: (text, scoped, format) => sceneGraph.interpolate(scene, text, scoped, format),
    containsTemplate: (text) => text?.includes("$"),
    getVariables: () => [],
    getAdhocFilters: () => [],
  };
  const settings = {
    uid: "prometheus",
    name: "Prometheus",
    type: "prometheus",
    isDefault: true,
    meta: { id: "prometheus" },
    jsonData: { timeInterval: SCRAPE_INTERVAL, prometheusType: "Prometheus", prometheusVersion: "2.42.0" },
  };
  const source = new PrometheusDatasource(settings, templates);
  runtime.setTemplateSrv(templates);
  runtime.setBackendSrv(server);
  runtime.setAppEvents(new EventBusSrv());
  runtime.setDataSourceSrv({ get: async () => source, getList: () => [settings], getInstanceSettings: () => settings });
  runtime.setPluginImportUtils({ getPanelPluginFromCache: () => undefined });
  runtime.setRunRequest((asked, request, query = asked.query.bind(asked)) =>
    from(query(request)).pipe(map(({ data }) => ({ state: LoadingState.Done, series: data, request, timeRange: request.range }))),
  );
  const transformations = new Map(Object.values(standardTransformers).map((each) => [each.id, each]));
  standardTransformersRegistry.setInit(() => [...transformations].map(([id, transformation]) => ({ id, name: id, transformation })));
  for (const [pluginId, plugin] of Object.entries(PLUGINS)) sceneUtils.registerRuntimePanelPlugin({ pluginId, plugin });
}

async function main() {
  await initPluginTranslations("viewer");
  const theme = createTheme({ colors: { mode: new URLSearchParams(location.search).get("theme") ?? "dark" } });
  Object.assign(runtime.config, { theme2: theme, theme: theme.v1 });
  const scene = sceneOf(await (await fetch("dashboard.json")).json());
  provideServices(scene);
  createRoot(document.getElementById("page")).render(
    <ThemeContext.Provider value={theme}>
      <GlobalStyles />
      <BrowserRouter>
        <runtime.LocationServiceProvider service={runtime.locationService}>
          <UrlSyncContextProvider scene={scene}>
            <div style={{ display: "flex", minHeight: "100vh", padding: 16 }}>
              <scene.Component model={scene} />
            </div>
          </UrlSyncContextProvider>
        </runtime.LocationServiceProvider>
      </BrowserRouter>
      <PortalContainer />
    </ThemeContext.Provider>,
  );
}

main();
