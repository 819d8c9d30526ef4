import { existsSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { createPageCache, sha256 } from "@baton/packs";
import { BatonError, hasCode, limits, type Moment, messageOf, notKept } from "@baton/protocol";
import { type Clock, sleep } from "@baton/runtime";
import type { Tree } from "@baton/workspace";
import { LRUCache } from "lru-cache";
import { DirectoryHistory, rowsFile, sessionsIn } from "./directory-history.ts";

/** A session in a directory of its user's. */
export interface Fixed {
  sessionId: string;
  dir: string;
}

interface RunningTurn {
  moment: Moment;
  ready(): Promise<string | undefined>;
  /** A call may have changed files since the turn was last captured whole. */
  hasEffects: boolean;
}

const { maxBytes, maxFiles, maxWaitMs, maxRestMs, busyTurns, retryMs } = limits.fixedHistory;

interface CaptureRequest {
  sessionId: string;
  moment: Moment;
  /** The turn has gone on without it, so the files may hold some of the turn's work. */
  isLate(): boolean;
  resolve(notice: string | undefined): void;
}

function noticeOf(dir: string, error: unknown): string {
  const tooLarge = `It holds over ${maxBytes >> 20} MiB or ${maxFiles.toLocaleString("en")} files that git would not ignore.`;
  const cause = hasCode(error, "too_large") ? tooLarge : messageOf(error);
  return `No history of ${dir} is kept, so its changes can't be shown or rewound. ${cause}`;
}

/** The history of fixed directories, which is taken as each turn begins and ends, and stays on this node. */
export class FixedHistory {
  readonly #home: string;
  readonly #clock: Clock;
  readonly #pages = createPageCache();
  /** By the path of their store. Each knows its directory's files, which spares the next turn reading them. */
  readonly #open = new LRUCache<string, DirectoryHistory>({ max: 4 });
  readonly #queues = new Map<string, Promise<unknown>>();
  /** Those that wait for the next capture of each store. */
  readonly #requests = new Map<string, CaptureRequest[]>();
  /** Directories that are too large, so that each turn need not find that out again. */
  readonly #refusals = new LRUCache<string, { problem: string; untilMs: number }>({ max: 100 });
  /** The turns that are running, by session. */
  readonly #turns = new Map<string, RunningTurn>();

  constructor(home: string, clock: Clock) {
    this.#home = home;
    this.#clock = clock;
  }

  /** `isFresh` says that no call of the turn has run. The directory is then captured while the model thinks. */
  beginTurn(session: Fixed, { turn, seq }: Moment, isFresh: boolean, actsUnasked = false): void {
    let isLate = false;
    const capturing = isFresh ? this.#record(session, { turn: turn - 0.5, seq }, () => isLate) : undefined;
    let waiting: Promise<string | undefined> | undefined;
    const wait = (): Promise<string | undefined> =>
      new Promise((resolve) => {
        const timer = this.#clock.after(maxWaitMs, () => {
          isLate = true;
          resolve(`Reading ${session.dir} takes long, so this turn's changes can't be shown or rewound.`);
        });
        void Promise.resolve(capturing)
          .then(resolve)
          .finally(() => timer.cancel());
      });
    const ready = async (): Promise<string | undefined> => {
      const isFirst = !waiting;
      waiting ??= wait();
      const problem = await waiting;
      return isFirst ? problem : undefined;
    };
    this.#turns.set(session.sessionId, { moment: { turn, seq: seq + 1 }, ready, hasEffects: !isFresh || actsUnasked });
  }

  /** Wait for this before anything changes the directory. The first caller is told why there is no history, if so. */
  async ready(sessionId: string): Promise<string | undefined> {
    const running = this.#turns.get(sessionId);
    if (running) running.hasEffects = true;
    return running?.ready();
  }

  /** Wait for this before the turn's `done`, so that an edit which the user makes after it is not taken for the agent's. */
  async finishTurn(session: Fixed): Promise<void> {
    const running = this.#turns.get(session.sessionId);
    if (!running?.hasEffects) return;
    running.hasEffects = false;
    await new Promise((resolve) => {
      const timer = this.#clock.after(maxWaitMs, () => resolve(undefined));
      void this.#record(session, running.moment)
        .then(resolve)
        .finally(() => timer.cancel());
    });
  }

  endTurn(session: Fixed): void {
    this.#catchUp(session);
    this.#turns.delete(session.sessionId);
  }

  /** Captures the directory between two turns. */
  async record(session: Fixed, moment: Moment): Promise<void> {
    await this.#record(session, moment);
  }

  /** A running turn is as it stands now. */
  async root(session: Fixed, name: string): Promise<string> {
    this.#catchUp(session);
    return this.#reading(session, notKept(name), (history) => history.root(session.sessionId, name));
  }

  async roots({ sessionId, dir }: Fixed): Promise<string[]> {
    const path = this.#pathOf(dir);
    return existsSync(rowsFile(path, sessionId)) ? this.#using(path, (history) => history.roots(sessionId)) : [];
  }

  async tree(session: Fixed, name: string): Promise<Tree> {
    const root = await this.root(session, name);
    return this.#reading(session, notKept(name), ({ reader }) => reader.tree(root));
  }

  read(session: Fixed, hashes: readonly string[]): Promise<Uint8Array> {
    const lacking = new BatonError("not_found", `The session lacks the blob ${hashes[0]}.`);
    return this.#reading(session, lacking, (history) => history.read(session.sessionId, hashes));
  }

  /** Those of the chunks that are not in the directory's history. */
  async missing({ sessionId, dir }: Fixed, hashes: readonly string[]): Promise<readonly string[]> {
    const path = this.#pathOf(dir);
    return existsSync(rowsFile(path, sessionId)) ? this.#using(path, ({ packs }) => packs.missing(hashes)) : hashes;
  }

  /** Removes the history of a deleted session. */
  async purge(sessionId: string): Promise<void> {
    for (const path of await this.#stores())
      if (existsSync(rowsFile(path, sessionId))) await this.#remove(path, sessionId);
  }

  /** Removes the history of sessions whose directory has not changed for `keepMs`. */
  async expire(keepMs: number): Promise<void> {
    for (const path of await this.#stores()) {
      for (const sessionId of await sessionsIn(path)) {
        const isStale = (await stat(rowsFile(path, sessionId))).mtimeMs < this.#clock.now() - keepMs;
        if (isStale && !this.#turns.has(sessionId)) await this.#remove(path, sessionId);
      }
    }
  }

  #catchUp(session: Fixed): void {
    const running = this.#turns.get(session.sessionId);
    if (running?.hasEffects) void this.#record(session, running.moment);
  }

  /**
   * Never rejects. Resolves to a notice if the session's history has just been broken off. All who ask before a capture
   * has begun share it, so many sessions in one directory cost no more scans than two.
   */
  #record({ sessionId, dir }: Fixed, moment: Moment, isLate = (): boolean => false): Promise<string | undefined> {
    const path = this.#pathOf(dir);
    return new Promise((resolve) => {
      const request = { sessionId, moment, isLate, resolve };
      if (this.#requests.get(path)?.push(request)) return;
      const requests = [request];
      this.#requests.set(path, requests);
      const close = (): unknown => this.#requests.get(path) === requests && this.#requests.delete(path);
      this.#using(path, async (history) => {
        // On a busy node a pause gathers more requests, and keeps captures to a small share of its time.
        const pauseMs = history.restUntilMs - this.#clock.monotonic();
        if (pauseMs > 0 && this.#turns.size >= busyTurns) await sleep(this.#clock, pauseMs);
        close();
        const startMs = this.#clock.monotonic();
        await this.#capture(history, dir, requests);
        const endMs = this.#clock.monotonic();
        history.restUntilMs = endMs + Math.min(maxRestMs, 5 * (endMs - startMs));
      }).catch((error) => {
        close();
        for (const { resolve } of requests) resolve(noticeOf(dir, error));
      });
    });
  }

  async #capture(history: DirectoryHistory, dir: string, requests: CaptureRequest[]): Promise<void> {
    let root: string | null = null;
    let problem: string | undefined;
    const refusal = this.#refusals.get(dir);
    if (refusal && refusal.untilMs > this.#clock.now()) problem = refusal.problem;
    else {
      try {
        root = await history.capture(dir, this.#home);
      } catch (error) {
        problem = noticeOf(dir, error);
        if (hasCode(error, "too_large")) this.#refusals.set(dir, { problem, untilMs: this.#clock.now() + retryMs });
      }
    }
    for (const { sessionId, moment, isLate, resolve } of requests) {
      const isNew = await history.add(sessionId, { ...moment, root: isLate() ? null : root });
      resolve(isNew ? problem : undefined);
    }
  }

  #remove(path: string, sessionId: string): Promise<void> {
    return this.#using(path, (history) => history.remove(sessionId).finally(() => this.#open.delete(path)));
  }

  /** Throws `absent` for a session that has no history here, and makes no store for it. */
  async #reading<Result>(
    { sessionId, dir }: Fixed,
    absent: BatonError,
    read: (history: DirectoryHistory) => Promise<Result>,
  ): Promise<Result> {
    const path = this.#pathOf(dir);
    await this.#queues.get(path);
    if (!existsSync(rowsFile(path, sessionId))) throw absent;
    return this.#using(path, read);
  }

  #using<Result>(path: string, work: (history: DirectoryHistory) => Promise<Result>): Promise<Result> {
    const result = Promise.resolve(this.#queues.get(path)).then(async () => {
      const history = this.#open.get(path) ?? (await DirectoryHistory.open(path, this.#pages));
      this.#open.set(path, history);
      return work(history);
    });
    const settled: Promise<unknown> = result
      .catch(() => {})
      .then(() => this.#queues.get(path) === settled && this.#queues.delete(path));
    this.#queues.set(path, settled);
    return result;
  }

  #pathOf(dir: string): string {
    return join(this.#home, "history", sha256(Buffer.from(dir)).slice(0, 32));
  }

  async #stores(): Promise<string[]> {
    const names = await readdir(join(this.#home, "history")).catch(() => []);
    return names.map((name) => join(this.#home, "history", name));
  }
}
