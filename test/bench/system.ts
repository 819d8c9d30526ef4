import type { BenchModel } from "./model.ts";

/** Something that runs the workload durably: Baton, or a peer. */
export interface System {
  name: string;
  /** Every server that does its work, by name. Their descendants count too. */
  processes: Record<string, number>;
  /** Creates a session, runs the prompt's turn, and resolves with its answer. Rejects unless it completed. */
  turn(prompt: string): Promise<string>;
  /**
   * With a spare worker ready, starts the turn, and resolves with a function that sends SIGKILL to its worker.
   * Absent where a killed worker's turn doesn't go on without outside help.
   */
  startDoomedTurn?(prompt: string): Promise<{ kill(): void; finished: Promise<unknown> }>;
  stop(): Promise<void>;
}

export type StartSystem = (model: BenchModel) => Promise<System>;
