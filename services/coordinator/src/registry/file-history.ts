import { BatonError } from "@baton/protocol";
import type { FileHistory } from "./history.ts";

const notKept = (): BatonError => new BatonError("not_found", "The session's earlier files were not kept.");

/** The store keeps only each session's newest files. */
export const fileHistory: FileHistory = {
  async compare(_, steps): ReturnType<FileHistory["compare"]> {
    if (steps.length > 0) throw notKept();
    return { steps, files: [] };
  },
  prepareFork: () => Promise.reject(notKept()),
};
