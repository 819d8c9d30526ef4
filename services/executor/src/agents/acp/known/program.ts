import { existsSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { BatonError } from "@baton/protocol";
import { nodePaths } from "@baton/tools";
import which from "which";
import type { AgentSpec, Machine } from "../spec.ts";

/** How an agent's program is found, and what `baton agent install` fetches. */
export interface Program {
  name: string;
  /** Its name on PATH. */
  command: string;
  /** The makers' npm packages, at the versions that `npm run test:agents` passes with. */
  packages(): Record<string, string>;
  /** The file to run, below `node_modules`. */
  entry: string;
  /** The arguments with which it logs its user in. */
  loginArgs: string[];
  /** The oldest Node that runs it. Absent for a native program. */
  node?: string;
}

export interface KnownAgent extends AgentSpec {
  program: Program;
}

export interface FoundProgram {
  command: string;
  args: string[];
  /** The program's own file, with links followed. */
  file: string;
  /** What it needs to read in order to start: its files, and its Node with that one's libraries. */
  programFiles: string[];
}

export function installDir(home: string, name: string): string {
  return join(home, "agents/programs", name);
}

/** The Node that an install fetches if Baton's own is too old. */
export function fetchedNode(home: string): string {
  return join(installDir(home, "node"), "bin/node");
}

function directoryOf(file: string): string {
  return /^.*?\/node_modules(?=\/)/.exec(file)?.[0] ?? dirname(file);
}

/** The one in this home, or else the one on PATH. */
export async function findProgram(program: Program, { home, env }: Machine): Promise<FoundProgram | undefined> {
  const installed = join(installDir(home, program.name), "node_modules", program.entry);
  const isInstalled = existsSync(installed);
  const path = isInstalled ? installed : await which(program.command, { path: env.PATH, nothrow: true });
  if (!path) return undefined;
  const file = realpathSync(path);
  const isFetched = existsSync(fetchedNode(home));
  const node = isFetched ? realpathSync(fetchedNode(home)) : process.execPath;
  // A fetched Node's directory holds nothing of the user's, so it is shown whole, with whatever libraries it came with.
  const programFiles = [directoryOf(file), ...(isFetched ? [join(node, "../..")] : nodePaths())];
  if (isInstalled && program.node) return { command: node, args: [file], file, programFiles };
  return { command: file, args: [], file, programFiles };
}

export async function requireProgram(program: Program, machine: Machine): Promise<FoundProgram> {
  const found = await findProgram(program, machine);
  if (found) return found;
  const { command, name } = program;
  throw new BatonError("not_found", `${command} is not on this machine. \`baton agent install ${name}\` fetches it.`);
}
