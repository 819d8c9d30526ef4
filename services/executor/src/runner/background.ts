import type { RunnerContext } from "./context.ts";

/** Background commands by workspace. Those of a subagent that shares its parent's files count as the parent's. */
export class BackgroundCommands {
  readonly #tools: RunnerContext["tools"];
  /** By subagent, its parent. */
  readonly #parents = new Map<string, string>();

  constructor(tools: RunnerContext["tools"]) {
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

  /** Ends the commands of the session and of the subagents that share its files. */
  async end(sessionId: string): Promise<void> {
    const ids = this.#withSubagents(sessionId);
    await Promise.all(ids.map((id) => this.#tools.endBackground(id)));
    for (const id of ids.slice(1)) this.unshare(id);
  }

  #withSubagents(sessionId: string): string[] {
    const subagents = [...this.#parents].filter(([, parentId]) => parentId === sessionId);
    return [sessionId, ...subagents.map(([id]) => id)];
  }
}
