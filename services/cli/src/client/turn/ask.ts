import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "@baton/client";
import { type Answer, BatonError, hasCode, type Pending, type Session, safeText } from "@baton/protocol";
import { showsDiff } from "@baton/transcript";
import { note, paint, type Style } from "../output/output.ts";

export const atTerminal = Boolean(process.stdin.isTTY && process.stderr.isTTY);

const typeAheadMs = 50;

/** Undefined at the end of input. The terminal edits the line itself, so Ctrl-C stays a signal. */
export async function askLine(prompt: string, signal?: AbortSignal): Promise<string | undefined> {
  const lines = createInterface({ input: process.stdin, terminal: false, signal });
  // Lines typed before the question was shown can't be meant for it.
  await sleep(typeAheadMs, undefined, { signal });
  if (process.stdin.readableEnded) return undefined;
  process.stderr.write(prompt);
  const { value } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  signal?.throwIfAborted();
  if (value === undefined) note("");
  return value?.trim();
}

/** Returns only if the user agrees, or did beforehand with --yes. */
export async function confirm(consequence: string, yes: boolean | undefined): Promise<void> {
  if (yes) return;
  if (!atTerminal) throw new BatonError("invalid", `${consequence} Add --yes to go ahead.`);
  note(consequence);
  const reply = await askLine("Go ahead? [y/N] ");
  if (!/^y(es)?$/i.test(reply ?? "")) throw new BatonError("conflict", "Nothing was changed.");
}

const diffStyles: Record<string, Style> = { "+": "green", "-": "red", "@": "dim" };
const decisions = { y: "once", s: "session", a: "always", n: "deny" } as const;

async function askApproval({ summary, rules }: Pending, signal: AbortSignal): Promise<Partial<Answer>> {
  note("\nAllow this?");
  for (const line of safeText(summary).split("\n")) {
    const style = showsDiff(summary) ? diffStyles[line.charAt(0)] : undefined;
    process.stderr.write(`    ${style ? paint(style, line, process.stderr) : line}\n`);
  }
  if (rules.length > 0) note(`"Session" and "always" allow ${rules.join(", ")}.`);
  const choices = `[y]es, ${rules.length > 0 ? "[s]ession, [a]lways, " : ""}[n]o [WHY]: `;
  for (;;) {
    const reply = (await askLine(choices, signal)) ?? "n";
    const [, word, why = ""] = /^(y|yes|s|session|a|always|n|no)(?:(?<=^no?),?\s+(.*))?$/i.exec(reply) ?? [];
    if (word) return { decision: decisions[word.charAt(0).toLowerCase() as keyof typeof decisions], why };
  }
}

async function askQuestions({ questions }: Pending, signal: AbortSignal): Promise<Partial<Answer>> {
  const replies = [];
  for (const { text, options, multiple } of questions) {
    note(["", text, ...options.map((option, index) => `  ${index + 1}. ${option}`)].join("\n"));
    const prompt = options.length === 0 ? "Answer: " : `${multiple ? "Numbers" : "A number"}, or your own answer: `;
    let reply: string | undefined = "";
    while (reply === "") reply = await askLine(prompt, signal);
    if (reply === undefined) return { decision: "deny" };
    replies.push({ values: [reply] });
  }
  return { decision: "reply", replies };
}

/** Puts a session's waiting calls to the person at the terminal, one at a time. */
export class Asker {
  readonly #client: Client;
  readonly #answered = new Set<string>();
  #open?: { callId: string; abort: AbortController };

  constructor(client: Client) {
    this.#client = client;
  }

  follow({ id, pending }: Session): void {
    if (pending.some(({ callId }) => callId === this.#open?.callId)) return;
    this.close("Settled elsewhere.");
    // A call that was approved may ask again after a failover.
    for (const callId of this.#answered) {
      if (!pending.some((call) => call.callId === callId)) this.#answered.delete(callId);
    }
    const call = pending.find(({ callId }) => !this.#answered.has(callId));
    if (call) void this.#ask(id, call);
  }

  close(why = ""): void {
    if (this.#open && !this.#answered.has(this.#open.callId)) note(why && `\n${why}`);
    this.#open?.abort.abort();
    this.#open = undefined;
  }

  async #ask(sessionId: string, call: Pending): Promise<void> {
    const { callId } = call;
    const abort = new AbortController();
    this.#open = { callId, abort };
    while (!abort.signal.aborted) {
      try {
        const answer = await (call.kind === "approval" ? askApproval : askQuestions)(call, abort.signal);
        this.#answered.add(callId);
        await this.#client.act(sessionId, { $case: "answer", value: { ...answer, callId } });
        return;
      } catch (error) {
        if (abort.signal.aborted || hasCode(error, "conflict")) return;
        if (!hasCode(error, "invalid", "unavailable")) throw error;
        this.#answered.delete(callId);
        note(error.message);
      }
    }
  }
}
