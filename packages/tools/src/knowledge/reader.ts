import { messageOf } from "@baton/protocol";
import { flawOf, plainText } from "@baton/protocol/text";
import { OpenFile } from "../files/open-file.ts";
import type { ResolvedPath, SessionPaths } from "../files/session-paths.ts";

/** Why the model doesn't get a file as the user sees it. */
export interface Problem {
  code: "encoding" | "instructions";
  message: string;
}

/** Whether a file may be read with nobody asked. */
export type MayRead = (target: ResolvedPath) => Promise<boolean>;

/** Reads instruction and skill files, each once, and collects what is wrong with them. */
export class Reader {
  readonly problems: Problem[] = [];
  readonly paths: SessionPaths;
  readonly #done = new Set<string>();

  constructor(paths: SessionPaths) {
    this.paths = paths;
  }

  report(message: string): void {
    this.problems.push({ code: "instructions", message });
  }

  /** Where `path` leads, if that may be read. */
  async locate(path: string, name: string, mayRead: MayRead): Promise<ResolvedPath | undefined> {
    try {
      const target = this.paths.locate(path);
      if (await mayRead(target)) return target;
      const why =
        target.zone === "outside"
          ? `is outside the workspace. The rule read_file(${target.shown}) allows it`
          : "may hold secrets, or is outside the node's roots";
      this.report(`${name} was not loaded: it leads to ${target.shown}, which ${why}.`);
    } catch (error) {
      this.report(`${name} was not loaded: ${messageOf(error)}`);
    }
    return undefined;
  }

  /** The start of a file. Undefined if it has been read under any name, or can't be. */
  async read(target: ResolvedPath, name: string, maxBytes: number): Promise<string | undefined> {
    if (this.#done.has(target.path)) return undefined;
    this.#done.add(target.path);
    try {
      using file = new OpenFile(target, "read");
      return plainText(await file.read(0, Math.min(file.size, maxBytes)));
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      this.report(
        `${name} was not loaded: ${code === "ENOENT" ? "it is a link that leads nowhere." : messageOf(error)}`,
      );
      return undefined;
    }
  }

  /** Without its NULs, English saved as UTF-16 with no byte order mark is still readable. */
  checkEncoding(name: string, text: string): string {
    const flaw = flawOf(text);
    if (flaw) this.problems.push({ code: "encoding", message: `${name} ${flaw}. It should be saved as UTF-8.` });
    return text.replaceAll("\0", "");
  }
}
