// Bundles the page into app.js and app.css, in the folder given or else in the Python package.
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";

const outdir = process.argv[2] ?? "../src/steplog/ui/static";
// Their licences ask that the notice travels with every copy, and each report is one.
const notices = ["preact", "uplot"].map(
  (name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8").trim()}`,
);

await build({
  entryPoints: { app: "src/main.tsx" },
  outdir,
  bundle: true,
  minify: true,
  target: ["es2022", "chrome111", "firefox121", "safari16.4"],
  banner: {
    js: `/*! This bundle includes:\n\n${notices.join("\n\n")}\n*/`.replaceAll("\r", ""),
    css: "/*! Includes uPlot's styles, under the MIT licence whose notice is in app.js. */",
  },
  logLevel: "warning",
});
rmSync(join(outdir, "failure.txt"), { force: true });
