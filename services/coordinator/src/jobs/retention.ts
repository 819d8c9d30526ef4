import type { Config } from "@baton/config";
import type { Clock } from "@baton/runtime";
import type { Transactor } from "../registry/transactor.ts";
import { lockChildren, type SqlTransaction } from "../registry/transactor.ts";
import type { SessionEdit } from "../session/edit.ts";
import { changeFiles } from "../session/files.ts";
import type { SessionState } from "../session/state.ts";
import { hasUnpulledFiles, readInactive } from "../store/retention.ts";
import type { Store } from "../store/store.ts";

export interface RetentionParts {
  store: Store;
  transactor: Transactor;
  config: Config;
  clock: Clock;
}

/** Nothing runs or waits in it, and its checkpoint is as new as its files. */
function isAtRest({ status, inbox, files }: SessionState): boolean {
  return status.state === "idle" && inbox.length === 0 && !files.hasBackground && !files.checkpointProblem;
}

function isExpired(session: SessionState, keepMs: number, nowMs: number): boolean {
  return isAtRest(session) && !session.meta.pinned && session.meta.updatedAtMs < nowMs - keepMs;
}

/** The session with its subagents, unless any of them holds something that exists nowhere else. */
async function dispensableFamily(tx: SqlTransaction, id: string, keepMs: number): Promise<SessionEdit[]> {
  const edit = tx.sessions.get(id);
  if (!edit || edit.effects.deleted || !isExpired(edit.session, keepMs, tx.nowMs)) return [];
  const family = [edit, ...(await lockChildren(tx, id))];
  for (const { session } of family) {
    if (!isAtRest(session) || (session.files.site !== "home" && (await hasUnpulledFiles(tx.sql, session.id))))
      return [];
  }
  return family;
}

function dropFiles(tx: SqlTransaction, edit: SessionEdit): void {
  const { session } = edit;
  changeFiles(edit, { kind: "drop" });
  if (session.files.treeVersion === 0) return;
  const { kind, node, dir } = session.options.workspace;
  const next = kind === "portable" ? `in ${dir} on ${node}` : "in an empty directory";
  const message = `Retention deleted this session's stored files. It goes on ${next}.`;
  edit.raiseEpoch([{ type: "notice", code: "retention", message }], tx.nowMs);
  // Counts as a new arrival, so that no node sends a difference from the deleted tree.
  session.location.arrivalEpoch = session.assignment.epoch;
  session.files.treeVersion = 0;
  if (kind === "portable") session.files.site = "home";
}

/** Deletes the sessions, and the checkpoints, that have been inactive for longer than the config keeps them. */
export async function applyRetention({ store, transactor, config, clock }: RetentionParts): Promise<void> {
  const { sessionMs, checkpointMs } = config.retention;
  for (const [keepMs, filesOnly] of [
    [sessionMs, false],
    [checkpointMs, true],
  ] as const) {
    if (!Number.isFinite(keepMs)) continue;
    for (let after: { id: string; updatedAtMs: number } | undefined = { id: "", updatedAtMs: 0 }; after; ) {
      const page: (typeof after)[] = await readInactive(store.sql, clock.now() - keepMs, filesOnly, after);
      for (const { id } of page) {
        await transactor.store({
          ids: [id],
          async decide(tx) {
            for (const member of await dispensableFamily(tx, id, keepMs)) {
              if (filesOnly) dropFiles(tx, member);
              else member.effects.deleted = true;
            }
          },
        });
      }
      after = page.at(-1);
    }
  }
}

/** Of the sessions that a node has files of, those whose files it may remove, since a checkpoint can bring them back. */
export function releaseScratch(
  { transactor }: Pick<RetentionParts, "transactor">,
  nodeId: string,
  ids: string[],
  keepMs: number,
): Promise<string[]> {
  return transactor.store({
    ids,
    decide: (tx) =>
      ids.filter((id) => {
        const session = tx.sessions.get(id)?.session;
        if (!session?.location.visited.includes(nodeId) || !isExpired(session, keepMs, tx.nowMs)) return false;
        // Its next turn there is an arrival: the model is told, and `setup` runs.
        if (session.location.nodeId === nodeId && session.files.site === "owned")
          session.location.arrivalEpoch = session.assignment.epoch + 1;
        return true;
      }),
  });
}
