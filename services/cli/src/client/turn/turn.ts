import { once } from "node:events";
import type { Client, FollowOptions } from "@baton/client";
import { type Attachment, CreateRequest, type DoneReason_Value, type Event, hasCode, type Node } from "@baton/protocol";
import type { SessionFlags } from "../../session-flags.ts";
import { completeFromSnapshots, sessionRequest, startSession } from "../session/start-session.ts";
import type { LocalFile } from "./input.ts";
import type { PromptOptions } from "./prompt-options.ts";

export interface Prompt {
  text: string;
  files: LocalFile[];
  key: string;
  unattended: boolean;
  headers: Record<string, string>;
  options?: PromptOptions;
}

/** Longer than a command gets between SIGTERM and SIGKILL. A node that takes longer is probably away. */
const stopGraceMs = 5000;

/** Follows one prompt, from sending it until its turn ends. */
export class Turn {
  sessionId = "";
  /** Undefined until it ends, and if it was asked to stop and its node never answered. */
  reason?: DoneReason_Value;
  /** For each call that was denied because nobody could be asked, the rules that would allow it. */
  readonly denied: string[][] = [];
  readonly #client: Client;
  readonly #prompt: Prompt;
  readonly #giveUp = new AbortController();
  readonly #rules = new Map<string, string[]>();
  /** By call. */
  #childIds = new Map<string, string>();
  readonly #stopping = new AbortController();

  constructor(client: Client, prompt: Prompt) {
    this.#client = client;
    this.#prompt = prompt;
  }

  async *events(flags: SessionFlags, home: string, { onConnection }: FollowOptions = {}): AsyncGenerator<Event> {
    const { text, key, unattended, headers, options } = this.#prompt;
    const { signal } = this.#giveUp;
    // An upload may be long, and nothing runs until it is over.
    const prepared = await Promise.race([this.#prepare(flags, home), once(this.#stopping.signal, "abort")]);
    if (this.#stopping.signal.aborted) {
      this.reason = "stopped";
      return;
    }
    const request = { ...prepared, ...options, text, key, unattended };
    try {
      for await (const event of this.#client.run(request, { signal, onConnection, headers })) yield this.#note(event);
      if (unattended) await this.#noteSubagentDenials();
    } catch (error) {
      // A prompt that is stopped in the queue has no turn, and so no `done`.
      if (this.#stopping.signal.aborted && hasCode(error, "conflict")) this.reason = "stopped";
      else if (!signal.aborted) throw error;
    }
  }

  /** Ends this prompt's turn and no other, whether it runs or waits. */
  stop(): void {
    if (this.#stopping.signal.aborted) return;
    this.#stopping.abort();
    setTimeout(() => this.#giveUp.abort(), stopGraceMs).unref();
    if (this.sessionId) this.#sendStop();
  }

  async #prepare(flags: SessionFlags, home: string): Promise<{ session: CreateRequest; attachments: Attachment[] }> {
    const { files, key } = this.#prompt;
    const client = this.#client;
    if (files.length === 0 && flags.send === undefined) {
      const session = sessionRequest(flags, home);
      session.resumeSessionId &&= await completeFromSnapshots(client, session.resumeSessionId, home);
      return { session, attachments: [] };
    }
    const { id } = await startSession(client, flags, home, { key });
    const attachments = await Promise.all(files.map((file) => client.attach(id, file)));
    return { session: CreateRequest.create({ resumeSessionId: id }), attachments };
  }

  #note(event: Event): Event {
    if (!this.sessionId) {
      this.sessionId = event.sessionId;
      if (this.#stopping.signal.aborted) this.#sendStop();
    }
    if (event.type === "done") this.reason = event.reason;
    if (event.type === "subagent_started") this.#childIds.set(event.callId, event.childId);
    // What the other attempts were denied has no bearing on the result.
    if (event.type === "tool_result" && event.winningVerdict)
      this.#childIds = new Map([...this.#childIds].filter(([callId]) => callId === event.callId));
    this.#noteDenial(event);
    return event;
  }

  #noteDenial(event: Event): void {
    if (event.type === "approval_requested") this.#rules.set(event.callId, event.rules);
    const rules = event.type === "answered" && !event.itemId && this.#rules.get(event.answer?.callId ?? "");
    if (rules) this.denied.push(rules);
  }

  /** A subagent's denied calls are only in its own log. A subagent that never started has none. */
  async #noteSubagentDenials(): Promise<void> {
    for (const id of this.#childIds.values()) {
      const child = await this.#client.archive(id).catch((error) => {
        if (!hasCode(error, "not_found")) throw error;
      });
      for (const record of child?.records ?? []) this.#noteDenial(record);
    }
  }

  #sendStop(): void {
    const { text, key } = this.#prompt;
    const { signal } = this.#giveUp;
    // Sending the prompt again with the same key returns its first receipt, which has its id.
    this.#client
      .act(this.sessionId, { $case: "say", value: { text } }, { key, signal })
      .then(({ itemId }) => this.#client.act(this.sessionId, { $case: "stop", value: { itemId } }, { signal }))
      .catch((error) => this.#giveUp.abort(error));
  }
}

/** Names the flags that would have let these calls run, among those that the session's node takes. */
export async function adviseOnDenied(client: Client, { denied, sessionId }: Turn): Promise<string> {
  const quoted = (rule: string): string => `--allow '${rule.replaceAll("'", "'\\''")}'`;
  const flags = denied.every((rules) => rules.length > 0) ? [...new Set(denied.flat())].map(quoted) : [];
  const calls = denied.length === 1 ? "A call was" : `${denied.length} calls were`;
  const node = await nodeOf(client, sessionId).catch(() => undefined);
  const cap = node?.maxPermissions ?? "full";
  const ways = [flags.join(" "), cap === "full" ? "--permissions full" : ""].filter(Boolean);
  const advice = ways.length > 0 ? `Pass ${ways.join(", or ")}.` : "Run it at a terminal.";
  const limit = cap === "full" ? "" : ` ${node?.name} allows at most --permissions ${cap}.`;
  return `${calls} denied, with no terminal to ask at. ${advice}${limit}`;
}

async function nodeOf({ api }: Client, sessionId: string): Promise<Node | undefined> {
  const [{ node }, { nodes }] = await Promise.all([api.sessions.get({ sessionId }), api.nodes.list({})]);
  return nodes.find(({ name }) => name === node);
}
