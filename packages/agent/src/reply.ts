import { type EventBody, ModelError, type ModelReply } from "@baton/protocol";
import { compact, isNearlyFull, tryCompact } from "./compaction.ts";
import type { Host } from "./host.ts";
import { newCallId } from "./ids.ts";
import { allSpecs } from "./own-tools.ts";
import { systemPrompt } from "./prompts.ts";

type Said = Omit<ModelReply, "usage"> & Partial<Pick<ModelReply, "usage">>;

function recordsOf(
  { calls, usage, ...said }: Said,
  timing: { model: string; durationMs: number; firstTokenMs: number },
): EventBody[] {
  const records: EventBody[] = [{ type: "assistant_message", ...said, usage, ...timing }];
  for (const call of calls) records.push({ type: "tool_use_start", callId: newCallId(), setup: false, ...call });
  if (said.cutOff && calls.length === 0) {
    records.push({
      type: "notice",
      code: "cut_off",
      message: "The reply ran into the model's output limit. /continue goes on.",
    });
  }
  return records;
}

/** One model request. If it is cut short, its text so far is kept; a call that was still being written is not. */
async function request(host: Host): Promise<void> {
  const { conversation, inbox, log } = host;
  const model = host.model();
  const signal = inbox.cutSignal;
  const startedMs = performance.now();
  let firstTokenMs = 0;
  let soFar = { text_delta: "", thinking: "" };
  const stream = (type: keyof typeof soFar, text: string): void => {
    firstTokenMs ||= performance.now() - startedMs;
    host.emit({ type, text, offset: soFar[type].length });
    soFar[type] += text;
  };
  let said: Said;
  try {
    said = await model.reply({
      system: systemPrompt,
      messages: conversation.history.messages,
      tools: allSpecs(host.toolbox.specs, host.isSubagent),
      signal,
      loadImage: host.loadImage,
      onText: (text) => stream("text_delta", text),
      onThinking: (text) => stream("thinking", text),
      onRetry: (retry) => {
        soFar = { text_delta: "", thinking: "" };
        log.append({ type: "retry", ...retry });
      },
    });
  } catch (error) {
    if (!signal.aborted) throw error;
    // Cut short by a hand-off, the reply is simply asked for again.
    if (!soFar.text_delta.trim() || inbox.hurried) return;
    said = {
      text: soFar.text_delta,
      thinking: soFar.thinking,
      opaque: "",
      calls: [],
      finishReason: "interrupted",
      cutOff: false,
    };
  }
  log.append(...recordsOf(said, { model: model.name, durationMs: performance.now() - startedMs, firstTokenMs }));
}

/** Logs the model's next reply, compacting first if need be. Rejects with a `ModelError`. */
export async function reply(host: Host): Promise<void> {
  if (isNearlyFull(host)) await tryCompact(host, "full");
  try {
    await request(host);
  } catch (error) {
    if (!(error instanceof ModelError && error.code === "context_overflow" && (await compact(host, "overflow"))))
      throw error;
    await request(host);
  }
}
