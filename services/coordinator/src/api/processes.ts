import { BatonError, type Process, type ProcessAction, type ProcessRef, type Receipt } from "@baton/protocol";
import { describeProcess, describeProcesses } from "@baton/transcript";
import type { Link } from "../link/link.ts";
import type { Registry } from "../registry/registry.ts";
import type { Actor } from "../session/access.ts";
import { checkName } from "../session/checks.ts";
import type { NodeState } from "../session/fleet.ts";
import { nodeWithProcesses } from "../session/placement/streams.ts";
import { writeAudit } from "../store/audit.ts";
import { readNodes } from "../store/nodes.ts";
import type { Store } from "../store/store.ts";
import type { Handlers } from "./call.ts";

export interface ProcessesParts {
  store: Store;
  registry: Registry;
  link: Link;
}

/** Long enough for a command that ignores SIGTERM to be killed. */
const answerMs = 8000;

async function nodeOf({ store, registry }: ProcessesParts, sessionId: string): Promise<NodeState | undefined> {
  const [session, nodes] = await Promise.all([registry.state(sessionId), readNodes(store.sql)]);
  return nodeWithProcesses(session, nodes);
}

async function list(parts: ProcessesParts, sessionId: string): Promise<Process[]> {
  const node = await nodeOf(parts, sessionId);
  return node ? (await parts.link.call(node.id, "listProcesses", { sessionId }, answerMs)).processes : [];
}

async function ask(parts: ProcessesParts, call: "readProcess" | "endProcess", request: ProcessRef): Promise<Process> {
  checkName("A command's id", request.id, 40);
  const node = await nodeOf(parts, request.sessionId);
  if (!node) throw new BatonError("not_found", "The session has no background commands.");
  return parts.link.call(node.id, call, request, answerMs);
}

async function end(parts: ProcessesParts, request: ProcessRef, { userId }: Actor): Promise<Process> {
  const ended = await ask(parts, "endProcess", request);
  await writeAudit(parts.store.sql, { userId, action: "process.end", target: request.sessionId, detail: ended.id });
  return ended;
}

/** `/ps`, in words that any client can show. */
export async function answerPs(
  parts: ProcessesParts,
  sessionId: string,
  action: ProcessAction,
  actor: Actor,
): Promise<Receipt> {
  if (action.end) await parts.registry.authorise(actor, "stop", sessionId);
  const request = { sessionId, id: action.id };
  const message = action.end
    ? describeProcesses([await end(parts, request, actor)])
    : action.id
      ? describeProcess(await ask(parts, "readProcess", request))
      : describeProcesses(await list(parts, sessionId));
  return { sessionId, itemId: "", after: (await parts.registry.state(sessionId)).log.head, message };
}

export function processesApi(parts: ProcessesParts): Handlers<"processes"> {
  return {
    list: async ({ sessionId }) => ({ processes: await list(parts, sessionId) }),
    read: (request) => ask(parts, "readProcess", request),
    end: (request, { caller }) => end(parts, request, caller),
  };
}
