import { limits } from "@baton/protocol";
import type { Clock, Timer } from "@baton/runtime";
import type { RunningAgent } from "./running-agent.ts";

interface Entry {
  agent: RunningAgent;
  /** What it was started with. */
  key: string;
  /** Set while it is idle. */
  timer?: Timer;
}

/** A node's agent processes, at most one for each session. An idle one is kept for a short while. */
export class ProcessPool {
  readonly #clock: Clock;
  /** The longest idle come first. */
  readonly #entries = new Map<string, Entry>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  has(sessionId: string): boolean {
    return this.#entries.has(sessionId);
  }

  add(sessionId: string, key: string, agent: RunningAgent): void {
    this.#entries.set(sessionId, { agent, key });
  }

  /** The session's process, if it is alive and was started with `key`. */
  take(sessionId: string, key: string): RunningAgent | undefined {
    const entry = this.#entries.get(sessionId);
    if (entry?.key !== key || !entry.agent.connection.isOpen) return undefined;
    entry.timer?.cancel();
    entry.timer = undefined;
    return entry.agent;
  }

  /** Marks the session's process as idle. */
  rest(sessionId: string): void {
    const entry = this.#entries.get(sessionId);
    if (!entry) return;
    entry.timer?.cancel();
    entry.timer = this.#clock.after(
      entry.agent.connection.isOpen ? limits.agent.idleMs : 0,
      () => void this.end(sessionId),
    );
    this.#entries.delete(sessionId);
    this.#entries.set(sessionId, entry);
    const idle = [...this.#entries].filter(([, { timer }]) => timer);
    for (const [id] of idle.slice(0, -limits.agent.maxIdle)) void this.end(id);
  }

  /** Ends the session's process at once, with all that it started. */
  kill(sessionId: string): void {
    this.#entries.get(sessionId)?.agent.connection.fail("lost its session");
  }

  /** Resolves when the session's process and all that it started are gone. */
  async end(sessionId: string): Promise<void> {
    const entry = this.#entries.get(sessionId);
    if (!entry) return;
    entry.timer?.cancel();
    entry.timer = undefined;
    await entry.agent.connection.end();
    if (this.#entries.get(sessionId) === entry) this.#entries.delete(sessionId);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#entries.keys()].map((sessionId) => this.end(sessionId)));
  }
}
