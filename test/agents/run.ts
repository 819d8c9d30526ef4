// Installs the real agents, and tests them in a network namespace that has loopback alone.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import which from "which";
import { batonPath, projectRoot } from "../support/baton.ts";
import { acpx, agentNames, installHome } from "./installed.ts";

if (process.platform !== "linux") throw new Error("These tests need Linux, for its network namespaces.");

// Neither step runs an install script or an agent, or looks at the logins of whoever runs the tests.
const homes = ["BATON_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_DATA_HOME"];
const env = { ...process.env, ...Object.fromEntries(homes.map((name) => [name, installHome])) };
execFileSync(process.execPath, [batonPath, "agent", "install", ...agentNames], { env, stdio: "inherit" });
if (!existsSync(acpx.script)) {
  const flags = ["--prefix", acpx.dir, "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"];
  execFileSync("npm", ["install", ...flags, acpx.package], { stdio: "inherit" });
}

const home = mkdtempSync(join(tmpdir(), "baton-agents-"));
const nats = which.sync("nats-server", { path: `${process.env.PATH}:/usr/sbin` });
const PATH = [dirname(process.execPath), dirname(nats), "/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin"].join(":");
const asUser = process.getuid?.() === 0 ? [] : ["--map-current-user", "--keep-caps"];
const namespaces = [...asUser, "--net", "--pid", "--fork", "--mount-proc", "--kill-child"];
const vitest = [join(projectRoot, "node_modules/.bin/vitest"), "run", "--config", "test/agents/vitest.config.ts"];
// The shell stays as process 1, to reap what killed nodes leave. bubblewrap refuses to run with kept capabilities.
const script = 'ip link set lo up && setpriv --inh-caps=-all --ambient-caps=-all "$@"; exit $?';
// unshare ignores SIGTERM, and would outlive this process.
const { status } = spawnSync(
  "setpriv",
  ["--pdeathsig=KILL", "unshare", ...namespaces, "sh", "-c", script, "sh", ...vitest, ...process.argv.slice(2)],
  {
    cwd: projectRoot,
    env: { HOME: home, PATH, LANG: "C.UTF-8", NO_COLOR: "1" },
    stdio: "inherit",
  },
);
rmSync(home, { recursive: true, force: true });
process.exitCode = status ?? 1;
