import { BatonError, limits, type StorageStatus } from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import { readUsage, requestRewrite } from "../store/files/packs.ts";
import { CarriedFiles } from "./carried.ts";
import { collectDue } from "./collect.ts";
import { Content } from "./content.ts";
import { Packs, type PacksParts } from "./packs.ts";
import type { Places } from "./places/places.ts";
import { sweepDue } from "./sweep.ts";
import { Trees } from "./trees.ts";
import { convertOldFiles } from "./upgrade.ts";

interface StorageParts extends PacksParts {
  clock: Clock;
}

/** For the transaction that names checked chunks, in case this process has stood still since the checks. */
export function requireUnexpired(expiresAtMs: number, nowMs: number): void {
  if (nowMs >= expiresAtMs) throw new BatonError("unavailable", "Storing the files took too long. Try again.");
}

/** All stored files. */
export class Storage {
  readonly places: Places;
  readonly content: Content;
  readonly trees: Trees;
  readonly carried: CarriedFiles;
  readonly #parts: StorageParts & { packs: Packs; content: Content; trees: Trees };

  constructor(parts: StorageParts) {
    const packs = new Packs(parts);
    this.places = parts.places;
    this.content = new Content(parts.store, packs);
    this.trees = new Trees(parts.store, packs, this.content);
    this.carried = new CarriedFiles(parts.store, this.trees, this.content);
    this.#parts = { ...parts, packs, content: this.content, trees: this.trees };
  }

  /** Call it once, before anything else. */
  async start(): Promise<void> {
    const { random } = this.#parts;
    const { current } = this.places;
    if (current.name.startsWith("s3:")) {
      // A wrong bucket or key should stop the start, and not the first checkpoint.
      const probe = `probe-${random.hex(8)}`;
      await current.write(probe, Uint8Array.of(0));
      await current.read(probe, 0, 1).finally(() => current.remove(probe));
    }
    await convertOldFiles(this.#parts);
    await this.rewriteOutdated();
  }

  /** Has the sweep bring every pack to the current place and data key. */
  async rewriteOutdated(): Promise<void> {
    const { sql, keys } = this.#parts.store;
    await requestRewrite(sql, { place: this.places.current.name, keyId: keys.currentId });
  }

  /** Checks keep chunks from collection for a while. Those that begin now hold until this time, by which they must be named. */
  expiryOfChecks(): number {
    return this.#parts.clock.now() + limits.storage.graceMs / 2;
  }

  /** Frees what is no longer named. Any number of coordinators may do it at once. */
  async tidy(): Promise<void> {
    const onError = (err: unknown): void => this.#parts.log.warn({ err }, "Stored files could not be tidied");
    await collectDue(this.#parts, onError);
    await sweepDue(this.#parts, onError);
  }

  async status(): Promise<StorageStatus> {
    return { place: this.places.description, ...(await readUsage(this.#parts.store.sql)) };
  }
}
