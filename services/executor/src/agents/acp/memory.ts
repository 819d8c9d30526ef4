import { mkdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { replaceFile } from "@baton/config/replace-file";
import * as z from "zod";

const bookmark = z.object({
  conversationId: z.string(),
  /** The workspace that the conversation was last used in. */
  root: z.string(),
  /** The agent remembers the log up to this record. */
  knownSeq: z.number(),
  /**
   * The same for a copy of its state. An agent may write its files a moment after it has answered, and so after the
   * checkpoint. Absent if a copy is as good as the original.
   */
  savedSeq: z.number().optional(),
  /** The end of the log when it was last sent a prompt, all of which it may remember. */
  promptedSeq: z.number().optional(),
  /** The session, and its arrival on a node, that has the original. Any other has a copy from a checkpoint. */
  origin: z.string().optional(),
  /** The agent's own running total. */
  costUsd: z.number().optional(),
});

export type Bookmark = z.infer<typeof bookmark>;

/**
 * One agent's memory of one session: its state directory, and a bookmark that says how much of the log that covers.
 * Both are in the same checkpoints, so they agree wherever the session goes on from.
 */
export class AgentMemory {
  readonly stateDir: string;
  readonly #bookmarkPath: string;

  constructor(sessionDir: string, agent: string) {
    this.stateDir = join(sessionDir, agent);
    this.#bookmarkPath = `${this.stateDir}.json`;
  }

  /** Undefined if the agent has no usable memory, and needs a hand-over. */
  async read(origin: string): Promise<Bookmark | undefined> {
    await mkdir(this.stateDir, { recursive: true, mode: 0o700 });
    const found = await readFile(this.#bookmarkPath, "utf8")
      .then((text) => bookmark.parse(JSON.parse(text)))
      .catch(() => undefined);
    return found && found.origin !== origin ? { ...found, knownSeq: found.savedSeq ?? found.knownSeq } : found;
  }

  async erase(): Promise<void> {
    await rm(this.#bookmarkPath, { force: true });
    await rm(this.stateDir, { recursive: true, force: true });
    await mkdir(this.stateDir, { mode: 0o700 });
  }

  write(value: Bookmark): Promise<void> {
    return replaceFile(this.#bookmarkPath, JSON.stringify(value));
  }
}
