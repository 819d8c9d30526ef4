import { type Action, BatonError, type Receipt } from "@baton/protocol";
import type { Input } from "@baton/transcript";
import { randomId } from "../../auth/identity.ts";
import { invalid } from "../checks.ts";
import { blankSession } from "../create.ts";
import type { Draft } from "../draft.ts";
import { addSession, type Scene } from "../scene.ts";
import { hasItem } from "../state.ts";
import { answer } from "./answers.ts";
import { type Arrival, say, stop } from "./messages.ts";
import { clearQueue, editQueued, listQueue, moveQueued, removeQueued, resumeQueue } from "./queue.ts";
import { forgetRule, move, show, update } from "./settings.ts";

function askHolder(draft: Draft, errand: "compact" | "snapshot", { fleet }: Scene): string {
  const { session } = draft;
  if (session.head === 0) throw new BatonError("conflict", "The session has no messages yet.");
  if (errand === "snapshot" && fleet.nodes.find(({ id }) => id === session.nodeId)?.profile.kind !== "local") {
    const message = `Only local nodes keep snapshots, and this session is on ${session.node}. \`baton session export\` writes the same file.`;
    throw new BatonError("conflict", message);
  }
  if (!hasItem(draft, errand)) draft.put({ id: randomId(), kind: { $case: errand, value: {} } });
  return errand === "compact" ? "Compacting." : `Saving a snapshot on ${session.node}.`;
}

function startSibling({ session }: Draft, scene: Scene): Partial<Receipt> {
  const { settings, placement, busyMode, platform, origin, folder } = session;
  const workspace = { ...session.workspace, dir: session.workspace.kind === "scratch" ? "" : session.workspace.dir };
  const sibling = blankSession(randomId(), { settings, placement, workspace, busyMode }, scene.nowMs);
  addSession(scene, { ...sibling, platform, origin, folder });
  return { sessionId: sibling.id, after: 0, message: `Started session ${sibling.id}.` };
}

function act(draft: Draft, { kind }: Action, scene: Scene, arrival: Arrival): string | Partial<Receipt> {
  if (draft.session.parentId !== null && kind?.$case !== "stop" && kind?.$case !== "answer") {
    throw new BatonError("conflict", `This is a subagent. Talk to its parent, ${draft.session.parentId}.`);
  }
  switch (kind?.$case) {
    case "say":
      return say(draft, kind.value, arrival);
    case "stop":
      return stop(draft, kind.value);
    case "answer":
      return answer(draft, kind.value, scene);
    case "queueList":
      return listQueue(draft);
    case "queueEdit":
      return editQueued(draft, kind.value);
    case "queueRemove":
      return removeQueued(draft, kind.value);
    case "queueMove":
      return moveQueued(draft, kind.value);
    case "queueClear":
      return clearQueue(draft);
    case "queueResume":
      return resumeQueue(draft);
    case "update":
      return update(draft, kind.value, scene);
    case "forgetRule":
      return forgetRule(draft, kind.value, scene);
    case "move":
      return move(draft, kind.value, scene);
    case "compact":
    case "snapshot":
      return askHolder(draft, kind.$case, scene);
    case "newSession":
      return startSibling(draft, scene);
    case undefined:
      throw invalid("The request names no action.");
  }
}

/** Does what a user typed or called. If it throws, nothing has changed. */
export function perform(draft: Draft, input: Input, scene: Scene, arrival: Arrival): Receipt {
  const receipt = { sessionId: draft.session.id, itemId: "", message: "", after: draft.session.head };
  const outcome =
    "reply" in input
      ? input.reply
      : "show" in input
        ? show(draft, input.show, scene)
        : act(draft, input.action, scene, arrival);
  return typeof outcome === "string" ? { ...receipt, message: outcome } : { ...receipt, ...outcome };
}
