// npm run simulate -- [--seed N] [--faults N] [--seeds N] [--without SAFEGUARD] [--json]
import { spawnSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { build, type Plugin } from "esbuild";
import { safeguards, sourceWithout } from "../faults/safeguards.ts";

const { values } = parseArgs({
  options: {
    seed: { type: "string", default: String(randomInt(1, 1e9)) },
    faults: { type: "string", default: "2000" },
    seeds: { type: "string", default: "1" },
    without: { type: "string" },
    json: { type: "boolean" },
  },
});
const [firstSeed, faults, seeds] = [Number(values.seed), Number(values.faults), Number(values.seeds)];
if (![firstSeed + 1, faults, seeds].every((number) => Number.isSafeInteger(number) && number > 0)) {
  console.error("--seed takes a whole number from 0, and --faults and --seeds one from 1.");
  process.exit(2);
}
if (values.without && !Object.hasOwn(safeguards, values.without)) {
  console.error(`--without takes one of: ${Object.keys(safeguards).join(", ")}.`);
  process.exit(2);
}

const root = join(import.meta.dirname, "../..");
const changed = values.without ? sourceWithout(values.without, root) : new Map<string, string>();
const withoutSafeguard: Plugin = {
  name: "without a safeguard",
  setup: ({ onLoad }) =>
    onLoad({ filter: /\.ts$/ }, ({ path }) =>
      changed.has(path) ? { contents: changed.get(path), loader: "ts" } : null,
    ),
};

// In one file, since loading a module in the middle of a run would take real time. Its depth is that of the source.
const outfile = join(root, `node_modules/.cache/simulation-${process.pid}.mjs`);
await build({
  entryPoints: [join(import.meta.dirname, "main.ts")],
  outfile,
  bundle: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  external: [
    "@electric-sql/pglite",
    "fs-native-extensions",
    "@vscode/ripgrep",
    "sharp",
    "koffi",
    "lz4-napi",
    "vitest",
    "unpdf",
    "unpdf/*",
    "@pydantic/*",
    "@modelcontextprotocol/*",
    "@opentelemetry/exporter-*",
    "@peculiar/*",
  ],
  banner: {
    js: 'import { createRequire as __createRequire } from "node:module"; const require = __createRequire(import.meta.url);',
  },
  plugins: changed.size > 0 ? [withoutSafeguard] : [],
  logLevel: "error",
});
try {
  for (let seed = firstSeed; seed < firstSeed + seeds; seed++) {
    const args = [outfile, `${seed}`, `${faults}`, ...(values.json ? ["--json"] : [])];
    if (spawnSync(process.execPath, args, { stdio: "inherit" }).status !== 0) process.exitCode = 1;
  }
} finally {
  rmSync(outfile);
}
