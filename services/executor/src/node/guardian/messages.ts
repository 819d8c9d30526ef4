import type { TreeId } from "@baton/tools/process-members";

/** Where to report the executor's death. With no coordinator, nowhere. */
export interface DeathReport {
  coordinators: readonly { url: string; proxy?: string }[];
  path: string;
  /** A path that answers a GET, and changes nothing. */
  probePath: string;
  authorization: string;
  ca?: string;
  bodyBase64: string;
}

/** One line of JSON on the guardian's standard input. */
export type GuardianMessage = { watch: TreeId } | { forget: TreeId } | { report: DeathReport };
