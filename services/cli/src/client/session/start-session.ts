import { readdirSync, realpathSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Client } from "@baton/client";
import { BatonError, CreateRequest, parseRepository, type Session, type Workspace } from "@baton/protocol";
import type { PromptFlags, SessionFlags } from "../../session-flags.ts";
import { ownNode, unlessMissing } from "../local.ts";

const onlyForNewSessions = ["node", "preferNode", "label", "cwd", "portable", "scratch", "send", "repo"] as const;

function directoryHere(given: string, { here = "." }: SessionFlags): string {
  const path = resolve(here, given);
  if (unlessMissing(() => statSync(path))?.isDirectory()) return realpathSync(path);
  throw new BatonError("invalid", `There is no directory ${path}.`);
}

function workspaceFor(flags: SessionFlags, own: string | undefined): Partial<Workspace> {
  if (flags.repo !== undefined) {
    const { url: given, ref } = parseRepository(flags.repo);
    const url = /^\.\.?(\/|$)/.test(given) ? directoryHere(given, flags) : given;
    return { kind: "scratch", repo: { url, ref, secret: flags.repoSecret ?? "", branch: "" } };
  }
  if (flags.send !== undefined) return { kind: "scratch", dir: directoryHere(flags.send, flags) };
  const asked = flags.cwd !== undefined || flags.portable;
  if (!asked && (!own || flags.scratch || flags.node || flags.preferNode || flags.label)) return { kind: "scratch" };

  const kind = flags.portable ? "portable" : "fixed";
  const node = flags.node ?? (flags.cwd === undefined ? own : (flags.preferNode ?? own));
  if (node && node === own) return { kind, node, dir: directoryHere(flags.cwd ?? ".", flags) };
  if (node && flags.cwd !== undefined) return { kind, node, dir: flags.cwd };
  const cause = node ? `The current directory is not on ${node}.` : "This home runs no node.";
  throw new BatonError("invalid", `${cause} Name a directory with --node NAME --cwd DIR, or copy one with --send DIR.`);
}

/** Throws if the flags contradict each other. A request with `--send` needs `startSession`, which uploads the files. */
export function sessionRequest(flags: SessionFlags & PromptFlags, home: string): CreateRequest {
  const { agent, fallback, model, permissions, allow, maxRounds, maxCost: maxCostUsd, node, preferNode, label } = flags;
  const settings = { agent, fallback, model, effort: flags.effort, permissions, allow, maxRounds, maxCostUsd };
  Object.assign(settings, {
    deny: flags.deny,
    secrets: flags.secret,
    check: flags.check,
    checkTries: flags.checkTries,
    pullRequest: flags.pr,
  });
  // The attempts carry the agents and models.
  if (flags.attempts) Object.assign(settings, { agent: undefined, model: undefined });
  if (flags.repoSecret !== undefined && flags.repo === undefined)
    throw new BatonError("invalid", "--repo-secret goes with --repo.");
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
    await (await import("../files/seed.ts")).seed(client, session.id, directoryHere(flags.send, flags), home);
  }
  return session;
}
