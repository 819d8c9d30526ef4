import { once, setMaxListeners } from "node:events";
import { BatonError } from "@baton/protocol";
import { sleep } from "@baton/runtime";
import type { RunnerContext } from "../runner/context.ts";
import { HistoryCache } from "../runner/history-cache.ts";
import { Runners } from "../runner/runners.ts";
import { Forwards } from "../streams/forwards.ts";
import { Shells } from "../streams/shells.ts";
import { nodeHandlers } from "./calls.ts";
import { Heartbeat, type Report } from "./heartbeat.ts";
import type { Sleeper } from "./sleep-watcher.ts";

/** All that a node has of the world outside it. A test can pass its own. */
export type NodeOptions = Omit<
  RunnerContext,
  "histories" | "shells" | "forwards" | "closing" | "isCutOff" | "confirmLease"
>;

export interface RunningNode extends Sleeper {
  /** Resolves at the first renewal of the lease. */
  readonly ready: Promise<void>;
  /** Aborted when the node stops. */
  readonly closing: AbortSignal;
  /** Settles once every session is abandoned. Rejects with a `BatonError` if the node was removed or superseded. */
  readonly stopped: Promise<void>;
  /** Called when a background command of the session has ended by itself. */
  backgroundEnded(sessionId: string): void;
  /** Hands every session off, then stops. After `deadlineMs`, running commands are ended instead of awaited. */
  leave(deadlineMs: number): Promise<void>;
}

/** After the deadline of a leave: time for commands to die, and for the last checkpoints. */
const graceMs = 10_000;
/** logind waits five seconds by default. Commands get the first part, and the last checkpoints the rest. */
const beforeSleepMs = { commands: 1500, all: 4500, poll: 20 };

/** Keeps a lease, and runs the sessions that it is assigned. What it was given is the caller's to close. */
export function startNode(options: NodeOptions): RunningNode {
  const { link, clock } = options;
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const context: RunnerContext = {
    ...options,
    histories: new HistoryCache(),
    shells: new Shells({ ...options, onChange: (sessionId): void => runners.backgroundEnded(sessionId) }),
    forwards: new Forwards(options),
    closing: closing.signal,
    isCutOff: () => !heartbeat.leaseIsGood,
    confirmLease: (signal) => heartbeat.confirmLease(signal),
  };
  const runners = new Runners(context);
  let leaving = false;
  let sleeping = false;
  const heartbeat = new Heartbeat({
    ...options,
    report: (): Report => ({ present: runners.present, purged: runners.takePurged(), leaving, sleeping }),
    reconcile: (reply): void => runners.reconcile(reply),
    onEnd: (reason): void => closing.abort(reason),
  });
  link.serve(
    (notices) => {
      runners.hear(notices);
      if (notices.reconcile) heartbeat.beat();
    },
    nodeHandlers(context, runners),
  );

  const closed = once(closing.signal, "abort");
  const stopped = closed.then(async () => {
    heartbeat.stop();
    runners.abandonAll();
    const reason = new BatonError("conflict", `The session's node, ${options.name}, is stopping.`);
    context.forwards.end(reason);
    await context.shells.end(reason);
    if (closing.signal.reason instanceof BatonError) throw closing.signal.reason;
  });

  async function leave(deadlineMs: number): Promise<void> {
    leaving = true;
    const hurry = clock.after(deadlineMs, () => runners.hurryAll());
    const giveUp = clock.after(deadlineMs + graceMs, () => closing.abort());
    const handedOff = heartbeat.exchanged(closing.signal).then(() => runners.idle());
    await Promise.race([handedOff.catch(() => {}), closed]);
    hurry.cancel();
    giveUp.cancel();
    closing.abort();
  }

  async function beforeSleep(): Promise<void> {
    sleeping = true;
    const startMs = clock.monotonic();
    const waitedMs = (): number => clock.monotonic() - startMs;
    await Promise.race([heartbeat.exchanged(closing.signal).catch(() => {}), sleep(clock, beforeSleepMs.all)]);
    while (sleeping && runners.isHandingOff && waitedMs() < beforeSleepMs.all) {
      if (waitedMs() > beforeSleepMs.commands) runners.hurryHandOffs();
      await sleep(clock, beforeSleepMs.poll);
    }
  }

  function afterSleep(): void {
    sleeping = false;
    heartbeat.beat();
  }

  // If the node stops first, it never becomes ready.
  const ready = new Promise<void>((resolve) => void heartbeat.confirmLease(closing.signal).then(resolve, () => {}));
  return {
    ready,
    closing: closing.signal,
    stopped,
    leave,
    beforeSleep,
    afterSleep,
    backgroundEnded: (id) => runners.backgroundEnded(id),
  };
}
