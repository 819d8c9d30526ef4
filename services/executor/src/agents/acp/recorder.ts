import { isDeepStrictEqual } from "node:util";
import type * as acp from "@agentclientprotocol/sdk/unstable";
import { type CallState, type Host, type Log, newCallId, notice, resultOf } from "@baton/agent";
import {
  type AgentCommand,
  type Attachment,
  type EventBody,
  GrowingText,
  limits,
  noUsage,
  type Task,
  type ToolResult_Status,
  type Usage,
} from "@baton/protocol";
import type { OutsideTools } from "@baton/tools";
import {
  blocksIn,
  contentTextOf,
  type Described,
  describeCall,
  diffOf,
  merge,
  type Reported,
  rawOutputOf,
  shortened,
  terminalOutputIn,
  textOfBlock,
} from "./calls.ts";
import type { RunningAgent } from "./running-agent.ts";
import type { AgentSpec } from "./spec.ts";

export interface TrackedCall {
  reported: Reported;
  /** Set once the call is in the log. */
  state?: CallState;
  /** The summaries under which a person has approved it. */
  approved: Set<string>;
  /** It is held up by Baton, and has not begun. */
  awaitsPermission: boolean;
  /** A person has yet to decide. Unlike `awaitsPermission`, this may be so for a call that has begun. */
  awaitsPerson?: boolean;
  sinceMs: number;
  terminalOutput: string;
  /** How much output watchers have been sent. */
  shownChars: number;
}

interface Options {
  host: Host;
  spec: AgentSpec;
  agent: RunningAgent;
  tools: OutsideTools;
  /** PROVIDER/MODEL, if Baton gave the agent its model. */
  model: string;
  onCallEnd(): void;
}

const taskStatuses = { pending: "pending", in_progress: "in_progress", completed: "done" } as const;
const emptyReply = (): Record<"text_delta" | "thinking", GrowingText> => ({
  text_delta: new GrowingText(),
  thinking: new GrowingText(),
});

/** Turns the updates of one prompt into the records that Baton's own agent would have written. */
export class Recorder {
  /** The turn's log. Any record retracts the text that watchers have been shown, so this one logs that text first. */
  readonly log: Log;
  /** The `seq` of the newest reply that was logged here. */
  lastReplySeq = 0;
  replies = 0;
  /** Some reply so far has had text. */
  hasSpoken = false;
  /** The agent has ended what was running because it was told to cancel. */
  isCancelling = false;
  readonly #options: Options;
  readonly #calls = new Map<string, TrackedCall>();
  readonly #ended = new Set<string>();
  #reply = emptyReply();
  #replyChars = { text_delta: 0, thinking: 0 };
  #messageId?: string | null;
  #replyStartedMs: number;
  #firstTokenMs = 0;
  /** Further calls belong to the newest reply, since none of its calls has ended. */
  #roundIsOpen = false;
  #commands?: AgentCommand[];
  #asides = 0;
  #committedSeq: number;

  constructor(options: Options) {
    const { log, clock, conversation } = options.host;
    this.#options = options;
    this.#replyStartedMs = clock.monotonic();
    this.#committedSeq = conversation.head;
    const flushed = (): Log => {
      if (this.#hasText) this.logReply("continued");
      return log;
    };
    this.log = {
      append: (...bodies): void => flushed().append(...bodies),
      appendWithMemory: (...bodies): void => flushed().appendWithMemory(...bodies),
      appendWithFiles: (bodies, changed): void => flushed().appendWithFiles(bodies, changed),
      checkpointIfWanted: (): void => {
        if (options.host.inbox.wantsCheckpoint) flushed().checkpointIfWanted();
      },
      commit: (): Promise<void> => log.commit(),
      finish: (...bodies): Promise<boolean> => log.finish(...bodies),
      markHandled: (ids): void => log.markHandled(ids),
    };
  }

  /** Calls that are in the log and have no result. */
  get openCalls(): TrackedCall[] {
    return [...this.#calls.values()].filter(({ state }) => state && !state.result);
  }

  update(update: acp.SessionUpdate): Promise<void> | undefined {
    this.#logCommands();
    switch (update.sessionUpdate) {
      case "agent_message_chunk":
      case "agent_thought_chunk":
        this.#addText(update.sessionUpdate === "agent_message_chunk" ? "text_delta" : "thinking", update);
        return undefined;
      case "tool_call":
        return this.#followCall(this.track(update), update);
      case "tool_call_update":
        // A call that Baton denied has its result already.
        return this.#hasResult(update.toolCallId) ? undefined : this.#followCall(this.track(update), update);
      case "plan": {
        const tasks = update.entries
          .slice(0, 100)
          .map(({ content, status }): Task => ({ text: content.slice(0, 500), status: taskStatuses[status] }));
        return this.#logAside({ type: "tasks_updated", tasks });
      }
      case "notice": {
        const text = [update.title, update.description].filter(Boolean).join(": ");
        return this.#logAside(notice("agent", shortened(text, limits.agent.stderrChars)));
      }
      default:
        return undefined;
    }
  }

  /** The call with that id. What `update` says of it is noted, if it is new or `revise` is set. */
  track(reported: acp.ToolCallUpdate, revise = true): TrackedCall {
    const { toolCallId, ...update } = this.#options.spec.reviseCall?.(reported) ?? reported;
    let call = this.#calls.get(toolCallId);
    if (call && !call.state?.result) {
      if (revise) call.reported = merge(call.reported, update);
      return call;
    }
    if (this.#calls.size >= limits.agent.maxOpenCalls || this.#ended.size >= limits.agent.maxCalls)
      throw new Error("flooded its output with calls");
    const sinceMs = this.#options.host.clock.monotonic();
    call = {
      reported: update,
      approved: new Set(),
      awaitsPermission: false,
      sinceMs,
      terminalOutput: "",
      shownChars: 0,
    };
    this.#calls.set(toolCallId, call);
    this.#ended.delete(toolCallId);
    return call;
  }

  /** Logs the call, unless it is in the log. Agents announce a call before they know its input, so this comes later. */
  logCall(call: TrackedCall, described?: Pick<Described, "name" | "input">): CallState {
    if (call.state) return call.state;
    const { host, spec, tools } = this.#options;
    const { name, input } = described ?? describeCall(call.reported, tools);
    if (this.#hasText || !this.#roundIsOpen) this.logReply("continued");
    const callId = newCallId(host.random);
    host.log.append({
      type: "tool_use_start",
      callId,
      name,
      input,
      problem: "",
      opaque: "",
      setup: false,
      agent: spec.name,
    });
    this.#roundIsOpen = true;
    call.state = host.conversation.open.get(callId) as CallState;
    return call.state;
  }

  /** Forgets a call that has its result. */
  retire(call: TrackedCall): void {
    for (const [id, each] of this.#calls) {
      if (each !== call) continue;
      this.#calls.delete(id);
      this.#ended.add(id);
    }
    this.#roundIsOpen = false;
    this.#asides = 0;
    this.#replyStartedMs = this.#options.host.clock.monotonic();
    this.#options.agent.connection.noteProgress();
    this.#options.onCallEnd();
  }

  /** Gives a result to each call that the agent left without one. */
  closeCalls(status: "cancelled" | "unknown", why: string): void {
    for (const call of this.openCalls) {
      const state = call.state as CallState;
      const soFar = this.#outputOf(call);
      if (call.awaitsPermission) this.log.append(resultOf(state, "cancelled", `Not run: ${why}.`));
      else this.#logResult(call, status, `${soFar && `${soFar}\n`}It may have run fully or in part: ${why}.`);
    }
  }

  /** Logs the text so far as a reply. */
  logReply(finishReason: string, usage?: Partial<Usage>): void {
    const { host, spec, agent, model } = this.#options;
    const nowMs = host.clock.monotonic();
    // An agent doesn't know the prices of a model that Baton gave it.
    const costUsd = model ? usage?.costUsd : agent.takeCostUsd();
    const isLast = finishReason !== "continued";
    host.log.append({
      type: "assistant_message",
      // A login may have come in two chunks.
      text: agent.redact(this.#reply.text_delta.text),
      thinking: agent.redact(this.#reply.thinking.text),
      usage: isLast || costUsd ? { ...noUsage, ...usage, costUsd } : undefined,
      model: model || `${spec.name}/${agent.model ?? "default"}`,
      agent: spec.name,
      finishReason,
      opaque: "",
      durationMs: nowMs - this.#replyStartedMs,
      firstTokenMs: this.#firstTokenMs,
      cutOff: finishReason === "max_tokens",
    });
    this.replies++;
    this.hasSpoken ||= this.#reply.text_delta.text.trim() !== "";
    this.lastReplySeq = host.conversation.head;
    this.#reply = emptyReply();
    this.#replyChars = { text_delta: 0, thinking: 0 };
    this.#replyStartedMs = nowMs;
    this.#firstTokenMs = 0;
    this.#roundIsOpen = false;
  }

  /** Keeps the start of a reply that will not be finished. A flood is not worth keeping. */
  logUnfinishedReply(): void {
    const { text_delta, thinking } = this.#replyChars;
    if (text_delta > 0 && text_delta + thinking <= limits.maxReplyChars) this.logReply("continued");
    this.#reply = emptyReply();
    this.#replyChars = { text_delta: 0, thinking: 0 };
  }

  #hasResult(toolCallId: string): boolean {
    return this.#ended.has(toolCallId) || this.#calls.get(toolCallId)?.state?.result !== undefined;
  }

  get #hasText(): boolean {
    return this.#replyChars.text_delta + this.#replyChars.thinking > 0;
  }

  #addText(type: "text_delta" | "thinking", { content, messageId }: acp.ContentChunk): void {
    const { host } = this.#options;
    const offset = this.#replyChars[type];
    let text = textOfBlock(content);
    if (!text) return;
    if (type === "text_delta") {
      if (offset > 0 && messageId && this.#messageId && messageId !== this.#messageId) text = `\n\n${text}`;
      this.#messageId = messageId;
    }
    this.#replyChars[type] += text.length;
    if (this.#replyChars.text_delta + this.#replyChars.thinking > limits.maxReplyChars)
      throw new Error(`flooded its output: its reply passed ${limits.maxReplyChars >> 20} MiB`);
    this.#firstTokenMs ||= host.clock.monotonic() - this.#replyStartedMs;
    this.#reply[type].add(text);
    host.emit({ type, text, offset });
  }

  #logCommands(): void {
    const { agent, host } = this.#options;
    const { commands } = agent;
    if (!commands || commands === this.#commands) return;
    this.#commands = commands;
    if (!isDeepStrictEqual(commands, host.conversation.agentCommands))
      this.#logAside({ type: "agent_commands", commands });
  }

  #logAside(body: EventBody): undefined {
    if (++this.#asides > limits.agent.maxAsides) throw new Error("flooded its output");
    this.log.append(body);
  }

  /** Makes an agent that writes faster than the log is stored wait for it. */
  #keepUp(): Promise<void> | undefined {
    const { conversation, log } = this.#options.host;
    if (conversation.head - this.#committedSeq < limits.agent.maxUncommitted) return undefined;
    this.#committedSeq = conversation.head;
    return log.commit();
  }

  async #followCall(call: TrackedCall, update: Reported): Promise<void> {
    const { host, spec, tools } = this.#options;
    const { status = "pending" } = call.reported;
    const hasEnded = status === "completed" || status === "failed";
    const { hasSideEffects } = describeCall(call.reported, tools);
    // Agents report a call as in progress before they ask, so that is a start only for one that may not ask.
    const hasStarted = hasSideEffects && (status === "completed" || !spec.asksFirst);
    if (status === "pending" && !hasStarted) return;
    // The agent's request was cancelled, and `closeCalls` gives the reason.
    if (status === "failed" && call.awaitsPermission && this.isCancelling) return;
    const { use, startedOn } = this.logCall(call);
    if (hasStarted && startedOn === undefined && !call.awaitsPermission)
      this.log.appendWithMemory({ type: "call_started", callId: use.callId });
    this.#showOutput(call, use.callId, terminalOutputIn(update));
    if (hasEnded) {
      const images = blocksIn(call.reported).flatMap((block) => (block.type === "image" ? [block] : []));
      const stored = await Promise.all(
        images
          .slice(0, limits.maxAttachments)
          .map(({ data, mimeType }) =>
            host.storeImage({ name: "image", mediaType: mimeType, bytes: Buffer.from(data, "base64") }),
          ),
      );
      const failure = this.isCancelling ? "cancelled" : "error";
      this.#logResult(call, status === "completed" ? "success" : failure, this.#outputOf(call), stored);
      this.retire(call);
    }
    await this.#keepUp();
  }

  /** Output comes in parts to be joined, or as content that grows. */
  #showOutput(call: TrackedCall, callId: string, part: string): void {
    const { terminalOutput, shownChars, reported } = call;
    const joined = terminalOutput + part;
    call.terminalOutput = joined.length > 2 * limits.toolOutputBytes ? keepEnds(joined) : joined;
    if (shownChars >= limits.liveOutputBytes || reported.status !== "in_progress") return;
    const grown = part || (terminalOutput || !call.state?.startedOn ? "" : contentTextOf(reported).slice(shownChars));
    const text = grown.slice(0, limits.liveOutputBytes);
    call.shownChars += text.length;
    if (text) this.#options.host.emit({ type: "tool_output", callId, text });
  }

  #outputOf({ terminalOutput, reported }: TrackedCall): string {
    return this.#options.agent.redact(terminalOutput || shortened(contentTextOf(reported) || rawOutputOf(reported)));
  }

  #logResult(call: TrackedCall, status: ToolResult_Status, output: string, images: Attachment[] = []): void {
    const { host, tools } = this.#options;
    const state = call.state as CallState;
    if (state.result) return;
    const diff = status === "success" ? diffOf(call.reported, tools) : "";
    const result = {
      ...resultOf(state, status, output),
      diff,
      images,
      durationMs: host.clock.monotonic() - call.sinceMs,
    };
    // An agent may write more than it says, so only a scan can tell what changed.
    if (describeCall(call.reported, tools).hasSideEffects) this.log.appendWithFiles([result]);
    else this.log.append(result);
  }
}

function keepEnds(text: string): string {
  const half = limits.toolOutputBytes / 2;
  return `${text.slice(0, half)}\n[Output left out.]\n${text.slice(-half)}`;
}
