import type { RunnerContext } from "./context.ts";

/** Background commands by workspace. Those of a subagent that shares its parent's files count as the parent's. */
export class BackgroundCommands {
  readonly #tools: RunnerContext["tools"];
  readonly #agents: RunnerContext["agents"];
  /** By subagent, its parent. */
  readonly #parents = new Map<string, string>();

  constructor({ tools, agents }: RunnerContext) {
    this.#agents = agents;
    this.#tools = tools;
  }

  share(subagentId: string, parentId: string): void {
    this.#parents.set(subagentId, parentId);
  }

  /** Forgets a subagent that has no runner, unless it has left a command running. */
  unshare(subagentId: string): void {
    if (!this.#tools.hasBackground(subagentId)) this.#parents.delete(subagentId);
  }

  /** The session that owns the files in which this one works. */
  ownerOf(sessionId: string): string {
    return this.#parents.get(sessionId) ?? sessionId;
  }

  runInFilesOf(sessionId: string): boolean {
    return this.#withSubagents(this.ownerOf(sessionId)).some((id) => this.#tools.hasBackground(id));
  }

  /** Something of the session still runs here: a command, or the idle process of an outside agent. */
  hasProcesses(sessionId: string): boolean {
    return this.runInFilesOf(sessionId) || this.#agents.isRunning(sessionId);
  }

  /** Ends the session's outside agent, and its commands and those of the subagents that share its files. */
  async end(sessionId: string): Promise<void> {
    const ids = this.#withSubagents(sessionId);
    await Promise.all([this.#agents.end(sessionId), ...ids.map((id) => this.#tools.endBackground(id))]);
    for (const id of ids.slice(1)) this.unshare(id);
  }

  #withSubagents(sessionId: string): string[] {
    const subagents = [...this.#parents].filter(([, parentId]) => parentId === sessionId);
    return [sessionId, ...subagents.map(([id]) => id)];
  }
}
