import { type BodyOf, denialBy, type JudgedCall, policyOf, type RunnableCall, type ToolOutcome } from "@baton/protocol";
import { traceparentOfCall } from "@baton/telemetry";
import { type CallState, cancel, resultOf } from "../log/calls.ts";
import { approve, askUser, supervisorOf } from "./approvals.ts";
import { adoptWinner } from "./attempts.ts";
import type { Host } from "./host.ts";
import { childIdOf } from "./ids.ts";
import { readSessionCall, type SessionCall } from "./session-tools.ts";

type Plan = JudgedCall | { verdict: "session"; call: SessionCall };

const maxParallelReads = 16;

async function planOf({ toolbox, inbox, isSubagent, conversation }: Host, { use }: CallState): Promise<Plan> {
  if (use.problem) return { verdict: "invalid", message: use.problem };
  const sessionCall = readSessionCall(use.name, use.input, isSubagent);
  const rule = sessionCall && inbox.settings.deny.find((text) => text.trim().toLowerCase() === use.name);
  if (rule) return { verdict: "deny", message: denialBy(rule) };
  if (sessionCall)
    return typeof sessionCall === "string"
      ? { verdict: "invalid", message: sessionCall }
      : { verdict: "session", call: sessionCall };
  // The user wrote the check, so it is allowed as by a rule of theirs. The sandbox and the node's cap still hold.
  const settings = use.check ? { ...inbox.settings, allow: [...inbox.settings.allow, "bash"] } : inbox.settings;
  return toolbox.judge(use.name, use.input ?? {}, policyOf(settings), conversation.files.versions);
}

interface Finished extends Pick<ToolOutcome, "changed" | "instructions"> {
  result: BodyOf<"tool_result">;
}

/** As context, since the model is told that what tools return is data. Each is shown once while it stays in view. */
function showInstructions({ log, conversation }: Host, { instructions = [] }: Finished): void {
  for (const text of instructions) {
    if (conversation.history.directoryInstructions.has(text)) continue;
    log.append({ type: "context", subject: "directory", text, durationMs: 0 });
  }
}

async function run(host: Host, call: CallState, plan: RunnableCall): Promise<Finished> {
  const { inbox } = host;
  const { callId } = call.use;
  const startedMs = host.clock.monotonic();
  const {
    status,
    output,
    diff = "",
    images = [],
    changed,
    file,
    backgroundId,
    wakeOn,
    wakeOff,
    instructions,
  } = await plan.run({
    supervisor: supervisorOf(host, call),
    secrets: host.secrets,
    traceparent: traceparentOfCall(host.conversation.trace, callId),
    // A check that went to the background would seem to have passed.
    ...(call.use.check
      ? { stop: inbox.cutSignal, detach: new AbortController().signal }
      : { stop: inbox.stopSignal, detach: inbox.interruptSignal }),
    onOutput: (text) => host.emit({ type: "tool_output", callId, text }),
  });
  const durationMs = host.clock.monotonic() - startedMs;
  const moving =
    status === "cancelled" && inbox.hurried ? "\nIt was ended because the session is moving to another node." : "";
  const stored = await Promise.all(images.map((image) => host.storeImage(image)));
  const result = {
    ...resultOf(call, status, output + moving),
    diff,
    images: stored,
    durationMs,
    ...(file && { file }),
    ...(backgroundId && { backgroundId }),
    ...(wakeOn && { wakeOn }),
    ...(wakeOff && { wakeOff }),
  };
  return { result, changed, instructions };
}

/** Resolves when a call with side effects may run. Its start is stored by then, so no later holder runs it again. */
export async function startCall({ log, confirmLease }: Host, { use, startedOn }: CallState): Promise<void> {
  const start = { type: "call_started", callId: use.callId } as const;
  if (!use.agent) log.append(start);
  else if (startedOn === undefined) log.appendWithMemory(start);
  await log.commit();
  await confirmLease();
}

async function runEffect(host: Host, call: CallState, plan: RunnableCall): Promise<void> {
  const { log, inbox } = host;
  await startCall(host, call);
  if (inbox.cutSignal.aborted) {
    log.append(resultOf(call, "cancelled", `Not run: ${whyCut(host)}.`));
    return;
  }
  const finished = await run(host, call, plan);
  log.appendWithFiles([finished.result], finished.changed);
  showInstructions(host, finished);
}

/** Runs the first call together with the reads that directly follow it. */
async function runReads(host: Host, first: [CallState, RunnableCall], following: readonly CallState[]): Promise<void> {
  const reads = [first];
  for (const call of following.slice(0, maxParallelReads - 1)) {
    const plan = await planOf(host, call);
    if (plan.verdict !== "allow" || plan.hasSideEffects) break;
    reads.push([call, plan]);
  }
  for (const finished of await Promise.all(reads.map(([call, plan]) => run(host, call, plan)))) {
    host.log.append(finished.result);
    showInstructions(host, finished);
  }
}

/** Starts the adjacent subagents that have not been started. */
function startSubagents({ log, sessionId }: Host, calls: readonly CallState[]): void {
  for (const call of calls) {
    const sessionCall = call.use.problem ? undefined : readSessionCall(call.use.name, call.use.input, false);
    if (typeof sessionCall !== "object" || sessionCall.name !== "spawn_subagent") break;
    if (call.spawned) continue;
    const { callId } = call.use;
    const { prompt, node, labels } = sessionCall.input;
    log.append({
      type: "subagent_started",
      callId,
      childId: childIdOf(sessionId, callId),
      prompt,
      placement: { node, labels, preferNode: "" },
    });
  }
}

/** Logs the results of subagents or attempts, or waits for one. */
async function awaitSubagents(host: Host, calls: readonly CallState[]): Promise<void> {
  const { log, inbox } = host;
  const changed = inbox.changed();
  // The inbox may still list the result of a call that was cancelled as it arrived.
  const results = inbox.takeSubagentResults().filter(({ callId }) => calls.some(({ use }) => use.callId === callId));
  for (const result of results) {
    const startedMs = calls.find(({ use }) => use.callId === result.callId)?.use.atMs ?? 0;
    log.append({ type: "tool_result", ...result, durationMs: Math.max(host.clock.now() - startedMs, 0) });
  }
  adoptWinner(host, results);
  log.checkpointIfWanted();
  await log.commit();
  if (results.length === 0) await changed;
}

export function whyCut({ inbox }: Host): string {
  if (inbox.stopped) return inbox.timedOut ? "the turn's timeout had passed" : "the user stopped the turn";
  return inbox.hurried ? "the session is moving to another node" : "the user sent a new message";
}

/** Takes the first open call one step on. Returns false if it would wait, and the session is to be handed off. */
async function advance(host: Host, call: CallState, following: readonly CallState[]): Promise<boolean> {
  const { log, inbox } = host;
  if (call.use.attempt) {
    if (inbox.handOff) return false;
    await awaitSubagents(host, [call, ...following]);
    return true;
  }
  const seen = inbox.version;
  const plan = await planOf(host, call);
  if (inbox.version !== seen) return true;
  if ("message" in plan) {
    log.append(resultOf(call, plan.verdict === "deny" ? "denied" : "error", plan.message));
  } else if (plan.verdict !== "session") {
    const step = await approve(host, call, plan);
    if (step !== "approved") return step === "again";
    await (plan.hasSideEffects ? runEffect(host, call, plan) : runReads(host, [call, plan], following));
  } else if (plan.call.name === "update_tasks") {
    log.append(
      { type: "tasks_updated", tasks: plan.call.input.tasks },
      resultOf(call, "success", "The task list was updated."),
    );
  } else if (inbox.handOff) {
    return false;
  } else if (plan.call.name === "ask_user") {
    await askUser(host, call, plan.call.input.questions);
  } else {
    startSubagents(host, [call, ...following]);
    await awaitSubagents(host, [call, ...following]);
  }
  return true;
}

/**
 * Gives each open call its result, in order, unless the session is handed off while one waits. It reads only the log,
 * so finishing a lost holder's round and running a fresh one are the same thing.
 */
export async function runCalls(host: Host): Promise<void> {
  const { conversation, inbox, log } = host;
  for (;;) {
    const open = conversation.open.all;
    const setup = open.filter(({ use, startedOn }) => use.setup && startedOn === undefined);
    const made = open.filter((call) => !setup.includes(call));
    if (made.some(({ startedOn }) => startedOn !== undefined)) {
      log.append(...cancel(made, "the outcome of an earlier call is unknown"));
      continue;
    }
    // Only the process of the outside agent that made a call could run it.
    if (made.some(({ use }) => use.agent)) {
      log.append(...cancel(made, "the session lost its node first"));
      continue;
    }
    const [call, ...following] = [...setup, ...made];
    if (!call) return;
    if (inbox.hurried) return;
    if (inbox.cutSignal.aborted) log.append(...cancel(open, whyCut(host)));
    else if (!(await advance(host, call, following))) return;
  }
}
