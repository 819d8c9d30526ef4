// Backup and restore with no coordinator. A backup of a running cluster loads none of this.
import { existsSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { batonHome, loadConfig } from "@baton/config";
import { type PlaceOptions, Places, restoreBackup, writeBackup } from "@baton/coordinator";
import { decryptBackup } from "@baton/coordinator/passphrase";
import { type BackupPart, BatonError, counted, limits, messageOf } from "@baton/protocol";
import { systemClock } from "@baton/runtime";
import { note, print } from "../../client/output/output.ts";
import { atTerminal } from "../../client/turn/ask.ts";
import { readHidden } from "../../client/turn/hidden-input.ts";
import { holdHome, openDatabase } from "../database.ts";
import { createLog } from "../log.ts";
import { distPath } from "../paths.ts";
import { startEmbeddedPostgres } from "../postgres/embedded.ts";
import { keySourceFor } from "../secret-key.ts";
import { reportDamage } from "./damage.ts";
import { type Flags, givenPassphrase } from "./flags.ts";

function placeOptions(home: string): PlaceOptions {
  return { home, storageUrl: loadConfig(home).storage.url, env: process.env };
}

export async function* fromDatabase(url: string | undefined): AsyncGenerator<BackupPart> {
  const home = batonHome();
  if (!url && !existsSync(join(home, "data/postgres"))) throw new BatonError("not_found", `${home} holds no database.`);
  if (!url) await holdHome(home);
  // Opened without migrating, so that a backup taken before an upgrade leaves the database as it was.
  const database = await openDatabase(home, url, await createLog(), { asItIs: true });
  try {
    const { store } = database;
    yield* writeBackup({ store, places: new Places(store, placeOptions(home)), clock: systemClock });
  } finally {
    await database.stop();
  }
}

async function openInput(file: string): Promise<Readable> {
  if (file === "-") return process.stdin;
  const handle = await open(file).catch((cause) => {
    throw new BatonError("invalid", `Can't read the backup: ${messageOf(cause)}`, { cause });
  });
  return handle.createReadStream({ highWaterMark: limits.backup.partBytes });
}

export async function restore(file: string, flags: Flags): Promise<void> {
  const { databaseUrl } = flags;
  if (file === "-" && flags.passphrase === "-") {
    throw new BatonError("invalid", "The backup is on stdin, so give its passphrase in BATON_BACKUP_PASSPHRASE.");
  }
  const passphrase = await givenPassphrase(flags);
  const input = decryptBackup(await openInput(file), async () => {
    if (passphrase || atTerminal) return passphrase || readHidden("The backup's passphrase: ");
    throw new BatonError("invalid", "The backup is encrypted. Give --passphrase, or set BATON_BACKUP_PASSPHRASE.");
  });
  const home = batonHome();
  const options = { ...placeOptions(home), keySource: keySourceFor(home, databaseUrl) };
  if (!databaseUrl) await holdHome(home);
  const embedded = databaseUrl ? undefined : await startEmbeddedPostgres(home, await createLog());
  const place = embedded ? { socketPath: embedded.socketPath } : { url: databaseUrl ?? "" };
  const restored = await restoreBackup({ ...place, ...options, migrationsDir: distPath("migrations") }, input).finally(
    embedded?.stop,
  );
  const { sessions, takenAtMs, failedTurns, heldQueues } = restored;
  print(`Restored ${counted(sessions, "session")} as of ${new Date(takenAtMs).toISOString()}.`);
  for (const problem of restored.problems) reportDamage(problem);
  if (failedTurns > 0) print(`Ended ${counted(failedTurns, "open turn")} as failed.`);
  if (heldQueues > 0) print(`Held ${counted(heldQueues, "queue")} until /queue resume.`);
  note(
    `Stop the cluster that the backup came from, then start this one with \`baton up${embedded ? "" : " --database-url …"}\`.`,
  );
}
