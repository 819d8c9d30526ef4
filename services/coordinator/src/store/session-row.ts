// A session's state as a row. What queries filter on or change has a column, and `detail` holds the rest as JSON.
import { BatonError, builtinAgentName, Settings, version } from "@baton/protocol";
import { hasUnsavedBackground, turnOfRoutineCheckpoints } from "../session/checkpoints.ts";
import { holderOf, holdsSlot, type SessionState } from "../session/state.ts";
import type { sessions } from "./schema.ts";

export type SessionRow = typeof sessions.$inferSelect;

/**
 * Raised when a field moves or changes its meaning, with a step in `parseDetail`. An added field needs no new format:
 * a coordinator that doesn't know a field writes it back unchanged.
 */
const format = 2;

export function foldCase(text: string): string {
  return text.normalize("NFKC").toUpperCase().toLowerCase().replaceAll("ς", "σ");
}

export function toRow(session: SessionState): SessionRow {
  const { id, parentId, version, ...parts } = session;
  const { folder, pinned, origin, updatedAtMs, ...meta } = session.meta;
  const { state, line, wantedNodes, waitingSinceMs, dueMs, ...status } = session.status;
  const { head, usage, ...log } = session.log;
  const { epoch, controlVersion, recoveries, ...assignment } = session.assignment;
  const { node, ...location } = session.location;
  const { owner, ...access } = session.access;
  const { files } = session;
  return {
    ...{ id, parentId, version, folder, pinned, origin, updatedAtMs, state, waitingSinceMs },
    ...{ head, ...usage, epoch, controlVersion, recoveries, node },
    costUsd: usage.costUsd ?? null,
    line: line ?? null,
    dueMs: dueMs ?? null,
    wantedNodes: wantedNodes ?? null,
    owner,
    sharedWith: access.shares.length > 0 ? access.shares.map(({ user }) => user) : null,
    unindexed: true,
    searchTitle: foldCase(meta.title),
    holder: holderOf(session) ?? null,
    holdsSlot: holdsSlot(session),
    backgroundNode: hasUnsavedBackground(session) ? location.nodeId : null,
    checkpointTurn: turnOfRoutineCheckpoints(session) ?? null,
    detail: JSON.stringify({ format, ...parts, access, meta, status, log, assignment, location, files }),
  };
}

const noSettings = Settings.create();

export function fromRow(row: SessionRow): SessionState {
  const { id, parentId, version, folder, pinned, origin, updatedAtMs, state, waitingSinceMs } = row;
  const { head, epoch, controlVersion, recoveries, node } = row;
  const { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens } = row;
  const usage = { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens, costUsd: row.costUsd ?? undefined };
  const detail = parseDetail(row);
  // Sessions from before there were users are the first user's, an operator.
  const access: object = { ownerRole: "operator", shares: [], ...detail.access, owner: row.owner };
  const options = detail.options as SessionState["options"];
  return {
    ...{ ...detail, id, parentId, version },
    access,
    // Settings that were added since it was stored are empty.
    options: { ...options, settings: { ...noSettings, ...options.settings } },
    meta: { ...detail.meta, folder, pinned, origin, updatedAtMs },
    status: {
      ...detail.status,
      state,
      line: row.line ?? undefined,
      wantedNodes: row.wantedNodes ?? undefined,
      waitingSinceMs,
      dueMs: row.dueMs ?? undefined,
    },
    log: { ...detail.log, head, usage },
    assignment: { ...detail.assignment, epoch, controlVersion, recoveries },
    location: { ...detail.location, node },
    files: detail.files,
  } as SessionState;
}

type Detail = Partial<Record<keyof SessionState, object>>;

function parseDetail(row: SessionRow): Detail {
  const { format: stored = 1, ...detail } = JSON.parse(row.detail);
  if (stored > format) {
    throw new BatonError("conflict", `Session ${row.id} was written by a Baton later than ${version}. Upgrade Baton.`);
  }
  return stored === 1 ? fromFormat1(row) : detail;
}

/** Baton 0.1.0 wrote flat fields, and no `format`. */
function fromFormat1({ detail, holder, state }: SessionRow): Detail {
  const {
    title,
    platform,
    createdAtMs,
    settings,
    busyMode,
    placement,
    workspace,
    waitingReason,
    turn: number,
    openTurn,
    leftBy,
    lastDone,
    pending,
    children,
    boot,
    handOff,
    handOffByMs: byMs,
    releasedEpoch,
    releasedBy,
    nodeId,
    arrivalEpoch,
    moveTo,
    visited,
    site,
    treeVersion,
    checkpointProblem,
    hasBackground,
    ...rest
  } = JSON.parse(detail);
  return {
    ...rest,
    meta: { title, platform, createdAtMs },
    options: {
      settings: { ...settings, agent: builtinAgentName, fallback: [], effort: undefined },
      busyMode,
      placement,
      workspace,
    },
    status: state === "waiting" ? { reason: waitingReason } : {},
    turn: { number, pending, children, ...(openTurn ? { open: { ...openTurn, leftBy } } : { lastDone }) },
    assignment: {
      holder: holder && { nodeId: holder, boot, handOff: handOff ? { byMs } : undefined },
      lastRelease: releasedBy ? { epoch: releasedEpoch, nodeId: releasedBy } : undefined,
    },
    location: { nodeId, arrivalEpoch, moveTo, visited },
    files: { site, treeVersion, checkpointProblem, hasBackground, handedOff: handOff && !holder },
  };
}
