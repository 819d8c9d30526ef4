import type * as acp from "@agentclientprotocol/sdk/unstable";
import {
  approve,
  askUser,
  type CallState,
  choiceOf,
  endingOf,
  type Host,
  notice,
  resultOf,
  startCall,
  supervisorOf,
  whyCut,
} from "@baton/agent";
import { describeAgent, limits, ModelError, policyOf, type Usage } from "@baton/protocol";
import type { Timer } from "@baton/runtime";
import type { OutsideTools, Supervision } from "@baton/tools";
import { describeCall, merge, summaryOf } from "./calls.ts";
import type { Listener } from "./connection.ts";
import { Form } from "./questions.ts";
import { Recorder, type TrackedCall } from "./recorder.ts";
import type { RunningAgent } from "./running-agent.ts";
import type { AgentSpec } from "./spec.ts";

export type Tokens = Omit<Usage, "costUsd">;

interface Options {
  host: Host;
  spec: AgentSpec;
  agent: RunningAgent;
  tools: OutsideTools;
  /** PROVIDER/MODEL, if Baton gave the agent its model. */
  model: string;
  /** What one request to that model costs. */
  price?(tokens: Tokens): Promise<number | undefined>;
}

const cancelled = { outcome: { outcome: "cancelled" } } as const;

/** Agents differ on whether input tokens include the cached ones. The total tells. */
function tokensOf(usage: acp.Usage | null | undefined): Tokens | undefined {
  if (!usage) return undefined;
  const count = (value: unknown): number => (typeof value === "number" && value > 0 ? Math.round(value) : 0);
  const [input, outputTokens] = [count(usage.inputTokens), count(usage.outputTokens)];
  const [cacheReadTokens, cacheWriteTokens] = [count(usage.cachedReadTokens), count(usage.cachedWriteTokens)];
  const cached = cacheReadTokens + cacheWriteTokens;
  const isApart = input < cached || count(usage.totalTokens) >= input + cached + outputTokens;
  return { inputTokens: input + (isApart ? cached : 0), outputTokens, cacheReadTokens, cacheWriteTokens };
}

/**
 * One prompt to an outside agent, up to its answer. ACP can't add to a prompt under way, so whatever needs the turn's
 * loop (a steer, a hand-off, a limit) cancels the prompt when its calls have ended, and the loop sends another.
 */
export class Exchange implements Listener {
  readonly #options: Options;
  readonly #recorder: Recorder;
  /** The turn as approvals see it: their records go through the recorder. */
  readonly #host: Host;
  readonly #settings: string;
  /** How the process is confined. */
  readonly #walls: string;
  /** For each running command. It lets that command ask for hosts. */
  readonly #supervisions = new Map<CallState, Supervision | undefined>();
  /** Resolves when the prompt is cancelled or has ended. */
  readonly #over: Promise<void>;
  #markOver = (): void => {};
  #isOver = false;
  #cancelTimer?: Timer;
  #stallTimer?: Timer;
  /** The user said why a call was denied, and ACP has no field for that. */
  #hasReasonToTell = false;

  constructor(options: Options) {
    const { host } = options;
    this.#options = options;
    this.#recorder = new Recorder({ ...options, onCallEnd: (): void => this.#pauseIfDue() });
    this.#host = { ...host, log: this.#recorder.log };
    this.#settings = this.#settingsOf(host);
    this.#walls = this.#wallsOf(host);
    this.#over = new Promise((resolve) => {
      this.#markOver = (): void => {
        this.#isOver = true;
        this.#endSupervisions();
        resolve();
      };
    });
  }

  /** Returns the `seq` up to which the agent surely remembers the log, or undefined if that has not moved. */
  async run(prompt: acp.ContentBlock[]): Promise<number | undefined> {
    const { host, agent } = this.#options;
    const recorder = this.#recorder;
    void this.#watchInbox();
    this.#watchForStall();
    const outcome = await agent
      .prompt(prompt, this, () => this.#isOver, host.inbox.settings.effort)
      .catch((error: ModelError) => error);
    const wasCancelled = recorder.isCancelling;
    this.#markOver();
    this.#cancelTimer?.cancel();
    this.#stallTimer?.cancel();

    // Nothing may still be writing when a call's result and its checkpoint are taken.
    const isRunning = recorder.openCalls.some(({ awaitsPermission }) => !awaitsPermission);
    const failed = outcome instanceof Error;
    if (failed || host.inbox.stopSignal.aborted || (wasCancelled && isRunning)) await agent.connection.end();
    if (failed) recorder.logUnfinishedReply();
    if (wasCancelled) recorder.closeCalls("cancelled", this.#whyCancelled());
    else recorder.closeCalls("unknown", failed ? "the agent failed meanwhile" : "the agent reported no result");
    if (failed && wasCancelled) return undefined;
    if (failed) throw outcome;
    return this.#conclude(outcome, wasCancelled);
  }

  update(update: acp.SessionUpdate): Promise<void> | undefined {
    return this.#recorder.update(update);
  }

  /** The answer waits until `call_started` is stored, so no later holder takes the call for one that never began. */
  async permit({ toolCall, options }: acp.RequestPermissionRequest): Promise<acp.RequestPermissionResponse> {
    // Only an answer for this one call is ever given, since after any other the agent would stop asking.
    const answer = (kind: acp.PermissionOptionKind): acp.RequestPermissionResponse => {
      const option = options.find((each) => each.kind === kind);
      return option ? { outcome: { outcome: "selected", optionId: option.optionId } } : cancelled;
    };
    // A request of the kind "other" for a known call is about something besides, such as the directory that it runs in.
    const call = this.#recorder.track(toolCall, toolCall.kind !== "other");
    const hadStarted = call.state?.startedOn !== undefined && this.#options.spec.asksFirst;
    call.awaitsPermission = !hadStarted;
    if (this.#isOver) return cancelled;
    const state = this.#recorder.logCall(call);
    const isApproved = await Promise.race([this.#seekPermission(call, state, toolCall), this.#over]);
    if (isApproved && !this.#isOver) {
      if (describeCall(call.reported, this.#options.tools).hasSideEffects) await startCall(this.#host, state);
      if (this.#isOver) return cancelled;
      call.awaitsPermission = false;
      call.sinceMs = this.#host.clock.monotonic();
      if (state.use.name === "bash" && !this.#supervisions.has(state))
        this.#supervisions.set(state, this.#options.tools.supervise(supervisorOf(this.#host, state)));
      return answer("allow_once");
    }
    if (!state.result || this.#isOver) return cancelled;
    this.#hasReasonToTell ||= !!state.answer?.why && !this.#host.conversation.unattended;
    // The refusal must reach the agent before any cancel that follows from it.
    this.#host.clock.soon(() => this.#isOver || this.#recorder.retire(call));
    return answer("reject_once");
  }

  async ask(request: acp.CreateElicitationRequest): Promise<acp.CreateElicitationResponse> {
    const { mode, message, requestedSchema, toolCallId } = request as Partial<acp.ElicitationFormMode> & {
      mode: string;
      message: string;
      toolCallId?: string | null;
    };
    if (mode !== "form" || !requestedSchema || this.#isOver) return { action: "cancel" };
    const form = new Form(message, requestedSchema);
    const ownId = `question ${this.#host.random.hex(8)}`;
    // The call that asks is shown as the question, unless it is in the log as something else already.
    let call = this.#recorder.track({ toolCallId: toolCallId ?? ownId });
    if (call.state) call = this.#recorder.track({ toolCallId: ownId });
    call.awaitsPermission = call.awaitsPerson = true;
    const input = { questions: form.questions };
    const state = this.#recorder.logCall(call, { name: "ask_user", input });
    while (!state.result && !this.#isOver) {
      this.#pauseIfWaiting();
      if (!this.#isOver) await Promise.race([askUser(this.#host, state, form.questions), this.#over]);
    }
    if (this.#isOver) return { action: "cancel" };
    this.#host.clock.soon(() => this.#isOver || this.#recorder.retire(call));
    const { decision, replies = [] } = state.answer ?? {};
    return decision === "reply" ? { action: "accept", content: form.fill(replies) } : { action: "decline" };
  }

  /** False once the call has a result that denies it, or the prompt is over. */
  async #seekPermission(call: TrackedCall, state: CallState, asked: acp.ToolCallUpdate): Promise<boolean> {
    const { tools } = this.#options;
    const host = this.#host;
    const reported = merge(call.reported, this.#options.spec.reviseCall?.(asked) ?? asked);
    const { name, access } = describeCall(reported, tools);
    const summary = summaryOf(reported, tools);
    while (!this.#isOver && !state.result) {
      const seen = host.inbox.version;
      const policy = policyOf(host.inbox.settings);
      const decision = await tools.judge(name, access, policy);
      // The level counts on a sandbox that this process is not in, or the other way round.
      if (this.#wallsOf(host) !== this.#walls) this.#cancel();
      if (this.#isOver || state.result || host.inbox.version !== seen) continue;
      if (decision.verdict === "deny") host.log.append(resultOf(state, "denied", decision.message));
      else if (call.approved.has(summary)) return true;
      else {
        const changed = host.inbox.changed();
        call.awaitsPerson = decision.verdict === "ask";
        const step = await approve(host, state, { ...decision, summary });
        if (step === "approved") {
          call.awaitsPerson = false;
          if (state.answer) call.approved.add(summary).add(summaryOf(call.reported, tools));
          return true;
        }
        this.#pauseIfWaiting();
        if (step === "hand_off") await changed;
      }
    }
    return false;
  }

  /** What the process was started with, and keeps to. */
  #settingsOf(host: Host): string {
    const confinement = this.#options.tools.confinement(policyOf(host.inbox.settings));
    return JSON.stringify([describeAgent(choiceOf(host)), confinement]);
  }

  #wallsOf({ inbox }: Host): string {
    const { level: _, ...walls } = this.#options.tools.confinement(policyOf(inbox.settings));
    return JSON.stringify(walls);
  }

  #endSupervisions(): void {
    for (const [state, supervision] of this.#supervisions) {
      if (!state.result && !this.#isOver) continue;
      supervision?.[Symbol.dispose]();
      this.#supervisions.delete(state);
    }
  }

  async #watchInbox(): Promise<void> {
    const { inbox } = this.#host;
    while (!this.#isOver) {
      const changed = inbox.changed();
      if (inbox.cutSignal.aborted) this.#cancel();
      else this.#pauseIfWaiting();
      await Promise.race([changed, this.#over]);
    }
  }

  #watchForStall(): void {
    const { spec, agent, host } = this.#options;
    const stallMs = spec.stallMs ?? limits.agent.stallMs;
    const check = (): void => {
      const silentMs = this.#recorder.openCalls.length > 0 ? 0 : host.clock.monotonic() - agent.connection.heardAtMs;
      if (silentMs >= stallMs) agent.connection.fail(`said nothing for ${stallMs / 1000} s`);
      else this.#stallTimer = host.clock.after(stallMs - silentMs, check);
    };
    this.#stallTimer = host.clock.after(stallMs, check);
  }

  /** A hand-off doesn't wait for a person. The agent asks again on the next node. */
  #pauseIfWaiting(): void {
    const open = this.#recorder.openCalls;
    const { inbox } = this.#host;
    const waitsForPerson = ({ awaitsPerson = false, state }: TrackedCall): boolean =>
      awaitsPerson && !state?.answer && !inbox.hasAnswer(state?.use.callId ?? "");
    if (inbox.handOff && open.length > 0 && open.every(waitsForPerson)) this.#cancel();
  }

  #pauseIfDue(): void {
    const { inbox, conversation } = this.#host;
    this.#endSupervisions();
    this.#pauseIfWaiting();
    if (this.#recorder.openCalls.length > 0) return;
    this.#host.log.checkpointIfWanted();
    const isReplaced = this.#settingsOf(this.#host) !== this.#settings;
    const hasEnding = endingOf(conversation, inbox.settings) !== undefined;
    if (inbox.handOff || inbox.hasInput || this.#hasReasonToTell || isReplaced || hasEnding) this.#cancel();
  }

  #cancel(): void {
    if (this.#isOver) return;
    const { agent, host } = this.#options;
    this.#recorder.isCancelling = true;
    agent.connection.cancel(agent.conversationId);
    this.#markOver();
    this.#cancelTimer = host.clock.after(limits.agent.cancelMs, () => agent.connection.fail("did not cancel"));
  }

  #whyCancelled(): string {
    const { inbox } = this.#host;
    if (inbox.cutSignal.aborted) return whyCut(this.#host);
    return inbox.handOff ? "the session is moving to another node" : "the session's settings changed";
  }

  /** Prices rise with the size of a request, and the agent reports a sum, so the average request is priced. */
  async #priced(tokens: Tokens | undefined): Promise<Partial<Usage> | undefined> {
    if (!tokens) return undefined;
    const requests = this.#recorder.replies + 1;
    const average = Object.entries(tokens).map(([kind, count]) => [kind, count / requests]);
    const each = await this.#options.price?.(Object.fromEntries(average));
    return { ...tokens, costUsd: each && each * requests };
  }

  async #conclude({ stopReason, usage }: acp.PromptResponse, wasCancelled: boolean): Promise<number | undefined> {
    const { host, spec } = this.#options;
    const recorder = this.#recorder;
    const lastRoundSeq = recorder.lastReplySeq;
    // An agent that answered just as it was cancelled is asked again too: its answer may only be to a refused call.
    recorder.logReply(
      wasCancelled || stopReason === "refusal" ? "interrupted" : String(stopReason),
      await this.#priced(tokensOf(usage)),
    );
    // Agents drop what was under way from their own history, so the last round is told again.
    if (wasCancelled) return lastRoundSeq > 0 ? lastRoundSeq - 1 : undefined;
    if (stopReason === "refusal") throw new ModelError("agent_failed", `The agent ${spec.name} refused to go on.`);
    if (stopReason === "max_tokens" || stopReason === "max_turn_requests")
      host.log.append(notice("cut_off", `The agent ${spec.name} ran into a limit of its own. /continue goes on.`));
    else if (!recorder.hasSpoken)
      host.log.append(notice("empty_reply", `The agent ${spec.name} ended without a reply.`));
    return host.conversation.head;
  }
}
