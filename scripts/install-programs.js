// Installs the programs that the tests drive, or says which are missing.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { run } from "./run.js";

const debianPostgres = "/usr/lib/postgresql";
const directories = [
  ...process.env.PATH.split(delimiter),
  "/usr/sbin",
  ...(existsSync(debianPostgres) ? readdirSync(debianPostgres).map((major) => join(debianPostgres, major, "bin")) : []),
];
const has = (program) => directories.some((directory) => existsSync(resolve(directory, program)));

const logind = {
  "dbus-daemon": "dbus-daemon",
  gdbus: "libglib2.0-bin",
  "systemd-inhibit": "systemd",
  "/usr/lib/python3/dist-packages/dbusmock": "python3-dbusmock",
};
const packagesByProgram = {
  initdb: "postgresql",
  pgbouncer: "pgbouncer",
  "nats-server": "nats-server",
  chromium: "chromium",
  ...(!has("firefox") && { "firefox-esr": "firefox-esr" }),
  nginx: "nginx",
  tmux: "tmux",
  git: "git",
  "git-lfs": "git-lfs",
  sqlite3: "sqlite3",
  promtool: "prometheus",
  ...(process.platform === "linux" && { bwrap: "bubblewrap", ps: "procps", ip: "iproute2", ...logind }),
};
const missing = Object.entries(packagesByProgram)
  .filter(([program]) => !has(program))
  .map(([, name]) => name)
  .join(" ");

if (missing && process.getuid() === 0 && has("apt-get")) {
  run(`apt-get update -qq && apt-get install -y -qq --no-install-recommends ${missing}`, {
    ...process.env,
    DEBIAN_FRONTEND: "noninteractive",
  });
} else if (missing) {
  const install = has("apt-get") ? "sudo apt-get install" : has("brew") ? "brew install" : "your package manager:";
  console.error(`The tests need programs that are not on PATH. Install them with\n  ${install} ${missing}`);
  process.exit(1);
}

/** Without micromamba, the tests that need the program are skipped. */
function installFromCondaForge(program, wanted) {
  const prefix = `./node_modules/.cache/${program}`;
  if (existsSync(`${prefix}/bin/${program}`) || !has("micromamba")) return;
  run(`micromamba create --yes --quiet --prefix ${prefix} --override-channels --channel conda-forge "${wanted}"`);
}

const hasReftable = spawnSync("git", ["init", "-h"], { encoding: "utf8" }).stdout.includes("ref-format");
if (!hasReftable) installFromCondaForge("git", "git>=2.45");
if (!has("gitea")) installFromCondaForge("gitea", "gitea>=1.22");

// GitHub's description of its API, as one file of a package that unpacks to 400 MB.
const github = "node_modules/.cache/github";
if (!existsSync(`${github}/api.github.com.json`)) {
  mkdirSync(github, { recursive: true });
  const file = "package/generated/api.github.com.json";
  run(
    `cd ${github} && npm pack --silent @octokit/openapi@24.0.0 && tar -xzf *.tgz --strip-components=2 ${file} && rm *.tgz`,
  );
}
