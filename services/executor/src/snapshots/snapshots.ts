import { readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Config } from "@baton/config";
import { type Archive, BatonError, type Event, parseArchive, type Session } from "@baton/protocol";
import { decodeText } from "@baton/protocol/text";
import { type Clock, sleep } from "@baton/runtime";
import { keepSnapshotsFromBefore } from "./before-restore.ts";
import { SnapshotFile } from "./snapshot-file.ts";

type Strategy = Config["snapshots"]["strategy"];

const savedAfter: Record<Strategy, readonly Event["type"][]> = {
  every_tool_round: ["tool_result", "done"],
  every_round: ["assistant_message", "tool_result", "done"],
  manual: [],
};

/** Each save waits for the disk, so a busy session rests between saves for this many times as long as one took. */
const restFactor = 10;
const maxRestMs = 2000;

/** One session's snapshot, which is given every record of the log from the first. */
export interface SessionSnapshot {
  readonly path: string;
  /** The `seq` of the last record that it has been given. */
  readonly head: number;
  /** If not, another must be started. */
  readonly isUsable: boolean;
  /** Never rejects. Awaiting it keeps a long log from gathering in memory. */
  add(records: readonly Event[]): Promise<void> | undefined;
  /** Resolves when the file holds all that has been added. */
  save(session: () => Session): Promise<void>;
  /** Removes its working file, once what is under way is written. */
  release(): void;
}

/** A local node's JSON copies of its sessions. */
export class Snapshots {
  readonly #dir: string;
  readonly #strategy: Strategy;
  readonly #clock: Clock;
  /** By session: the end of the writes that are under way or waiting. */
  readonly #queues = new Map<string, Promise<unknown>>();
  readonly #closing = new AbortController();

  constructor(home: string, strategy: Strategy, clock: Clock) {
    this.#dir = join(home, "snapshots");
    this.#strategy = strategy;
    this.#clock = clock;
  }

  get isAutomatic(): boolean {
    return this.#strategy !== "manual";
  }

  pathOf(sessionId: string): string {
    return join(this.#dir, `${sessionId}.json`);
  }

  isDue(committed: readonly Event[]): boolean {
    return committed.some(({ type }) => savedAfter[this.#strategy].includes(type));
  }

  /** The present file stays until the first save. An earlier one for the session must have been released. */
  start(sessionId: string): SessionSnapshot {
    const path = this.pathOf(sessionId);
    const file = new SnapshotFile(path, `${path}.tmp`);
    const enqueue = (work: () => Promise<void>): Promise<void> => this.#enqueue(sessionId, work);
    let waiting: { saved: Promise<void>; session: () => Session } | undefined;
    let restUntilMs = 0;
    const publish = async (): Promise<void> => {
      const startedMs = this.#clock.monotonic();
      const { session } = waiting as NonNullable<typeof waiting>;
      waiting = undefined;
      await file.publish(session);
      restUntilMs = this.#clock.monotonic() + Math.min((this.#clock.monotonic() - startedMs) * restFactor, maxRestMs);
    };
    const rest = async (): Promise<void> => {
      const leftMs = restUntilMs - this.#clock.monotonic();
      if (leftMs > 0) await sleep(this.#clock, leftMs, this.#closing.signal).catch(() => {});
    };
    return {
      path,
      get head(): number {
        return file.head;
      },
      get isUsable(): boolean {
        return file.isUsable;
      },
      add: (records): Promise<void> | undefined =>
        file.add(records) ? enqueue(() => file.flush()).catch(() => {}) : undefined,
      save(session): Promise<void> {
        waiting = { session, saved: waiting?.saved ?? enqueue(() => rest().then(publish)) };
        return waiting.saved;
      },
      release: (): void => void enqueue(() => file.discardSpare()).catch(() => {}),
    };
  }

  /** Undefined if there is none. Throws a `BatonError` that names a damaged one. */
  async read(sessionId: string): Promise<Archive | undefined> {
    const path = this.pathOf(sessionId);
    const bytes = await readFile(path).catch((error) => {
      if (error.code !== "ENOENT")
        throw new BatonError("invalid", `The snapshot ${path} can't be read: ${error.message}.`);
    });
    if (!bytes) return undefined;
    const archive = parseArchive(decodeText(bytes), `The snapshot ${path}`);
    if (archive.session.id === sessionId) return archive;
    throw new BatonError(
      "invalid",
      `The snapshot ${path} holds another session, ${archive.session.id}. It was left as it is.`,
    );
  }

  async purge(sessionId: string): Promise<void> {
    await this.#enqueue(sessionId, () => this.#remove((name) => name.startsWith(`${sessionId}.`)));
  }

  /** Removes the working files of the node's last run, and keeps what a restore of the cluster puts at risk. */
  async prepare(restoredAtMs: number): Promise<void> {
    await this.#remove((name) => name.endsWith(".tmp"));
    await keepSnapshotsFromBefore(this.#dir, restoredAtMs);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    while (this.#queues.size > 0) await Promise.all(this.#queues.values());
    await this.#remove((name) => name.endsWith(".tmp"));
  }

  async #remove(matches: (name: string) => boolean): Promise<void> {
    for (const name of await readdir(this.#dir).catch(() => [])) {
      if (matches(name)) await rm(join(this.#dir, name), { force: true });
    }
  }

  #enqueue(sessionId: string, work: () => Promise<void>): Promise<void> {
    const done = (this.#queues.get(sessionId) ?? Promise.resolve()).then(work);
    const end: Promise<unknown> = done
      .catch(() => {})
      .then(() => this.#queues.get(sessionId) === end && this.#queues.delete(sessionId));
    this.#queues.set(sessionId, end);
    return done;
  }
}
