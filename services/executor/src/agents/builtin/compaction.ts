import { type Host, notice, renderUnits, type Unit } from "@baton/agent";
import { type Model, ModelError } from "@baton/protocol";
import { summaryPrompt } from "./prompts.ts";

/** Shares of the context window. What is left above `full` is for the reply, the tools and the estimate's error. */
const share = { full: 0.75, kept: 0.2, summarised: 0.5 };

export async function isNearlyFull({ conversation, inbox }: Host, model: Model): Promise<boolean> {
  return conversation.history.tokens > (await model.contextWindow(inbox.stopSignal)) * share.full;
}

/**
 * The oldest units, to be summarised so that at most `keptTokens` stay. What the user has said in this turn and the
 * model has not answered always stays.
 */
function unitsToSummarise(units: readonly Unit[], keptTokens: number, turnSeq: number): Unit[] {
  const lastRound = units.findLastIndex(({ kind }) => kind === "round");
  const unanswered = units.findIndex(({ kind, seq }, index) => index > lastRound && kind === "user" && seq >= turnSeq);
  let cut = unanswered < 0 ? units.length : unanswered;
  let kept = units.slice(cut).reduce((sum, { tokens }) => sum + tokens, 0);
  for (let unit = units[cut - 1]; unit && kept + unit.tokens <= keptTokens; unit = units[--cut - 1])
    kept += unit.tokens;
  const old = units.slice(0, cut);
  return old.some(({ kind }) => kind === "round" || kind === "user") ? old : [];
}

/** Logs a summary in place of the older units. False if there are none. `asked` summarises all that it can. */
export async function compact(host: Host, model: Model, cause: "full" | "overflow" | "asked"): Promise<boolean> {
  const { conversation, inbox, log } = host;
  const { history } = conversation;
  const stated = await model.contextWindow(inbox.stopSignal);
  // After an overflow the real window is known to be smaller than what was sent.
  const window = cause === "overflow" ? Math.min(stated, history.tokens) : stated;
  const turnSeq = conversation.turnOpen ? conversation.turnSeq : Number.POSITIVE_INFINITY;
  const old = unitsToSummarise(history.units, cause === "asked" ? 0 : window * share.kept, turnSeq);
  const last = old.at(-1);
  if (!last) return false;

  const startedMs = host.clock.monotonic();
  const text = `<conversation>\n${renderUnits(old, Math.max(window * share.summarised, 2000))}\n</conversation>`;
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
  const durationMs = host.clock.monotonic() - startedMs;
  log.append({ type: "compacted", summary, throughSeq: last.seq, usage: reply.usage, model: model.name, durationMs });
  return true;
}

/** A compaction that fails is reported, and the session goes on as it was. */
export async function tryCompact(host: Host, model: Model, cause: "full" | "asked"): Promise<void> {
  try {
    if ((await compact(host, model, cause)) || cause === "full") return;
    host.log.append(notice("compaction", "There is nothing to compact."));
  } catch (error) {
    if (error instanceof ModelError) host.log.append(notice("compaction", error.message));
    else if (!host.inbox.stopSignal.aborted) throw error;
  }
}
