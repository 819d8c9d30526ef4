import { allSpecs, type Host, newCallId, notice } from "@baton/agent";
import { type EventBody, type Model, ModelError, type ModelReply } from "@baton/protocol";
import type { Random } from "@baton/runtime";
import { compact, isNearlyFull, tryCompact } from "./compaction.ts";
import { systemPrompt } from "./prompts.ts";

type PartialReply = Omit<ModelReply, "usage"> & Partial<Pick<ModelReply, "usage">>;

function recordsOf(
  { calls, usage, ...answer }: PartialReply,
  timing: { model: string; durationMs: number; firstTokenMs: number },
  random: Random,
): EventBody[] {
  const records: EventBody[] = [{ type: "assistant_message", ...answer, usage, ...timing }];
  for (const call of calls) records.push({ type: "tool_use_start", callId: newCallId(random), setup: false, ...call });
  if (answer.cutOff && calls.length === 0) {
    records.push(notice("cut_off", "The reply ran into the model's output limit. /continue goes on."));
  }
  return records;
}

/** One model request. If it is cut short, its text so far is kept; a call that was still being written is not. */
async function request(host: Host, model: Model): Promise<void> {
  const { conversation, inbox, log, clock, random } = host;
  const signal = inbox.cutSignal;
  const startedMs = clock.monotonic();
  let firstTokenMs = 0;
  let soFar = { text_delta: "", thinking: "" };
  const stream = (type: keyof typeof soFar, text: string): void => {
    firstTokenMs ||= clock.monotonic() - startedMs;
    host.emit({ type, text, offset: soFar[type].length });
    soFar[type] += text;
  };
  let answer: PartialReply;
  try {
    answer = await model.reply({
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
    answer = {
      text: soFar.text_delta,
      thinking: soFar.thinking,
      opaque: "",
      calls: [],
      finishReason: "interrupted",
      cutOff: false,
    };
  }
  log.append(
    ...recordsOf(answer, { model: model.name, durationMs: clock.monotonic() - startedMs, firstTokenMs }, random),
  );
}

/** Logs the model's next reply, compacting first if need be. Rejects with a `ModelError`. */
export async function reply(host: Host, model: Model): Promise<void> {
  if (await isNearlyFull(host, model)) await tryCompact(host, model, "full");
  try {
    await request(host, model);
  } catch (error) {
    if (!(error instanceof ModelError && error.code === "context_overflow" && (await compact(host, model, "overflow"))))
      throw error;
    await request(host, model);
  }
}
