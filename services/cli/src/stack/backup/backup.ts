import { createWriteStream, existsSync } from "node:fs";
import { open, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { connect } from "@baton/client";
import { batonHome, loadConfig } from "@baton/config";
import {
  decryptBackup,
  encryptBackup,
  type PlaceOptions,
  Places,
  restoreBackup,
  writeBackup,
} from "@baton/coordinator";
import { type BackupPart, BatonError, counted, hasCode, limits, messageOf } from "@baton/protocol";
import { systemClock } from "@baton/runtime";
import { note, print } from "../client/output/output.ts";
import { atTerminal } from "../client/turn/ask.ts";
import { readHidden } from "../client/turn/hidden-input.ts";
import { holdHome, openDatabase } from "./database.ts";
import { createLog } from "./log.ts";
import { distPath } from "./paths.ts";
import { startEmbeddedPostgres } from "./postgres/embedded.ts";
import { keySourceFor } from "./secret-key.ts";

interface Flags {
  databaseUrl?: string;
  offline?: boolean;
  /** False with --no-passphrase. */
  passphrase?: string | false;
}

function placeOptions(home: string): PlaceOptions {
  return { home, storageUrl: loadConfig(home).storage.url, env: process.env };
}

/** The rest of the backup is sound, so it is kept, and the command fails only by its exit code. */
function reportDamage(problem: string): void {
  note(`${problem}. The sessions that need it can't get all their files back.`);
  process.exitCode = 1;
}

async function* bytesOf(parts: AsyncIterable<BackupPart>): AsyncGenerator<Uint8Array> {
  for await (const { bytes, problem } of parts) {
    if (problem) reportDamage(problem);
    else yield bytes;
  }
}

async function* fromCoordinator(): AsyncGenerator<BackupPart> {
  const client = connect();
  try {
    yield* client.api.cluster.backup();
  } catch (cause) {
    if (!hasCode(cause, "unavailable")) throw cause;
    const message = `${cause.message} To back up a stopped cluster, pass --offline, or its --database-url.`;
    throw new BatonError("unavailable", message, { cause });
  } finally {
    client.close();
  }
}

async function* fromDatabase(url: string | undefined): AsyncGenerator<BackupPart> {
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

/** The file appears only when it is whole and on disk. */
async function save(path: string, bytes: AsyncIterable<Uint8Array>): Promise<void> {
  if (existsSync(path)) throw new BatonError("conflict", `${path} exists. Name another file.`);
  const partial = `${path}.${process.pid}.partial`;
  try {
    await pipeline(bytes, createWriteStream(partial, { flags: "wx", mode: 0o600, flush: true }));
    await rename(partial, path);
  } catch (cause) {
    await rm(partial, { force: true });
    if (cause instanceof BatonError) throw cause;
    throw new BatonError("conflict", `No backup was saved to ${path}: ${messageOf(cause)}`, { cause });
  }
}

async function givenPassphrase({ passphrase }: Flags): Promise<string | false | undefined> {
  // Every user of a machine can read its command lines.
  if (passphrase) process.title = "baton";
  const given = passphrase === "-" ? await readHidden("Passphrase: ") : passphrase;
  // An unset shell variable would otherwise leave the backup unencrypted.
  if (given === "")
    throw new BatonError("invalid", "The passphrase is empty. For a backup without one, pass --no-passphrase.");
  return given;
}

async function askNewPassphrase(): Promise<string | false> {
  const passphrase = await readHidden("A passphrase to encrypt the backup with, or Enter for none: ");
  if (passphrase === "" || passphrase === (await readHidden("Once more: "))) return passphrase || false;
  throw new BatonError("invalid", "The two passphrases differ. No backup was taken.");
}

export async function backup(file: string | undefined, flags: Flags): Promise<void> {
  const { databaseUrl, offline } = flags;
  if (file === "-" && process.stdout.isTTY)
    throw new BatonError("invalid", "A backup is binary. Redirect it, or name a file.");
  // In a pipe, the terminal may be the next program's to ask at.
  const passphrase = (await givenPassphrase(flags)) ?? (atTerminal && file !== "-" && (await askNewPassphrase()));
  const plain = bytesOf(databaseUrl || offline ? fromDatabase(databaseUrl) : fromCoordinator());
  const bytes = passphrase ? encryptBackup(plain, passphrase) : plain;
  if (file === "-") return pipeline(bytes, process.stdout);
  const path =
    file ?? `baton-${new Date().toISOString().replace(/[-:]|\.\d+/g, "")}.backup.${passphrase ? "enc" : "gz"}`;
  await save(path, bytes);
  print(path);
  note(
    passphrase
      ? "It is encrypted, and can't be restored without its passphrase."
      : "It opens every conversation, secret and key. Keep it private, or encrypt it with --passphrase.",
  );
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
