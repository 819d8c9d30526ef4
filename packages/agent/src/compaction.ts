import { type Message, ModelError } from "@baton/protocol";
import { estimateTokens, type Unit } from "./history.ts";
import type { Host } from "./host.ts";
import { summaryPrompt } from "./prompts.ts";

/** Shares of the context window. What is left above `full` is for the reply, the tools and the estimate's error. */
const share = { full: 0.75, kept: 0.2, summarised: 0.5 };

export function isNearlyFull({ conversation, model }: Host): boolean {
  return conversation.history.tokens > model().contextWindow * share.full;
}

/**
 * The oldest units, to be summarised so that at most `keptTokens` stay. What the user has said in this turn and the
 * model has not answered always stays.
 */
function unitsToSummarise(units: readonly Unit[], keptTokens: number, turnSeq: number): Unit[] {
  const lastRound = units.findLastIndex(({ kind }) => kind === "round");
  const unanswered = units.findIndex(({ kind, seq }, index) => index > lastRound && kind === "said" && seq >= turnSeq);
  let cut = unanswered < 0 ? units.length : unanswered;
  let kept = units.slice(cut).reduce((sum, { tokens }) => sum + tokens, 0);
  for (let unit = units[cut - 1]; unit && kept + unit.tokens <= keptTokens; unit = units[--cut - 1])
    kept += unit.tokens;
  const old = units.slice(0, cut);
  return old.some(({ kind }) => kind === "round" || kind === "said") ? old : [];
}

function clip(text: string, maxTokens: number): string {
  const tokens = estimateTokens(text);
  if (tokens <= maxTokens) return text;
  const half = Math.floor((text.length * maxTokens) / tokens / 2);
  return `${text.slice(0, half)}\n[…]\n${text.slice(text.length - half)}`;
}

function render(message: Message, maxToolTokens: number): string {
  if (message.role === "user") return `USER: ${message.text}`;
  if (message.role === "tool")
    return `RESULT${message.isError ? " (failed)" : ""}: ${clip(message.output, maxToolTokens)}`;
  const calls = message.calls.map(({ name, input }) => `\nCALL ${name} ${clip(JSON.stringify(input), maxToolTokens)}`);
  return `AGENT: ${message.text}${calls.join("")}`;
}

/** Plain text, so that the request is valid for any model. Tools' text is cut before anything that was said. */
function transcriptOf(units: readonly Unit[], maxTokens: number): string {
  const messages = units.flatMap((unit) => unit.messages);
  const maxToolTokens = Math.max(maxTokens / messages.length, 100);
  return clip(messages.map((message) => render(message, maxToolTokens)).join("\n\n"), maxTokens);
}

/** Logs a summary in place of the older units. False if there are none. `asked` keeps nothing that it need not. */
export async function compact(host: Host, cause: "full" | "overflow" | "asked"): Promise<boolean> {
  const { conversation, inbox, log } = host;
  const { history } = conversation;
  const model = host.model();
  // After an overflow the real window is known to be smaller than what was sent.
  const window = cause === "overflow" ? Math.min(model.contextWindow, history.tokens) : model.contextWindow;
  const turnSeq = conversation.turnOpen ? conversation.turnSeq : Number.POSITIVE_INFINITY;
  const old = unitsToSummarise(history.units, cause === "asked" ? 0 : window * share.kept, turnSeq);
  const last = old.at(-1);
  if (!last) return false;

  const startedMs = performance.now();
  const text = `<conversation>\n${transcriptOf(old, Math.max(window * share.summarised, 2000))}\n</conversation>`;
  const reply = await model.reply({
    system: summaryPrompt,
    messages: [{ role: "user", text, images: [] }],
    tools: [],
    signal: inbox.stopSignal,
    loadImage: host.loadImage,
    onText: () => {},
    onThinking: () => {},
    onRetry: (retry) => log.append({ type: "retry", ...retry }),
  });
  const summary = reply.text.trim();
  if (!summary) throw new ModelError("model_refused", "The model's summary was empty, so nothing was compacted.");
  const durationMs = performance.now() - startedMs;
  log.append({ type: "compacted", summary, throughSeq: last.seq, usage: reply.usage, model: model.name, durationMs });
  return true;
}

/** A compaction that fails is reported, and the session goes on as it was. */
export async function tryCompact(host: Host, cause: "full" | "asked"): Promise<void> {
  try {
    if ((await compact(host, cause)) || cause === "full") return;
    host.log.append({ type: "notice", code: "compaction", message: "There is nothing to compact." });
  } catch (error) {
    if (error instanceof ModelError) host.log.append({ type: "notice", code: "compaction", message: error.message });
    else if (!host.inbox.stopSignal.aborted) throw error;
  }
}
