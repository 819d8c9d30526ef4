import type { EventBody, NodeChanged_Reason } from "@baton/protocol";
import type { Draft } from "../draft.ts";
import type { Scene } from "../scene.ts";
import type { SessionState } from "../state.ts";
import { type NodeState, takesWork } from "./fleet.ts";
import { nextPrompt, openTurn } from "./turns.ts";

export function release({ session }: Draft, handedOff = false): void {
  session.holder = null;
  session.handOff = handedOff;
}

function reasonFor(session: SessionState, node: NodeState, scene: Scene): NodeChanged_Reason | undefined {
  if (node.id === session.nodeId) return session.leftBy === "failover" ? "failover" : undefined;
  if (node.name === session.moveTo) return "moved";
  if (session.leftBy) return session.leftBy;
  const last = scene.fleet.nodes.find(({ id }) => id === session.nodeId);
  if (!session.nodeId || takesWork(last)) return "placed";
  return last?.draining || last?.leaving ? "drained" : "failover";
}

/** The user's own directory is used until the session first leaves it, and again only after a move there. */
function siteOn(session: SessionState, node: NodeState): SessionState["site"] {
  if (node.name !== session.workspace.node) return "owned";
  return session.site === "owned" && session.moveTo === node.name ? "merge_home" : session.site;
}

/** Makes `node` the holder under a new epoch. With `errand`, no turn is opened. */
export function assign(draft: Draft, node: NodeState, scene: Scene, errand: boolean): void {
  const { session } = draft;
  const bodies: EventBody[] = [];
  const prompt = session.openTurn || errand ? undefined : nextPrompt(draft);
  if (prompt) bodies.push(openTurn(draft, prompt));
  const reason = reasonFor(session, node, scene);
  if (reason) bodies.push({ type: "node_changed", from: session.node, reason });

  const site = siteOn(session, node);
  // The last checkpoint taken at home is the last state that both sides shared.
  if (session.site === "home" && site !== "home") draft.treeCopies.push({ from: session.id, tree: "base" });
  if (node.id !== session.nodeId) session.hasBackground = false;
  if (node.id !== session.nodeId || site !== session.site || session.arrivalEpoch === 0)
    session.arrivalEpoch = session.epoch + 1;
  if (session.moveTo === node.name) session.moveTo = "";
  if (!session.visited.includes(node.id)) session.visited.push(node.id);
  if (!session.platform) session.origin = node.profile.kind;
  Object.assign(session, {
    holder: node.id,
    boot: node.boot,
    nodeId: node.id,
    node: node.name,
    site,
    leftBy: undefined,
  });
  draft.assigned = draft.raiseEpoch(bodies, scene.nowMs);
}
