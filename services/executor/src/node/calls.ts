import { type Empty, encodeEvents, type SnapshotAnswer, type SnapshotWanted } from "@baton/protocol";
import type { NodeHandlers } from "../link/link.ts";
import type { RunnerContext } from "../runner/context.ts";
import type { Runners } from "../runner/runners.ts";

/** Sends this node's snapshot, if it has one, to a coordinator that lacks the session. */
async function offerSnapshot(
  { link, snapshots, files, closing }: RunnerContext,
  runners: Runners,
  { sessionId, ticket }: SnapshotWanted,
): Promise<SnapshotAnswer> {
  const archive = /^\w+$/.test(sessionId) ? await snapshots?.read(sessionId) : undefined;
  if (!archive) return { restored: false };
  const epoch = await runners.forget(sessionId);
  const records = encodeEvents(archive.records);
  const request = { ticket, session: archive.session, records, epoch, arrivalEpoch: files.arrivalEpoch(sessionId) };
  await link.call("restoreSnapshot", request, closing);
  return { restored: true };
}

/** Answers coordinators' calls. */
export function nodeHandlers(context: RunnerContext, runners: Runners): NodeHandlers {
  return {
    offerSnapshot: (request) => offerSnapshot(context, runners, request),
    prefetch: async (request): Promise<Empty> => {
      context.files.prefetch(request, context.closing);
      return {};
    },
    readHistory: (request) => context.files.readHistory(request),
  };
}
