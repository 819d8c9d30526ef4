import type { Assignment } from "@baton/protocol";

/** Who has begun to work on each session, as no part of a real cluster can know. */
export class Holders {
  /** Calls that were started by a node whose session had gone on elsewhere. */
  readonly lateStarts: string[] = [];
  /** A step of the database's clock cuts a lease short, and the node can't know. */
  excusedUntilMs = 0;
  readonly #newest = new Map<string, { epoch: number; host: string }>();

  note({ session, epoch }: Assignment, host: string) {
    const id = session?.id ?? "";
    if (epoch > (this.#newest.get(id)?.epoch ?? 0)) this.#newest.set(id, { epoch, host });
  }

  checkStart(sessionId: string, host: string, token: string) {
    const holder = this.#newest.get(sessionId)?.host;
    if (holder !== host && Date.now() > this.excusedUntilMs)
      this.lateStarts.push(`${host} started ${token} after ${holder} had taken ${sessionId} over`);
  }
}
