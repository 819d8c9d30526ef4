import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { isDeepStrictEqual, promisify } from "node:util";
import { fetchedNode, installDir, type Program, put, readJson, requireProgram } from "@baton/executor/known-agents";
import { BatonError, messageOf } from "@baton/protocol";
import { note, print } from "../client/output/output.ts";
import { knownAgent, thisMachine } from "./known.ts";
import { fetchNode, isAtLeast } from "./node-runtime.ts";

/** `target` appears whole or not at all, and what it replaces stays until then. */
async function buildDirectory(target: string, what: string, fill: (directory: string) => Promise<void>): Promise<void> {
  await mkdir(dirname(target), { recursive: true, mode: 0o700 });
  const staging = await mkdtemp(`${target}-`);
  const fresh = join(staging, "new");
  try {
    await mkdir(fresh);
    await fill(fresh);
    if (existsSync(target)) await rename(target, join(staging, "old"));
    await rename(fresh, target);
  } catch (cause) {
    throw new BatonError("unavailable", `Could not install ${what}. ${messageOf(cause).trim()}`, { cause });
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

async function installPackages({ name, entry, packages }: Program, home: string): Promise<void> {
  const target = installDir(home, name);
  const dependencies = packages();
  const present = await readJson<{ dependencies: object }>(join(target, "package.json"));
  if (isDeepStrictEqual(present.dependencies, dependencies) && existsSync(join(target, "node_modules", entry))) return;
  note(
    `Fetching ${Object.entries(dependencies)
      .map((pair) => pair.join("@").replace(/.*@npm:/, ""))
      .join(" and ")} from npm.`,
  );
  await buildDirectory(target, name, async (directory) => {
    await put(join(directory, "package.json"), JSON.stringify({ private: true, dependencies }));
    // None needs its install script. Their programs are optional dependencies, one for each platform.
    const flags = ["--ignore-scripts", "--include=optional", "--engine-strict=false", "--no-audit", "--no-fund"];
    await promisify(execFile)("npm", ["install", "--prefix", directory, "--loglevel=error", ...flags], {
      cwd: directory,
    });
    if (!existsSync(join(directory, "node_modules", entry))) throw new Error(`npm left no ${entry}.`);
  });
}

export async function install(names: string[]): Promise<void> {
  const { home } = thisMachine;
  for (const agent of names.map(knownAgent)) {
    const { name, program } = agent;
    if (program.node && !isAtLeast(process.versions.node, program.node) && !existsSync(fetchedNode(home))) {
      note(`${name} needs Node ${program.node} or later. Fetching one for it.`);
      await buildDirectory(installDir(home, "node"), "Node", fetchNode);
    }
    await installPackages(program, home);
    print(`${name} is installed in ${installDir(home, name)}, under its makers' licence.`);
    if ((await agent.detect(thisMachine))?.login === "no") note(`It is not logged in here: baton agent login ${name}`);
  }
}

/** An agent that Baton installed is not on PATH, so its own login can't be typed. */
export async function login(name: string, extra: string[]): Promise<void> {
  const { program } = knownAgent(name);
  const { command, args } = await requireProgram(program, thisMachine);
  const [code] = await once(spawn(command, [...args, ...program.loginArgs, ...extra], { stdio: "inherit" }), "exit");
  process.exitCode = code ?? 1;
}
