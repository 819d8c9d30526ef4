import { EventEmitter, once } from "node:events";
import * as acp from "@agentclientprotocol/sdk";
import type { Client } from "@baton/client";
import { batonHome } from "@baton/config/home";
import {
  BatonError,
  type Event,
  hasCode,
  isHidden,
  messageOf,
  type Pending,
  type SeqRange,
  type Session,
} from "@baton/protocol";
import { agentCommandsOf, parseInput, slashCommands } from "@baton/transcript";
import { Turn } from "../../client/turn/turn.ts";
import { ask, type Editor } from "./ask.ts";
import { readPrompt } from "./content.ts";
import { chunk, Updates } from "./updates.ts";

interface Options extends Editor {
  client: Client;
  cwd: string;
  /** The editor has the records up to here. */
  after: number;
}

/** The others need a turn to be open, when editors send nothing, or have a control of the editor's own. */
const offeredCommands = ["continue", "move", "agent", "model", "permissions", "title", "compact", "usage"];

/** A session as one editor sees it. One watch shows everything, including turns that began in another client. */
export class OpenSession {
  readonly #options: Options;
  readonly #updates: Updates;
  readonly #closed = new AbortController();
  readonly #progress = new EventEmitter().setMaxListeners(0);
  /** The editor's own prompts that have not ended. It has shown their text itself. */
  readonly #turns = new Map<Turn, string>();
  readonly #asking = new Map<string, AbortController>();
  #shownSeq: number;
  #commandNames = "";
  #pending: readonly Pending[] = [];

  constructor(options: Options) {
    this.#options = options;
    this.#updates = new Updates(options.cwd, Boolean(options.capabilities.session?.notices));
    this.#shownSeq = options.after;
    this.#follow().catch((error) => this.#closed.abort(error));
  }

  /** Resolves once the editor has been sent the records up to `seq`. */
  async shown(seq: number): Promise<void> {
    const { signal } = this.#closed;
    while (this.#shownSeq < seq) await once(this.#progress, "shown", { signal }).catch(() => signal.throwIfAborted());
  }

  async prompt(blocks: readonly acp.ContentBlock[]): Promise<acp.StopReason> {
    const { client, sessionId, cwd } = this.#options;
    const { text, files } = readPrompt(blocks, cwd);
    const command = slashCommands.find(({ name }) => name === /^\/([a-z]+)(\s|$)/.exec(text)?.[1]);
    const input = command && parseInput(text);
    const kind = input && "action" in input ? input.action.kind : undefined;
    if (command && kind?.$case !== "say") {
      await this.#send(chunk("agent_message", (await client.send(sessionId, text)).message));
      return "end_turn";
    }
    const said = kind?.$case === "say" ? kind.value.text : text;
    const turn = new Turn(client, { text: said, files, key: crypto.randomUUID(), unattended: false, headers: {} });
    this.#turns.set(turn, said);
    let problem = "The turn failed.";
    try {
      for await (const event of turn.events({ session: sessionId }, batonHome())) {
        if (event.type === "error") problem = event.message;
        if (event.type === "done") await this.shown(event.seq);
      }
    } finally {
      this.#turns.delete(turn);
    }
    if (turn.reason === "failed") throw new BatonError("internal", problem);
    if (turn.reason === "completed") return "end_turn";
    return !turn.reason || turn.reason === "stopped" ? "cancelled" : "max_turn_requests";
  }

  /** Stops the editor's own prompts, or else the turn that it is watching. */
  cancel(): void {
    const { client, sessionId } = this.#options;
    for (const turn of this.#turns.keys()) turn.stop();
    if (this.#turns.size === 0)
      client.act(sessionId, { $case: "stop", value: {} }).catch((error) => this.#report(error));
  }

  close(): void {
    this.#closed.abort(new BatonError("conflict", "The editor closed this session. Its turn goes on."));
  }

  async #follow(): Promise<void> {
    const { client, sessionId, after } = this.#options;
    let head: number | undefined;
    let hidden: readonly SeqRange[] = [];
    for await (const event of client.watch(sessionId, { after, signal: this.#closed.signal })) {
      if (event.type === "session_updated" && event.session) {
        await this.#offerCommands(event.session);
        ({ head, hidden, pending: this.#pending } = event.session);
      }
      const updates = isHidden(hidden, event.seq) ? [] : this.#updates.of(event);
      if (!this.#isOwnPrompt(event)) await this.#send(updates);
      this.#shownSeq = Math.max(this.#shownSeq, event.seq);
      this.#progress.emit("shown");
      // The editor must have a call before it is asked about it.
      if (this.#shownSeq >= (head ?? 0)) this.#askAboutPending();
    }
  }

  #isOwnPrompt(event: Event): boolean {
    return event.type === "user_message" && [...this.#turns.values()].includes(event.text);
  }

  /** An editor may refuse a command that it was not offered. An outside agent lists its own once it has started. */
  async #offerCommands(session: Session): Promise<void> {
    const commands = [
      ...slashCommands.filter(({ name }) => offeredCommands.includes(name)),
      ...agentCommandsOf(session),
    ];
    const names = commands.map(({ name }) => name).join();
    if (names === this.#commandNames) return;
    this.#commandNames = names;
    const availableCommands = commands.map(({ name, about, args }) => ({
      name,
      description: about,
      input: args ? { hint: args } : undefined,
    }));
    await this.#send([{ sessionUpdate: "available_commands_update", availableCommands }]);
  }

  #askAboutPending(): void {
    for (const [callId, asking] of this.#asking) {
      if (this.#pending.some((call) => call.callId === callId)) continue;
      asking.abort();
      this.#asking.delete(callId);
    }
    for (const call of this.#pending.filter(({ callId }) => !this.#asking.has(callId))) {
      const asking = new AbortController();
      this.#asking.set(call.callId, asking);
      this.#settle(call, asking.signal).catch((error) => {
        // Another window may have answered first.
        if (!asking.signal.aborted && !hasCode(error, "conflict")) this.#report(error);
      });
    }
  }

  async #settle(call: Pending, signal: AbortSignal): Promise<void> {
    const { client, sessionId } = this.#options;
    const answer = await ask(call, this.#options, signal);
    if (answer && !signal.aborted)
      await client.act(sessionId, { $case: "answer", value: { ...answer, callId: call.callId } });
  }

  #report(error: unknown): void {
    this.#send(this.#updates.aside(messageOf(error))).catch(() => this.close());
  }

  async #send(updates: readonly acp.SessionUpdate[]): Promise<void> {
    const { editor, sessionId } = this.#options;
    for (const update of updates) await editor.notify(acp.methods.client.session.update, { sessionId, update });
  }
}
