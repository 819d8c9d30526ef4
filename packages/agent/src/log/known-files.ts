import type { Event, FileVersion } from "@baton/protocol";
import type { CallState } from "./calls.ts";

/** The version of each file that the agent last read or wrote. It comes from the log, so it is the same on every node. */
export class KnownFileVersions {
  readonly versions = new Map<string, string>();
  /** Read in the newest round. A write in that same reply was composed before the model saw them. */
  readonly #unseen = new Map<string, FileVersion>();

  apply(record: Event, call: CallState | undefined): void {
    if (record.type === "assistant_message") {
      for (const { path, version } of this.#unseen.values()) this.versions.set(path, version);
      this.#unseen.clear();
    }
    if (record.type !== "tool_result" || !record.file) return;
    const { path, version } = record.file;
    if (call?.startedOn === undefined) this.#unseen.set(path, record.file);
    else {
      this.#unseen.delete(path);
      this.versions.set(path, version);
    }
  }
}
