import {
  BatonError,
  type Empty,
  encodeEvents,
  type Process,
  type ProcessList,
  type ProcessRef,
  type SnapshotAnswer,
  type SnapshotWanted,
} from "@baton/protocol";
import type { SessionProcess } from "@baton/tools";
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

function findProcess(runners: Runners, { sessionId, id }: ProcessRef): SessionProcess {
  const found = runners.processesOf(sessionId).find((each) => each.id === id);
  if (!found) throw new BatonError("not_found", `The session has no background command ${id}. /ps lists them.`);
  return found;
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
    forward: async (request): Promise<Empty> => {
      context.forwards.open(request);
      return {};
    },
    listProcesses: async ({ sessionId }): Promise<ProcessList> => {
      const processes = runners.processesOf(sessionId).map((each) => ({ ...each.view(), output: "" }));
      return { processes: processes.sort((a, b) => b.ageMs - a.ageMs) };
    },
    readProcess: async (request) => findProcess(runners, request).view(),
    endProcess: async (request): Promise<Process> => {
      const found = findProcess(runners, request);
      await found.kill();
      return found.view();
    },
  };
}
