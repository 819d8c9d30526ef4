import { BatonError, messageOf } from "@baton/protocol";
import type { Connection } from "../database/connect.ts";
import { db, prepare, run } from "../database/query.ts";
import { transaction } from "../database/transaction.ts";
import type { Identity } from "../identity.ts";
import { identity as identityTable } from "../schema.ts";
import { cryptPack, decrypt, encrypt } from "./cipher.ts";
import { type KeySource, lockIdentity, type Unlocked, unlockIdentity } from "./envelope.ts";

const readIdentity = prepare(() => db.select().from(identityTable));

const sealedForm = /^sealed\.([0-9a-f]{8})\.([\w-]{38,})$/;

/** The cluster's keys, and the encryption of what is stored. */
export class Keyring {
  /** Changed in place by a rotation, so read it at each use. */
  readonly identity: Identity;
  readonly source: KeySource;
  readonly #connection: Connection;
  readonly #listeners = new Set<() => void>();
  #isEncrypted: boolean;

  constructor(connection: Connection, source: KeySource, { identity, secretKey }: Unlocked) {
    this.#connection = connection;
    this.source = source;
    this.identity = identity;
    this.#isEncrypted = secretKey !== undefined;
  }

  /** The id of the data key for whatever is stored next. Null while the cluster has no secret key. */
  get currentId(): string | null {
    return (this.#isEncrypted && this.identity.dataKeys?.at(-1)?.id) || null;
  }

  /** For values that must never be stored unencrypted. `what` is a plural, such as "Secrets". */
  require(what: string): void {
    if (this.#isEncrypted) return;
    const advice = "Set it on every coordinator to the output of `openssl rand -hex 32`, and keep a copy.";
    throw new BatonError("conflict", `${what} are stored encrypted, and ${this.source.name} is not set. ${advice}`);
  }

  /** What to store in a column that `sealed-columns.ts` lists. With no secret key, that is `text` itself. */
  seal(text: string): string {
    const id = this.currentId;
    return id ? `sealed.${id}.${encrypt(this.#known(id) as Buffer, text)}` : text;
  }

  /** The text that `seal` was given. */
  async open(stored: string): Promise<string> {
    const [, id, encrypted = ""] = sealedForm.exec(stored) ?? [];
    if (!id) return stored;
    const text = decrypt(await this.#dataKey(id), encrypted);
    if (text === undefined) throw new BatonError("internal", "An encrypted value in the database is damaged.");
    return text;
  }

  /** A pack's bytes as they rest. `keyId` is one that `currentId` gave. */
  sealPack({ id, keyId }: PackKey, bytes: Uint8Array): Uint8Array {
    return keyId ? cryptPack(this.#known(keyId) as Buffer, id, bytes) : bytes;
  }

  async openPack({ id, keyId }: PackKey, bytes: Uint8Array, offset = 0): Promise<Uint8Array> {
    return keyId ? cryptPack(await this.#dataKey(keyId), id, bytes, offset) : bytes;
  }

  /** Calls `listener` whenever the identity has changed. */
  onChange(listener: () => void): void {
    this.#listeners.add(listener);
  }

  /** Takes up what another coordinator has changed. */
  async refresh(): Promise<void> {
    const [row] = await readIdentity(this.#connection.sql, {});
    if (!row || (row.secrets.version ?? 0) <= (this.identity.version ?? 0)) return;
    try {
      this.#adopt(unlockIdentity(row.secrets, this.source));
    } catch (cause) {
      // Unavailable, so that the caller turns to a coordinator that has the key.
      throw new BatonError("unavailable", `This coordinator must be restarted. ${messageOf(cause)}`, { cause });
    }
  }

  /** Changes the stored identity, under a lock that all coordinators share. */
  async update(change: (now: Unlocked) => Unlocked | Promise<Unlocked>): Promise<void> {
    const next = await transaction(this.#connection, async (sql) => {
      const [row] = await run(sql, db.select().from(identityTable).for("update"));
      const changed = nextVersion(await change(unlockIdentity(row?.secrets ?? this.identity, this.source)));
      await run(sql, db.update(identityTable).set({ secrets: lockIdentity(changed) }));
      return changed;
    });
    this.#adopt(next);
  }

  #adopt({ identity, secretKey }: Unlocked): void {
    if ((identity.version ?? 0) <= (this.identity.version ?? 0)) return;
    Object.assign(this.identity, { formerNatsSeeds: undefined }, identity);
    this.#isEncrypted = secretKey !== undefined;
    for (const listener of this.#listeners) listener();
  }

  #known(id: string): Buffer | undefined {
    const found = this.identity.dataKeys?.find((key) => key.id === id);
    return found && Buffer.from(found.hex, "hex");
  }

  async #dataKey(id: string): Promise<Buffer> {
    const key = this.#known(id) ?? (await this.refresh().then(() => this.#known(id)));
    if (!key)
      throw new BatonError("internal", `Stored data is encrypted with the key ${id}, which this cluster lacks.`);
    return key;
  }
}

interface PackKey {
  id: string;
  keyId: string | null;
}

export function nextVersion({ identity, secretKey }: Unlocked): Unlocked {
  return { identity: { ...identity, version: (identity.version ?? 0) + 1 }, secretKey };
}
