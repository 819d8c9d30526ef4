import { type Archive, BatonError, builtinAgentName, CreateRequest, type Event } from "@baton/protocol";
import { createSession } from "./create.ts";
import { chunkOf } from "./edit.ts";
import { pastRewindOf } from "./rewinds.ts";
import { addSession, type Transaction } from "./transaction.ts";
import { endTurn } from "./turns.ts";

const recordsPerChunk = 50;

/** The node that a snapshot comes from, and what it still has of the session. */
export interface SnapshotSource {
  nodeId: string;
  epoch: number;
  arrivalEpoch: number;
}

/**
 * A snapshot holds the conversation and no checkpoint, so the session goes on with the files that its node has. A node
 * could have written anything in it: it gets the default permissions, and a directory only on that node.
 */
export function restoreSession({ session: saved, records }: Archive, source: SnapshotSource, tx: Transaction): void {
  const { nodeId, arrivalEpoch } = source;
  const { fleet, config, nowMs } = tx;
  const node = fleet.nodes.find(({ id }) => id === nodeId);
  const { title, folder, busyMode, platform } = saved;
  const { agent, fallback = [], model, effort, maxRounds } = saved.settings ?? {};
  const request = CreateRequest.create({
    title,
    folder,
    busyMode,
    platform,
    settings: {
      agent: agent || builtinAgentName,
      fallback: fallback.length > 0 ? fallback : ["none"],
      model,
      effort,
      maxRounds,
    },
    placement: { preferNode: node?.name },
    workspace: saved.workspace?.inPlace ? { ...saved.workspace, node: node?.name } : undefined,
  });
  // Whatever the snapshot says, the session is the node's owner's.
  if (!node) throw new BatonError("forbidden", "The node with the snapshot was removed.");
  const actor = { userId: node.owner, role: node.ownerRole, userRole: node.ownerRole };
  const edit = addSession(tx, createSession(saved.id, request, { actor, config, nodes: fleet.nodes, nowMs }));
  const { session } = edit;
  for (let start = 0; start < records.length; start += recordsPerChunk) {
    edit.addChunk(chunkOf(saved.id, records.slice(start, start + recordsPerChunk)));
  }
  const last: Event | undefined = records.at(-1);
  session.log.rewinds = records.filter((record) => record.type === "rewound").map(pastRewindOf);
  session.meta.createdAtMs = saved.createdAtMs;
  session.meta.pinned = saved.pinned;
  session.assignment.epoch = Math.max(last?.epoch ?? 0, source.epoch, arrivalEpoch);
  session.location = { node: node.name, nodeId, arrivalEpoch, moveTo: "", visited: [nodeId] };
  if (session.files.site === "owned")
    session.files.checkpointProblem = "It was restored from a snapshot, which holds no files.";

  const number = last?.turn ?? 0;
  const turn = records.filter((record) => record.turn === number);
  const lastDone = turn.find((record) => record.type === "done")?.reason;
  session.turn = { number, lastDone, pending: [], children: [] };
  session.files.knownFromTurn = number + 0.5;
  if (number === 0 || lastDone) return;
  const message = "The session was restored from a snapshot taken during this turn. Later calls may have run.";
  endTurn(edit, turn, { reason: "failed", error: { code: "restored", message } }, nowMs);
}
