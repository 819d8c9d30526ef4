import { createWriteStream, existsSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { connect } from "@baton/client";
import { encryptBackup } from "@baton/coordinator/passphrase";
import { collectAfter } from "@baton/packs";
import { type BackupPart, BatonError, hasCode, messageOf } from "@baton/protocol";
import { note, print } from "../../client/output/output.ts";
import { atTerminal } from "../../client/turn/ask.ts";
import { readHidden } from "../../client/turn/hidden-input.ts";
import { reportDamage } from "./damage.ts";
import { type Flags, givenPassphrase } from "./flags.ts";

async function* bytesOf(parts: AsyncIterable<BackupPart>): AsyncGenerator<Uint8Array> {
  for await (const { bytes, problem } of parts) {
    if (problem) reportDamage(problem);
    else yield bytes;
    collectAfter(bytes);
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
  const plain = bytesOf(
    databaseUrl || offline ? (await import("./offline.ts")).fromDatabase(databaseUrl) : fromCoordinator(),
  );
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
