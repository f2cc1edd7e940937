// Bundles the viewer into site/.
import { cpSync } from "node:fs";
import { build } from "esbuild";

// The query editor and panels' option builders import files that aren't published. Nothing here uses them.
const unpublished = {
  name: "unpublished",
  setup(bundler) {
    bundler.onResolve({ filter: /^monaco-(promql|editor)|_types\.gen$/ }, ({ path }) => ({ path, namespace: "empty" }));
    bundler.onLoad({ filter: /./, namespace: "empty" }, () => ({ contents: "exports.promLanguageDefinition = {}" }));
  },
};
// @grafana/ui's ESM build lacks some exports.
const commonJs = {
  name: "common-js",
  setup(bundler) {
    bundler.onResolve({ filter: /^(@grafana\/|react-router)/ }, ({ path, kind, resolveDir }) =>
      kind === "import-statement" ? bundler.resolve(path, { kind: "require-call", resolveDir }) : undefined,
    );
  },
};

await build({
  entryPoints: ["main.jsx"],
  outdir: "site",
  bundle: true,
  minifyWhitespace: true,
  jsx: "automatic",
  define: { "process.env.NODE_ENV": '"production"', "process.env": "{}", global: "window" },
  loader: { ".woff": "file", ".woff2": "file" },
  plugins: [unpublished, commonJs],
  logLevel: "error",
});
cpSync("index.html", "site/index.html");
cpSync("node_modules/@grafana/ui/dist/public/img", "site/public/build/img", { recursive: true });
