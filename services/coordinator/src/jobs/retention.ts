import type { Config } from "@baton/config";
import type { Clock } from "@baton/runtime";
import type { Transactor } from "../registry/transactor.ts";
import { lockChildren, type SqlTransaction } from "../registry/transactor.ts";
import type { SessionEdit } from "../session/edit.ts";
import { dropFiles, isAtRest, isExpired, releaseCopy } from "../session/retention.ts";
import { hasUnpulledFiles, readInactive } from "../store/retention.ts";
import type { Store } from "../store/store.ts";

export interface RetentionParts {
  store: Store;
  transactor: Transactor;
  config: Config;
  clock: Clock;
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
              if (filesOnly) dropFiles(member, tx.nowMs);
              else member.effects.deleted = true;
            }
          },
        });
      }
      after = page.at(-1);
    }
  }
}

/** Of the sessions that a node has files of, those whose files it may remove. */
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
        const edit = tx.sessions.get(id);
        return edit && releaseCopy(edit, nodeId, keepMs, tx.nowMs);
      }),
  });
}
