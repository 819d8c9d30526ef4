import { BatonError } from "@baton/protocol";
import type { SessionProcess } from "@baton/tools";
import type { RunnerContext } from "./context.ts";

/** Background commands and users' shells, by workspace. Those of a subagent that shares its parent's files count as the parent's. */
export class BackgroundCommands {
  readonly #node: RunnerContext;
  /** By subagent, its parent. */
  readonly #parents = new Map<string, string>();
  /** By the owner of the files, why nothing may start in them now. */
  readonly #locks = new Map<string, string>();

  constructor(node: RunnerContext) {
    this.#node = node;
  }

  share(subagentId: string, parentId: string): void {
    this.#parents.set(subagentId, parentId);
  }

  /** Forgets a subagent that has no runner, unless it has left a command running. */
  unshare(subagentId: string): void {
    if (!this.#node.tools.hasBackground(subagentId)) this.#parents.delete(subagentId);
  }

  /** The session that owns the files in which this one works. */
  ownerOf(sessionId: string): string {
    return this.#parents.get(sessionId) ?? sessionId;
  }

  runInFilesOf(sessionId: string): boolean {
    const { tools, shells } = this.#node;
    return this.#withSubagents(this.ownerOf(sessionId)).some((id) => tools.hasBackground(id) || shells.has(id));
  }

  processesOf(sessionId: string): SessionProcess[] {
    const { tools, shells } = this.#node;
    return this.#withSubagents(sessionId).flatMap((id) => [...tools.backgroundOf(id), ...shells.processesOf(id)]);
  }

  /** Something of the session still runs here: a command, or the idle process of an outside agent. */
  hasProcesses(sessionId: string): boolean {
    return this.runInFilesOf(sessionId) || this.#node.agents.isRunning(sessionId);
  }

  /** Ends the session's outside agent, shells, forwards and commands, and the commands of subagents that share its files. */
  async end(sessionId: string, why = `The session has left ${this.#node.name}.`): Promise<void> {
    const { tools, agents, shells, forwards } = this.#node;
    const reason = new BatonError("conflict", why);
    forwards.end(reason, sessionId);
    const ids = this.#withSubagents(sessionId);
    await Promise.all([
      agents.end(sessionId),
      shells.end(reason, sessionId),
      ...ids.map((id) => tools.endBackground(id)),
    ]);
    for (const id of ids.slice(1)) this.unshare(id);
  }

  /** Ends all that runs in the session's files, and lets no shell start there until `work` has ended. */
  async whileLocked<Result>(sessionId: string, why: string, work: () => Promise<Result>): Promise<Result> {
    this.#locks.set(sessionId, why);
    try {
      await this.end(sessionId, why);
      return await work();
    } finally {
      this.#locks.delete(sessionId);
    }
  }

  requireUnlocked(sessionId: string): void {
    const why = this.#locks.get(this.ownerOf(sessionId));
    if (why) throw new BatonError("conflict", why);
  }

  #withSubagents(sessionId: string): string[] {
    const subagents = [...this.#parents].filter(([, parentId]) => parentId === sessionId);
    return [sessionId, ...subagents.map(([id]) => id)];
  }
}
