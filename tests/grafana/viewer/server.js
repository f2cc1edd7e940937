// Stands in for Grafana's server. The page is served by the Prometheus that it asks.
import { dataFrameToJSON, rangeUtil, renderLegendFormat, toDataFrame } from "@grafana/data";
import { from } from "rxjs";

// The data source's setting, which `$__rate_interval` depends on.
export const SCRAPE_INTERVAL = "15s";

async function prometheus(path, parameters) {
  const answer = await (await fetch(`${path}${parameters ? `?${new URLSearchParams(parameters)}` : ""}`)).json();
  if (answer.status !== "success") throw new Error(answer.error);
  return answer;
}

function withTimeVariables({ expr, interval }, step, span) {
  const scrape = rangeUtil.intervalToSeconds(interval || SCRAPE_INTERVAL);
  const seconds = { interval: step, range: span, rate_interval: Math.max(step + scrape, 4 * scrape) };
  return expr.replace(/\$__(interval|range|rate_interval)(_ms|_s)?\b/g, (_, name, unit) =>
    unit ? seconds[name] * (unit === "_ms" ? 1000 : 1) : `${seconds[name]}s`,
  );
}

function frameOf(query, step, resultType, { metric, value, values = [value] }) {
  const displayNameFromDS = query.legendFormat && renderLegendFormat(query.legendFormat, metric);
  return {
    meta: { custom: { resultType }, executedQueryString: `Step: ${step}s` },
    fields: [
      { name: "Time", type: "time", config: { interval: step * 1000 }, values: values.map(([time]) => time * 1000) },
      { name: "Value", type: "number", labels: metric, config: { displayNameFromDS }, values: values.map(([, n]) => +n) },
    ],
  };
}

async function framesOf(query, since, until) {
  const step = Math.max(query.intervalMs / 1000, rangeUtil.intervalToSeconds(query.interval || SCRAPE_INTERVAL));
  const expr = withTimeVariables(query, step, Math.round(until - since));
  const [start, end] = [since, until].map((time) => time - (time % step));
  const { data } = await (query.instant
    ? prometheus("/api/v1/query", { query: expr, time: until })
    : prometheus("/api/v1/query_range", { query: expr, start, end, step }));
  const frames = data.result.map((series) => frameOf(query, step, data.resultType, series));
  return (frames.length ? frames : [{ fields: [] }]).map((frame) =>
    dataFrameToJSON(toDataFrame({ ...frame, refId: query.refId })),
  );
}

async function answer({ url, data, params }) {
  if (!url.startsWith("/api/ds/query")) return prometheus(url.replace(/.*\/resources/, ""), data ?? params);
  const results = data.queries.map(async (query) => {
    const frames = await framesOf(query, data.from / 1000, data.to / 1000);
    return [query.refId, { frames }];
  });
  return { results: Object.fromEntries(await Promise.all(results)) };
}

export const server = {
  fetch: (request) => from(answer(request).then((data) => ({ status: 200, data }), reportError)),
};
