import type { Logger } from "pino";
import { nodeDismissed, nodeRuns, startedByUp } from "./announcements.ts";
import { defaultDrainMs, type NodeFlags, toArguments } from "./node-flags.ts";
import { distPath } from "./paths.ts";
import { supervise } from "./supervise.ts";

export interface LocalNodeOptions {
  flags: NodeFlags;
  invite: string;
  url: string;
  natsUrl: string;
  log: Logger;
}

/** What a node needs after its drain deadline, to end its commands, take its last checkpoints and say that it has left. */
const leaveMarginMs = 12_000;

/** An ordinary `baton join`, in a process of its own so that tools never hold up the coordinator. */
export async function startLocalNode(options: LocalNodeOptions): Promise<{ name: string; stop(): Promise<void> }> {
  const { flags, invite, url, natsUrl, log } = options;
  const joinArguments = ["--reset", "--url", url, "--nats-url", natsUrl, ...toArguments({ kind: "local", ...flags })];
  const { announcement, stop } = await supervise(
    {
      part: "node",
      command: [process.execPath, distPath("../bin/baton.js"), "join", ...joinArguments],
      env: {
        ...process.env,
        BATON_DATABASE_URL: undefined,
        BATON_OPERATOR_TOKEN: undefined,
        BATON_JOIN_TOKEN: invite,
        [startedByUp]: "1",
      },
      ready: nodeRuns.pattern,
      final: nodeDismissed.pattern,
      sharesLog: true,
      stopMs: (flags.drainTimeout ?? defaultDrainMs) + leaveMarginMs,
    },
    log,
  );
  return { name: announcement[1] ?? "", stop };
}
