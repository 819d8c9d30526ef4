import { type Archive, CreateRequest, type Event } from "@baton/protocol";
import { createSession } from "./create.ts";
import { chunkOf } from "./draft.ts";
import { endTurn } from "./placement/turns.ts";
import { addSession, type Scene } from "./scene.ts";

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
export function restoreSession({ session: saved, records }: Archive, source: SnapshotSource, scene: Scene): void {
  const { nodeId, arrivalEpoch } = source;
  const { fleet, config, nowMs } = scene;
  const node = fleet.nodes.find(({ id }) => id === nodeId);
  const { title, folder, busyMode, platform } = saved;
  const request = CreateRequest.create({
    title,
    folder,
    busyMode,
    platform,
    settings: { model: saved.settings?.model, maxRounds: saved.settings?.maxRounds },
    placement: { preferNode: node?.name },
    workspace: saved.workspace?.inPlace ? { ...saved.workspace, node: node?.name } : undefined,
  });
  const draft = addSession(scene, createSession(saved.id, request, { config, nodes: fleet.nodes, nowMs }));
  const { session } = draft;
  for (let start = 0; start < records.length; start += recordsPerChunk) {
    draft.addChunk(chunkOf(saved.id, records.slice(start, start + recordsPerChunk)));
  }
  const last: Event | undefined = records.at(-1);
  Object.assign(session, {
    createdAtMs: saved.createdAtMs,
    pinned: saved.pinned,
    turn: last?.turn ?? 0,
    epoch: Math.max(last?.epoch ?? 0, source.epoch, arrivalEpoch),
  });
  Object.assign(session, { node: node?.name ?? "", nodeId, arrivalEpoch, visited: [nodeId] });
  if (session.site === "owned") session.checkpointProblem = "It was restored from a snapshot, which holds no files.";

  const turn = records.filter((record) => record.turn === session.turn);
  session.lastDone = turn.find((record) => record.type === "done")?.reason;
  if (turn.length === 0 || session.turn === 0 || session.lastDone) return;
  const message = "The session was restored from a snapshot taken during this turn. Later calls may have run.";
  endTurn(draft, turn, { reason: "failed", error: { code: "restored", message } }, nowMs);
}
