import { mkdir, readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Config } from "@baton/config";
import { replaceFile } from "@baton/config/replace-file";
import { type Archive, BatonError, type Event, parseArchive } from "@baton/protocol";
import { decodeText } from "@baton/protocol/text";
import { keepSnapshotsFromBefore } from "./before-restore.ts";

type Strategy = Config["snapshots"]["strategy"];

const savedAfter: Record<Strategy, readonly Event["type"][]> = {
  every_tool_round: ["tool_result", "done"],
  every_round: ["assistant_message", "tool_result", "done"],
  manual: [],
};

/** Each save rewrites the file, so a long session rests between saves for this many times as long as one took. */
const restFactor = 10;
const maxRestMs = 2000;

/** A local node's JSON copies of its sessions. */
export class Snapshots {
  readonly #dir: string;
  readonly #strategy: Strategy;
  /** By session: the write under way, and the newest text that waits for it. */
  readonly #writing = new Map<string, { written: Promise<void>; next?: Promise<void>; text?: () => string }>();
  readonly #closing = new AbortController();

  constructor(home: string, strategy: Strategy) {
    this.#dir = join(home, "snapshots");
    this.#strategy = strategy;
  }

  pathOf(sessionId: string): string {
    return join(this.#dir, `${sessionId}.json`);
  }

  isDue(committed: readonly Event[]): boolean {
    return committed.some(({ type }) => savedAfter[this.#strategy].includes(type));
  }

  /** Resolves when the file holds this text or a newer one. */
  save(sessionId: string, text: () => string): Promise<void> {
    const current = this.#writing.get(sessionId);
    if (!current) return this.#start(sessionId, text);
    current.text = text;
    current.next ??= current.written.then(() => this.#start(sessionId, current.text ?? text));
    return current.next;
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
    await this.#settled(sessionId);
    for (const name of await readdir(this.#dir).catch(() => [])) {
      if (name.startsWith(`${sessionId}.`)) await rm(join(this.#dir, name), { force: true });
    }
  }

  keepFromBefore(restoredAtMs: number): Promise<void> {
    return keepSnapshotsFromBefore(this.#dir, restoredAtMs);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([...this.#writing.keys()].map((sessionId) => this.#settled(sessionId)));
  }

  async #settled(sessionId: string): Promise<void> {
    for (let entry = this.#writing.get(sessionId); entry; entry = this.#writing.get(sessionId)) {
      await (entry.next ?? entry.written).catch(() => {});
    }
  }

  #start(sessionId: string, text: () => string): Promise<void> {
    const startedMs = performance.now();
    const saved = this.#write(this.pathOf(sessionId), text());
    const rest = (): Promise<void> =>
      sleep(Math.min((performance.now() - startedMs) * restFactor, maxRestMs), undefined, this.#closing);
    const entry: { written: Promise<void>; next?: Promise<void> } = {
      written: saved
        .then(rest)
        .catch(() => {})
        .then(() => void (entry.next || this.#writing.delete(sessionId))),
    };
    this.#writing.set(sessionId, entry);
    return saved;
  }

  async #write(path: string, text: string): Promise<void> {
    await mkdir(this.#dir, { recursive: true, mode: 0o700 });
    await replaceFile(path, text);
  }
}
