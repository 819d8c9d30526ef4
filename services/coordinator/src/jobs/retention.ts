import type { Context } from "../context.ts";
import type { Transaction } from "../registry/transactor.ts";
import { Draft } from "../session/draft.ts";
import type { SessionState } from "../session/state.ts";
import { deleteCheckpoint, hasUnpulledFiles, readInactive } from "../store/retention.ts";
import { readChildren } from "../store/sessions.ts";

/** Nothing runs or waits in it, and its checkpoint is as new as its files. */
function isAtRest({ state, inbox, hasBackground, checkpointProblem }: SessionState): boolean {
  return state === "idle" && inbox.length === 0 && !hasBackground && !checkpointProblem;
}

function isExpired(session: SessionState, keepMs: number, nowMs: number): boolean {
  return isAtRest(session) && !session.pinned && session.updatedAtMs < nowMs - keepMs;
}

/** The session with its subagents, unless any of them holds something that exists nowhere else. */
async function dispensableFamily(tx: Transaction, id: string, keepMs: number): Promise<Draft[]> {
  const draft = tx.drafts.get(id);
  if (!draft || draft.deleted || !isExpired(draft.session, keepMs, tx.nowMs)) return [];
  const children = await readChildren(tx.sql, id);
  const family = [draft, ...children.map((child) => tx.drafts.get(child.session.id) ?? new Draft(child, false))];
  for (const { session } of family) {
    if (!isAtRest(session) || (session.site !== "home" && (await hasUnpulledFiles(tx.sql, session.id)))) return [];
  }
  for (const member of family) tx.drafts.set(member.session.id, member);
  return family;
}

async function dropFiles(tx: Transaction, draft: Draft): Promise<void> {
  const { session } = draft;
  await deleteCheckpoint(tx.sql, session.id);
  if (session.treeVersion === 0) return;
  const { kind, node, dir } = session.workspace;
  const next = kind === "portable" ? `in ${dir} on ${node}` : "in an empty directory";
  const message = `Retention deleted this session's stored files. It goes on ${next}.`;
  draft.raiseEpoch([{ type: "notice", code: "retention", message }], tx.nowMs);
  // A new arrival, so that no node sends a difference from the tree that is gone.
  Object.assign(session, {
    treeVersion: 0,
    arrivalEpoch: session.epoch,
    site: kind === "portable" ? "home" : session.site,
  });
}

/** Deletes the sessions, and the checkpoints, that have been inactive for longer than the config keeps them. */
export async function applyRetention({ store, transactor, config }: Context): Promise<void> {
  const { sessionMs, checkpointMs } = config.retention;
  for (const [keepMs, filesOnly] of [
    [sessionMs, false],
    [checkpointMs, true],
  ] as const) {
    if (!Number.isFinite(keepMs)) continue;
    for (let after: { id: string; updatedAtMs: number } | undefined = { id: "", updatedAtMs: 0 }; after; ) {
      const page: (typeof after)[] = await readInactive(store.sql, Date.now() - keepMs, filesOnly, after);
      for (const { id } of page) {
        await transactor.store({
          ids: [id],
          async decide(tx) {
            for (const member of await dispensableFamily(tx, id, keepMs)) {
              if (filesOnly) await dropFiles(tx, member);
              else member.deleted = true;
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
  { transactor }: Context,
  nodeId: string,
  ids: string[],
  keepMs: number,
): Promise<string[]> {
  return transactor.store({
    ids,
    decide: (tx) =>
      ids.filter((id) => {
        const session = tx.drafts.get(id)?.session;
        if (!session?.visited.includes(nodeId) || !isExpired(session, keepMs, tx.nowMs)) return false;
        // Its next turn there is an arrival: the model is told, and `setup` runs.
        if (session.nodeId === nodeId && session.site === "owned") session.arrivalEpoch = session.epoch + 1;
        return true;
      }),
  });
}
