import { setMaxListeners } from "node:events";
import type { Client } from "@baton/client";
import { batonHome } from "@baton/config/home";
import { BatonError, counted, messageOf, type Node } from "@baton/protocol";
import { describeStatusEvent } from "@baton/transcript";
import type { SessionFlags } from "../../session-flags.ts";
import { describeLabels, type JsonFlag, note, print, printJsonLine } from "../output/output.ts";
import { adviseOnDenied, type Prompt, Turn } from "../turn/turn.ts";

interface Result {
  node: string;
  sessionId: string;
  ok: boolean;
  text: string;
  error: string;
}

/** Waits for a busy node, but not for one that is offline or can't run the session. */
async function whyHopeless(client: Client, sessionId: string, name: string): Promise<string> {
  const node = (await client.api.nodes.list()).nodes.find((other) => other.name === name);
  const { waitingReason } = await client.api.sessions.get({ sessionId });
  if (node?.state !== "online" || node.running < node.slots) return waitingReason;
  if (waitingReason) note(`Waiting: ${waitingReason}`);
  return "";
}

async function runOn(
  client: Client,
  node: Node,
  prompt: Prompt,
  flags: SessionFlags,
  signal: AbortSignal,
): Promise<Result> {
  const { name } = node;
  const turn = new Turn(client, { ...prompt, key: `${prompt.key}/${name}` });
  let text = "";
  let error = "";
  signal.addEventListener("abort", () => turn.stop());
  if (node.state !== "online") return { node: name, sessionId: "", ok: false, text, error: `It is ${node.state}.` };
  try {
    for await (const event of turn.events({ ...flags, node: name }, batonHome())) {
      if (event.type === "assistant_message") text = event.text || text;
      if (event.type === "done") text = event.output ?? text;
      if (event.type === "error" || event.type === "done") error ||= describeStatusEvent(event);
      if (event.type !== "session_updated" || event.session?.state !== "waiting" || error) continue;
      error = await whyHopeless(client, turn.sessionId, name);
      if (error) turn.stop();
    }
  } catch (cause) {
    error = messageOf(cause);
  }
  if (turn.denied.length > 0) error ||= await adviseOnDenied(client, turn);
  if (turn.reason !== "completed") error ||= "Stopped.";
  return { node: name, sessionId: turn.sessionId, ok: !error, text, error };
}

/** Runs the prompt on every matching node at once, and prints the results in order of name. */
export async function runOnEach(
  client: Client,
  prompt: Prompt,
  flags: SessionFlags & JsonFlag,
  signal: AbortSignal,
): Promise<number> {
  const { label = {} } = flags;
  const status = await client.api.cluster.status();
  const nodes = status.nodes
    .filter(({ personal, owner }) => !personal || owner === status.user)
    .filter(({ labels }) => Object.entries(label).every(([key, value]) => labels[key] === value))
    .sort((a, b) => a.name.localeCompare(b.name));
  if (nodes.length === 0) {
    const cause = flags.label ? `No node has ${describeLabels(label)}` : "No node has joined";
    throw new BatonError("not_found", `${cause}. \`baton node list\` shows them all.`);
  }
  if (signal.aborted) return signal.reason;
  setMaxListeners(nodes.length, signal);
  const failed: string[] = [];
  for (const running of nodes.map((node) => runOn(client, node, prompt, flags, signal))) {
    const result = await running;
    const { node, ok, text, error } = result;
    if (!ok) failed.push(node);
    if (flags.json) printJsonLine(result);
    else print([`── ${node}${ok ? "" : " (failed)"} ──`, text.trim(), error].filter(Boolean).join("\n"));
  }
  if (failed.length === 0) return 0;
  note(`Failed on ${failed.length} of ${counted(nodes.length, "node")}: ${failed.join(", ")}.`);
  return signal.reason ?? 1;
}
