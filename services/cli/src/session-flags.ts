import { readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Client } from "@baton/client";
import { BatonError, CreateRequest, permissionLevels, type Session, type Workspace } from "@baton/protocol";
import { type Command, Option } from "commander";
import { dollars, integer, labels, list } from "./flags.ts";

export interface SessionFlags {
  session?: string;
  node?: string;
  preferNode?: string;
  label?: Record<string, string>;
  cwd?: string;
  portable?: boolean;
  scratch?: boolean;
  send?: string;
  model?: string;
  maxRounds?: number;
  maxCost?: number;
  permissions?: string;
  allow?: string[];
}

const onlyForNewSessions = ["node", "preferNode", "label", "cwd", "portable", "scratch", "send"] as const;

/** The flags that say where and how a session runs. */
export function addSessionFlags(command: Command, { offersSend = true } = {}): Command {
  const copied = ["cwd", "portable"];
  return command
    .optionsGroup("Where it runs:")
    .option("--session <id>", "continue that session")
    .addOption(new Option("--node <name>", "that node and no other").conflicts("preferNode"))
    .option("--prefer-node <name>", "start there, and fail over freely")
    .option("--label <key=value>", "required of every node that it runs on; repeatable", labels)
    .optionsGroup("Its files (default: the current directory if this home runs a node, else scratch):")
    .option("--cwd <dir>", "work in this directory on the node")
    .option("--portable", "let the directory's files follow the session to other nodes")
    .addOption(new Option("--scratch", "work in a new, empty directory").conflicts(copied))
    .addOption(new Option("--send <dir>", "work in a copy of this directory").conflicts(copied).hideHelp(!offersSend))
    .optionsGroup("The agent:")
    .option("--model <provider/model>", "instead of the cluster's default")
    .addOption(new Option("--permissions <level>", "what it may do unasked").choices(permissionLevels))
    .option("--allow <rule>", "also allow calls like 'bash(npm test*)'; repeatable", list)
    .option("--max-rounds <n>", "end a turn after this many replies", integer(1, 1_000_000))
    .option("--max-cost <usd>", "end a turn once the session has cost this much", dollars)
    .optionsGroup("Options:");
}

export function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}

/** The name of the node that this home runs, if any. */
export function ownNode(home: string): string | undefined {
  const file = join(home, "node.json");
  try {
    return unlessMissing(() => JSON.parse(readFileSync(file, "utf8")).name);
  } catch (cause) {
    throw new BatonError("conflict", `${file} can't be read. Remove it, and join with a new invite.`, { cause });
  }
}

function directoryHere(path: string): string {
  if (unlessMissing(() => statSync(path))?.isDirectory()) return realpathSync(path);
  throw new BatonError("invalid", `There is no directory ${resolve(path)}.`);
}

function workspaceFor(flags: SessionFlags, own: string | undefined): Partial<Workspace> {
  if (flags.send !== undefined) return { kind: "scratch", dir: directoryHere(flags.send) };
  const asked = flags.cwd !== undefined || flags.portable;
  if (!asked && (!own || flags.scratch || flags.node || flags.preferNode || flags.label)) return { kind: "scratch" };

  const kind = flags.portable ? "portable" : "fixed";
  const node = flags.node ?? (flags.cwd === undefined ? own : (flags.preferNode ?? own));
  if (node && node === own) return { kind, node, dir: directoryHere(flags.cwd ?? ".") };
  if (node && flags.cwd !== undefined) return { kind, node, dir: flags.cwd };
  const cause = node ? `The current directory is not on ${node}.` : "This home runs no node.";
  throw new BatonError("invalid", `${cause} Name a directory with --node NAME --cwd DIR, or copy one with --send DIR.`);
}

/** Throws if the flags contradict each other. A request with `--send` needs `startSession`, which uploads the files. */
export function sessionRequest(flags: SessionFlags, home: string): CreateRequest {
  const { model, permissions, allow, maxRounds, maxCost: maxCostUsd, node, preferNode, label } = flags;
  const settings = { model, permissions, allow, maxRounds, maxCostUsd };
  if (flags.session === undefined) {
    const workspace = workspaceFor(flags, ownNode(home));
    return CreateRequest.create({ settings, placement: { node, preferNode, labels: label }, workspace });
  }
  // An unset shell variable would otherwise start a new session.
  if (!flags.session) throw new BatonError("invalid", "The session's id is empty. `baton session list` shows them.");
  const misplaced = onlyForNewSessions.find((name) => flags[name] !== undefined)?.replace("Node", "-node");
  if (misplaced) {
    const advice = "A session keeps its place and its files; `baton move` takes it to another node.";
    throw new BatonError("invalid", `--${misplaced} applies only to a new session. ${advice}`);
  }
  return CreateRequest.create({ settings, resumeSessionId: flags.session });
}

/** The whole id for a prefix that the registry doesn't know, and that one snapshot in this home does. */
export async function completeFromSnapshots(client: Client, prefix: string, home: string): Promise<string> {
  const names = unlessMissing(() => readdirSync(join(home, "snapshots"))) ?? [];
  const [only, other] = names.filter((name) => name.startsWith(prefix) && name.endsWith(".json"));
  if (!only || other || only === `${prefix}.json`) return prefix;
  return client.api.sessions.get({ sessionId: prefix }).then(
    ({ id }) => id,
    (error: BatonError) => (error.code === "not_found" ? only.slice(0, -".json".length) : prefix),
  );
}

/** Creates or resumes the session that the flags describe, with its files. `extra` is for a key or a platform. */
export async function startSession(
  client: Client,
  flags: SessionFlags,
  home: string,
  extra: Partial<CreateRequest> = {},
): Promise<Session> {
  const request = { ...sessionRequest(flags, home), ...extra };
  request.resumeSessionId &&= await completeFromSnapshots(client, request.resumeSessionId, home);
  const session = await client.create(request);
  // A retry by key may find its first turn under way.
  if (flags.send !== undefined && session.head === 0) {
    await (await import("./client/seed.ts")).seed(client, session.id, directoryHere(flags.send), home);
  }
  return session;
}
