import { join as joinPath } from "node:path";
import { batonHome, type Config, loadConfig } from "@baton/config";
import { clusterRestored, type Executor, readEnrolment, startExecutor } from "@baton/executor";
import { BatonError, parseToken } from "@baton/protocol";
import { startTelemetry } from "@baton/telemetry";
import type { Logger } from "pino";
import { nodeDismissed, nodeRuns, startedByUp } from "./announcements.ts";
import { startWithInvite } from "./invite.ts";
import { holdLock } from "./lock.ts";
import { createLog } from "./log.ts";
import { checkRoots, defaultDrainMs, type JoinFlags, joinFlagsFile } from "./node-flags.ts";
import { distPath, privateDirectory } from "./paths.ts";
import { stopRequested } from "./signals.ts";

function start(home: string, config: Config, flags: JoinFlags, log: Logger): Promise<Executor> {
  // The name is kept with the enrolment.
  if (readEnrolment(home)) joinFlagsFile(home).write({ ...flags, name: undefined });
  return startExecutor({
    home,
    config,
    name: flags.name,
    kind: flags.kind ?? (process.platform === "darwin" ? "local" : "server"),
    labels: flags.label ?? {},
    slots: flags.slots ?? 16,
    roots: flags.root ?? [],
    maxPermissions: flags.maxPermissions ?? "full",
    deny: flags.deny,
    trustsGuests: flags.trustGuests,
    ephemeral: flags.ephemeral ?? false,
    shared: flags.shared,
    isBesideCoordinator: process.env[startedByUp] !== undefined,
    url: flags.url,
    natsUrl: flags.natsUrl,
    guardianPath: distPath("guardian.js"),
    log,
  });
}

export async function join(
  tokenArgument: string | undefined,
  { reset, ...given }: JoinFlags & { reset?: boolean },
): Promise<void> {
  // Every user of the machine can read a command line, and a pool token stays good after this use.
  if (tokenArgument) process.title = "baton join";
  const token = tokenArgument ?? process.env.BATON_JOIN_TOKEN;
  const invite = token ? parseToken(token, given.url) : undefined;
  const home = batonHome();
  await holdLock(
    joinPath(privateDirectory(home, "run"), "node.lock"),
    (pid) =>
      `The node of ${home} already runs (process ${pid}). For a second one, set BATON_HOME to another directory.`,
  );
  const config = loadConfig(home);
  const remembered = reset ? {} : joinFlagsFile(home).read();
  // An invite may be for another cluster than the one at the remembered addresses.
  const flags = { ...remembered, ...(invite && { url: undefined, natsUrl: undefined }), ...given };
  checkRoots(flags);

  const log = await createLog();
  const run = (): Promise<Executor> => start(home, config, flags, log);
  let node = await (invite ? startWithInvite(home, invite, flags, run) : run());
  const telemetry = await startTelemetry({ role: "executor", instance: node.name }, (problem) => log.warn(problem));
  const left = stopRequested().then(() => {
    log.info("The node hands its sessions off and leaves. Press Ctrl-C again to stop at once");
    return node.leave(flags.drainTimeout ?? defaultDrainMs);
  });
  console.log(nodeRuns.line(node.name));
  const untilEnd = (): Promise<void> =>
    node.ended.catch(async (error) => {
      if (error !== clusterRestored) throw error;
      log.warn(`${clusterRestored.message} The node starts afresh`);
      node = await run();
      return untilEnd();
    });
  try {
    await Promise.race([untilEnd(), left]);
  } catch (error) {
    if (error instanceof BatonError) console.log(nodeDismissed.line(node.name));
    throw error;
  }
  await telemetry?.stop();
  process.exit();
}
