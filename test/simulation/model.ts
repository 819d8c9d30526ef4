import { type Message, type Model, noUsage } from "@baton/protocol";
import { sleep } from "@baton/runtime";
import type { ScriptRequest } from "../support/model/model.ts";
import type { Process } from "./process.ts";
import type { Simulation } from "./simulation.ts";

const replyMs = 100;

/** As providers do, it demands that each call is followed directly by its one result. */
function refusalOf(messages: readonly Message[]) {
  let open: string[] = [];
  for (const message of messages) {
    if (message.role === "tool" && open.includes(message.callId)) open = open.filter((id) => id !== message.callId);
    else if (message.role === "tool") return `a result for ${message.callId}, which is not open`;
    else if (open.length > 0) break;
    else if (message.role === "assistant") open = message.calls.map(({ callId }) => callId);
  }
  return open.length > 0 ? `no result for ${open}` : undefined;
}

/** The script's next reply to a conversation. */
export async function nextReply({ script }: Simulation, messages: readonly Message[], tools: string[]) {
  const promptAt = messages.findLastIndex((each) => each.role === "user" && !/^<(context|summary)>/.test(each.text));
  const { text: prompt = "" } = (messages[promptAt] ?? {}) as { text?: string };
  const round = messages.slice(promptAt + 1).filter(({ role }) => role === "assistant").length;
  const step = await script({ prompt, round, tools } as ScriptRequest);
  const { text = "", calls = [] } = typeof step === "string" ? { text: step } : step;
  return { text: [text].flat().join(""), calls: calls as { name: string; input: Record<string, unknown> }[] };
}

export function simulatedModel(simulation: Simulation, process: Process): Model {
  return {
    name: "simulated/model",
    contextWindow: async () => 1_000_000,
    async reply({ messages, tools, signal, onText }) {
      const refusal = refusalOf(messages);
      if (refusal) simulation.refusals.push(refusal);
      const names = tools.map(({ name }) => name);
      const { text, calls } = await nextReply(simulation, messages, names);
      onText(text);
      await sleep(process, replyMs, signal);
      const made = calls.map((call) => ({ ...call, problem: "", opaque: "" }));
      return { text, calls: made, thinking: "", opaque: "", finishReason: "stop", cutOff: false, usage: noUsage };
    },
  };
}
