// Readies what only the benchmark needs, then runs it where nothing can reach or be reached from outside.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, dirname, resolve } from "node:path";
import { build } from "esbuild";
import which from "which";
import { run } from "./run.js";

const peers = resolve("test/bench/peers");

if (process.platform !== "linux") {
  console.error("The benchmark reads CPU time from /proc and uses a network namespace, so it runs only on Linux.");
  process.exit(2);
}

/** Restate's SDK needs Node 22, and every system runs on the same one. */
function nodeToUse() {
  if (Number.parseInt(process.versions.node, 10) >= 22) return process.execPath;
  const prefix = `${peers}/dist/node`;
  const node = `${prefix}/bin/node`;
  if (existsSync(node)) return node;
  if (!which.sync("micromamba", { nothrow: true })) {
    console.error(
      "The benchmark needs Node 22 or later. Run it on one, or install micromamba so that it can fetch one.",
    );
    process.exit(2);
  }
  console.error("Fetching Node 24 for the benchmark.");
  run(`micromamba create -q -y -p "${prefix}" -c conda-forge nodejs=24`);
  return node;
}

const node = nodeToUse();
if (!existsSync(`${peers}/node_modules`)) run(`npm ci --prefix "${peers}" --ignore-scripts --loglevel=error`);
await build({
  entryPoints: { models: "packages/models/src/index.ts" },
  outdir: `${peers}/dist`,
  bundle: true,
  format: "esm",
  platform: "node",
  banner: { js: 'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);' },
});

// Restate opens a UDP socket on every interface, whatever it is told.
const asUser = process.getuid() === 0 ? [] : ["--map-current-user", "--keep-caps"];
const command = [node, "--import", "tsx", "test/bench/main.ts", ...process.argv.slice(2)];
const { status } = spawnSync(
  "unshare",
  ["--net", ...asUser, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", ...command],
  {
    stdio: "inherit",
    // Extra certificates add the same time to every start of Node, which flatters a ratio of start times.
    env: {
      ...process.env,
      NODE_EXTRA_CA_CERTS: undefined,
      PATH: [dirname(node), process.env.PATH, "/usr/sbin"].join(delimiter),
    },
  },
);
process.exit(status ?? 1);
