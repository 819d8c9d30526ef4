import { BatonError } from "@baton/protocol";
import { SessionEdit } from "../session/edit.ts";
import { release } from "../session/placement/assign.ts";
import { endTurn, holdQueue, promoteSteers } from "../session/turns.ts";
import { type PlaceOptions, Places } from "../storage/places/places.ts";
import { saveChunks } from "../store/appends.ts";
import { connect } from "../store/database/connect.ts";
import { migrate } from "../store/database/migrate.ts";
import {
  advanceSequences,
  endAllBoots,
  insertRows,
  listTables,
  readIdsAfter,
  readSchemaNumber,
} from "../store/dump.ts";
import { readUsage } from "../store/files/packs.ts";
import { saveInboxes } from "../store/inbox.ts";
import { noKey } from "../store/keys/envelope.ts";
import { Keyring } from "../store/keys/keyring.ts";
import { loadIdentity } from "../store/keys/load.ts";
import { hasSecrets } from "../store/secrets.ts";
import { readLastTurn, readSessions, saveSessions } from "../store/sessions.ts";
import { describeDatabaseError, type Sql, type StoreOptions, transaction } from "../store/store.ts";
import { damaged, readBackup, tooNew } from "./format.ts";
import { PackRestoration } from "./packs.ts";

export interface Restored {
  takenAtMs: number;
  sessions: number;
  failedTurns: number;
  heldQueues: number;
  /** Names the packs that were damaged or missing when the backup was taken. */
  problems: string[];
}

/**
 * Nodes have seen epochs that the backup has not, also under an earlier restore of the same file. Epochs rise far more
 * slowly than the seconds since 2025, so that count is past them all.
 */
function epochBeyond(epoch: number, nowMs: number): number {
  return Math.max(epoch + 100_000, Math.floor((nowMs - Date.UTC(2025, 0)) / 1000));
}

/** Whatever happened after the backup is unknown, so nothing goes on until a person says so. */
async function bringToRest(sql: Sql, edit: SessionEdit, nowMs: number): Promise<void> {
  const { session } = edit;
  release(edit);
  session.assignment.epoch = epochBeyond(session.assignment.epoch, nowMs);
  // A directory that Baton owns may be ahead of the log. Arriving anew resets it, and sets aside what differs.
  if (session.files.site !== "home" && !session.files.checkpointProblem)
    session.location.arrivalEpoch = session.assignment.epoch;
  if (session.turn.open) {
    const message = "The cluster was restored from a backup taken during this turn. Later calls may have run.";
    endTurn(edit, await readLastTurn(sql, session), { reason: "failed", error: { code: "restored", message } }, nowMs);
  }
  edit.removeWhere(({ kind }) => kind?.$case !== "message");
  promoteSteers(edit, true);
  holdQueue(edit);
  session.status = { state: "idle", waitingSinceMs: session.status.waitingSinceMs };
  session.location.moveTo = "";
  session.files.hasBackground = false;
  session.version++;
}

async function settleSessions(sql: Sql, nowMs: number): Promise<Omit<Restored, "takenAtMs" | "problems">> {
  const counts = { sessions: 0, failedTurns: 0, heldQueues: 0 };
  for (let ids = await readIdsAfter(sql, ""); ids.length > 0; ids = await readIdsAfter(sql, ids.at(-1) as string)) {
    const edits = (await readSessions(sql, ids)).map((loaded) => SessionEdit.of(loaded));
    for (const edit of edits) {
      const { session } = edit;
      const wasOpen = session.turn.open !== undefined;
      await bringToRest(sql, edit, nowMs);
      if (session.parentId !== null) continue;
      counts.sessions++;
      if (wasOpen) counts.failedTurns++;
      if (session.inbox.length > 0) counts.heldQueues++;
    }
    await sql.batch([
      ...saveSessions(
        sql,
        edits.map(({ session }) => session),
      ),
      ...saveChunks(
        sql,
        edits.flatMap(({ effects }) => effects.chunks),
      ),
      ...saveInboxes(sql, edits),
    ]);
  }
  return counts;
}

/** Fills an empty database, in one transaction. An older backup is loaded into its own schema, and then migrated. */
export async function restoreBackup(
  options: StoreOptions & PlaceOptions,
  input: AsyncIterable<Uint8Array>,
): Promise<Restored> {
  const { header, batches } = await readBackup(input);
  const { keySource = noKey } = options;
  const connection = await connect(options);
  let packs: PackRestoration | undefined;
  let isCommitting = false;
  try {
    return await transaction(connection, async (tx) => {
      if ((await listTables(tx)).length > 0) {
        const message =
          "This database is in use, and a restore never replaces data. Restore into an empty database, or a new BATON_HOME.";
        throw new BatonError("conflict", message);
      }
      await migrate(tx, options.migrationsDir, header.schema);
      if ((await readSchemaNumber(tx)) !== header.schema) throw tooNew(header);
      let line = await batches.next();
      for (; !line.done && "rows" in line.value; line = await batches.next()) await insertRows(tx, line.value);
      await advanceSequences(tx);
      await migrate(tx, options.migrationsDir);
      const keys = new Keyring(connection, keySource, await loadIdentity(tx, keySource, { keepsDataKey: true }));
      if (await hasSecrets(tx)) keys.require("The backup's secrets");
      packs = new PackRestoration(tx, keys, new Places({ ...connection, sql: tx }, options));
      for (; !line.done; line = await batches.next()) {
        if (!("pack" in line.value && (await packs.add(line.value)))) throw damaged("a line is out of place");
      }
      if (packs.count !== (await readUsage(tx)).packs) throw damaged("it lacks a pack");
      const nowMs = Date.now();
      await endAllBoots(tx, nowMs);
      const counts = await settleSessions(tx, nowMs);
      isCommitting = true;
      return { takenAtMs: header.atMs, problems: packs.problems, ...counts };
    });
  } catch (cause) {
    // A commit whose answer was lost may have happened.
    if (!isCommitting) await packs?.undo().catch(() => {});
    if (cause instanceof BatonError) throw cause;
    throw new BatonError("unavailable", `The database failed: ${describeDatabaseError(cause)}. Nothing was restored.`, {
      cause,
    });
  } finally {
    await connection.sql.end({ timeout: 2 });
  }
}
