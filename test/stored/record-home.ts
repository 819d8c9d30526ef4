// Records a release's protos, and a home in which it has run a session: npx tsx test/stored/record-home.ts [CHECKOUT]
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { brotliCompressSync, constants } from "node:zlib";
import { cleanEnv, projectRoot } from "../support/baton.ts";
import { startModel, steps } from "../support/model/model.ts";
import { Running } from "../support/processes.ts";

const checkout = resolve(process.argv[2] ?? projectRoot);
const directory = join(import.meta.dirname, JSON.parse(readFileSync(join(checkout, "package.json"), "utf8")).version);
cpSync(join(checkout, "proto"), join(directory, "proto"), { recursive: true, force: false, errorOnExist: true });

// The log holds this path, so it says nothing of the machine.
const home = "/tmp/baton-home";
mkdirSync(home, { mode: 0o700 });
const model = await startModel(
  steps(
    { calls: [{ name: "write_file", input: { path: "notes/ț.txt", content: "kept 保留" } }] },
    {
      calls: [{ name: "bash", input: { command: "echo ignored.txt > .gitignore; printf 'only here' > ignored.txt" } }],
    },
    "Done.",
  ),
);
const providers = { scripted: model.config.providers.scripted };
writeFileSync(join(home, "config.yaml"), JSON.stringify({ model: "scripted/test", providers }));
const env = { ...cleanEnv(), BATON_HOME: home };
const baton = (...args: string[]) =>
  new Running("baton", process.execPath, [join(checkout, "bin/baton.js"), ...args], { env, cwd: "/" });

const up = baton("up", "--port", "0", "--name", "laptop");
await up.waitFor("Press Ctrl-C to stop");
const run = baton("run", "--scratch", "--permissions", "full", "Remember this");
run.child.stdin.end();
if ((await run.result).code !== 0) throw new Error(run.output);
await up.end("SIGTERM");
await model.close();

// Most of a home is Postgres's template databases, which only a window as large as Brotli's finds to be copies.
const flags = ["--owner=0", "--group=0", "--numeric-owner", "--exclude=./config.yaml"];
const tar = execFileSync("tar", ["-c", ...flags, "-C", home, "."], { maxBuffer: 2 ** 30 });
const params = { [constants.BROTLI_PARAM_LGWIN]: 24, [constants.BROTLI_PARAM_QUALITY]: 10 };
writeFileSync(join(directory, "home.tar.br"), brotliCompressSync(tar, { params }), { flag: "wx" });
rmSync(home, { recursive: true });
