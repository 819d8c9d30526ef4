import type { Clock } from "@baton/runtime";
import type { Transactor } from "../registry/transactor.ts";
import { collectBlobs, readCollectable } from "../store/files.ts";
import type { Store } from "../store/store.ts";

/** Between a session's collections. An unused blob outlasts at least one, so an upload or a pull has this long. */
const collectEveryMs = 3_600_000;

/** Collects the blobs of sessions whose files changed over `graceMs` ago. */
export async function collectUnusedBlobs(
  { sql }: Store,
  transactor: Transactor,
  clock: Clock,
  graceMs = collectEveryMs,
): Promise<void> {
  for (const { id } of await readCollectable(sql, clock.now() - graceMs)) {
    await transactor.store({
      ids: [id],
      async decide(tx) {
        const session = tx.sessions.get(id)?.session;
        // Another coordinator may have just done it.
        if (!session || session.files.collectAtMs === null || session.files.collectAtMs > tx.nowMs - graceMs) return;
        session.files.collectAtMs = (await collectBlobs(tx.sql, id)) ? tx.nowMs : null;
      },
    });
  }
}
