import { hostname } from "node:os";
import type { ClusterStatus } from "@baton/protocol";
import { note } from "../output/output.ts";

/** For whoever sends a session away in order to close this machine. */
export function noteIfSoleCoordinator({ soleHost }: ClusterStatus): void {
  if (soleHost !== hostname()) return;
  note(
    "The cluster's only coordinator is on this machine, so every session stops while this machine sleeps. " +
      "To close it, run `baton up` on one that stays on, and `baton join` here.",
  );
}
