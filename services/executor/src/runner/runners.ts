import { type Assignment, type HeartbeatReply, type Holding, hasCode, type NodeNotices } from "@baton/protocol";
import { backoffMs, sleep } from "@baton/runtime";
import type { SessionProcess } from "@baton/tools";
import { LRUCache } from "lru-cache";
import { BackgroundCommands } from "./background.ts";
import type { RunnerContext } from "./context.ts";
import { Runner } from "./runner.ts";

const roomBackoff = { firstMs: 10_000, maxMs: 3_600_000 };

/** The sessions on this node, kept in step with what the registry says it holds. */
export class Runners {
  readonly #node: RunnerContext;
  readonly #running = new Map<string, Runner>();
  /** By session, the newest epoch that has had a runner. A notice or a claim may bring the same one again. */
  readonly #started = new LRUCache<string, number>({ max: 20_000 });
  /** Sessions between turns that still have processes here, with their last epoch. */
  readonly #withProcesses = new Map<string, number>();
  readonly #background: BackgroundCommands;
  readonly #claiming = new Set<string>();
  readonly #purges = new Map<string, "under way" | "done">();
  /** By session, how many runners in a row have ended with a checkpoint that found no room. */
  readonly #lacksOfRoom = new LRUCache<string, number>({ max: 20_000 });
  #onIdle?: () => void;

  constructor(node: RunnerContext) {
    this.#node = node;
    this.#background = new BackgroundCommands(node);
  }

  get present(): Holding[] {
    for (const id of this.#withProcesses.keys()) if (!this.#background.hasProcesses(id)) this.#withProcesses.delete(id);
    const epochs = new Map([
      ...this.#withProcesses,
      ...[...this.#running].map(([id, { epoch }]) => [id, epoch] as const),
    ]);
    return [...epochs].map(([sessionId, epoch]) => ({ sessionId, epoch }));
  }

  /** A session has yet to be handed off. One that is being claimed may turn out to be. */
  get isHandingOff(): boolean {
    return this.#claiming.size > 0 || [...this.#running.values()].some(({ inbox }) => inbox.handOff);
  }

  /** Reports each finished purge once. If the heartbeat that carries it is lost, the coordinator asks again. */
  takePurged(): string[] {
    const done = [...this.#purges].filter(([, state]) => state === "done").map(([id]) => id);
    for (const id of done) this.#purges.delete(id);
    return done;
  }

  hear({ assignments, controls, resendLive }: NodeNotices): void {
    for (const assignment of assignments) this.#start(assignment);
    for (const { holding, control } of controls) if (holding && control) this.#runnerOf(holding)?.update(control);
    for (const id of resendLive) this.#running.get(id)?.journal?.resendLive();
  }

  reconcile({ held, ended, lost, purge }: HeartbeatReply): void {
    for (const holding of ended) this.#runnerOf(holding)?.supersede();
    for (const { sessionId, epoch } of lost) {
      if ((this.#started.get(sessionId) ?? 0) <= epoch) void this.#background.end(sessionId);
    }
    for (const holding of held) {
      const runner = this.#runnerOf(holding);
      const behind = runner
        ? runner.inbox.version < holding.controlVersion
        : holding.epoch > (this.#started.get(holding.sessionId) ?? 0);
      if (behind) void this.#claim(holding);
    }
    for (const id of purge) if (!this.#purges.has(id)) void this.#purge(id);
  }

  backgroundEnded(sessionId: string): void {
    const ownerId = this.#background.ownerOf(sessionId);
    if (!this.#running.has(sessionId)) this.#background.unshare(sessionId);
    this.#requestCheckpoint(ownerId);
  }

  processesOf(sessionId: string): SessionProcess[] {
    return this.#background.processesOf(sessionId);
  }

  /** Resolves when no session is held here. */
  idle(): Promise<void> {
    return new Promise((resolve) => {
      this.#onIdle = resolve;
      this.#checkIdle();
    });
  }

  /** Drops what this node remembers of a session that the registry has lost. Returns the newest epoch that it ran. */
  async forget(sessionId: string): Promise<number> {
    const runner = this.#running.get(sessionId);
    runner?.abandon();
    await runner?.finished;
    this.#node.histories.forget(sessionId);
    this.#node.files.forget(sessionId);
    return this.#started.get(sessionId) ?? 0;
  }

  hurryAll(): void {
    for (const runner of this.#running.values()) runner.inbox.hurry();
  }

  hurryHandOffs(): void {
    for (const { inbox } of this.#running.values()) if (inbox.handOff) inbox.hurry();
  }

  abandonAll(): void {
    for (const runner of this.#running.values()) runner.abandon();
  }

  /** It will be the runner's next one, or else one that the coordinator assigns. */
  #requestCheckpoint(sessionId: string): void {
    const runner = this.#running.get(sessionId);
    if (runner) runner.inbox.noteFilesChanged();
    else this.#reportChangedFiles(sessionId);
  }

  #reportChangedFiles(sessionId: string): void {
    const { link, closing, log } = this.#node;
    link.call("filesChanged", { sessionId }, closing).catch((err) => {
      if (!closing.aborted) log.warn({ err, sessionId }, "No checkpoint was asked for");
    });
  }

  /** An idle session takes no checkpoint, so its newest files would stay on this node alone after room was made. */
  #retryCheckpointLater({ sessionId, lackedRoom }: Runner): void {
    if (lackedRoom === false) this.#lacksOfRoom.delete(sessionId);
    if (!lackedRoom) return;
    const failures = this.#lacksOfRoom.get(sessionId) ?? 0;
    this.#lacksOfRoom.set(sessionId, failures + 1);
    const { clock, random, closing } = this.#node;
    const ownerId = this.#background.ownerOf(sessionId);
    sleep(clock, backoffMs(roomBackoff, failures, random.fraction()), closing).then(
      () => this.#lacksOfRoom.get(sessionId) === failures + 1 && this.#requestCheckpoint(ownerId),
      () => {},
    );
  }

  #checkIdle(): void {
    if (this.#running.size + this.#claiming.size === 0) this.#onIdle?.();
  }

  #runnerOf({ sessionId, epoch }: Holding): Runner | undefined {
    const runner = this.#running.get(sessionId);
    return runner?.epoch === epoch ? runner : undefined;
  }

  #start(assignment: Assignment): void {
    const { session, epoch, boot, control } = assignment;
    const sessionId = session?.id ?? "";
    const earlier = this.#running.get(sessionId);
    if (boot !== this.#node.boot || this.#node.closing.aborted) return;
    if (epoch <= (earlier?.epoch ?? this.#started.get(sessionId) ?? 0)) {
      if (control) this.#runnerOf({ sessionId, epoch })?.update(control);
      return;
    }
    earlier?.supersede();
    if (session?.workspace?.kind === "shared") this.#background.share(sessionId, session.parentId);
    const runner = new Runner(this.#node, this.#background, assignment, earlier?.finished);
    this.#running.set(sessionId, runner);
    this.#started.set(sessionId, epoch);
    this.#node.link.runningSessions = this.#running.size;
    void runner.finished.then(() => {
      if (this.#background.hasProcesses(sessionId)) this.#withProcesses.set(sessionId, epoch);
      this.#retryCheckpointLater(runner);
      if (this.#running.get(sessionId) === runner) {
        this.#running.delete(sessionId);
        this.#background.unshare(sessionId);
      }
      if (runner.inbox.hasChangedFiles) this.#reportChangedFiles(sessionId);
      this.#node.link.runningSessions = this.#running.size;
      this.#checkIdle();
    });
  }

  async #claim({ sessionId, epoch }: Holding): Promise<void> {
    if (this.#claiming.has(sessionId)) return;
    this.#claiming.add(sessionId);
    try {
      this.#start(await this.#node.link.callOnce("claim", { sessionId, epoch }));
    } catch (error) {
      // If the session is still assigned here, the next heartbeat's reply leads to another claim.
      if (!hasCode(error, "not_held", "unavailable")) this.#node.log.warn({ err: error, sessionId }, "A claim failed");
    } finally {
      this.#claiming.delete(sessionId);
      this.#checkIdle();
    }
  }

  async #purge(sessionId: string): Promise<void> {
    const { tools, agents, shells, files, snapshots, log } = this.#node;
    this.#purges.set(sessionId, "under way");
    try {
      await this.forget(sessionId);
      await this.#background.end(sessionId, "The session was deleted.");
      shells.takeUse(sessionId);
      await Promise.all([tools.purge(sessionId), agents.purge(sessionId)]);
      await Promise.all([files.purge(sessionId), snapshots?.purge(sessionId)]);
      this.#purges.set(sessionId, "done");
    } catch (err) {
      log.warn({ err, sessionId }, "A deleted session's files could not be removed");
      this.#purges.delete(sessionId);
    }
  }
}
