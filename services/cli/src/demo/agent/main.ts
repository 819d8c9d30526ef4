// The demo's outside agent: a program of its own, which Baton knows only through ACP, as it knows Claude Code or Codex.
import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import { askModel, type Message, type ToolCall } from "./model.ts";
import { tools } from "./tools.ts";

const { agent, client } = acp.methods;

/** A conversation lives only in this file, so a new node's agent knows it only if Baton brought the file along. */
const fileOf = (sessionId: string): string => join(process.env.DEMO_AGENT_HOME ?? ".", `${sessionId}.json`);
const load = (sessionId: string): Message[] => JSON.parse(readFileSync(fileOf(sessionId), "utf8"));
const save = (sessionId: string, messages: Message[]): void =>
  writeFileSync(fileOf(sessionId), JSON.stringify(messages));

async function runCall(baton: acp.AgentContext, sessionId: string, { function: call }: ToolCall): Promise<string> {
  const prepared = tools[call.name]?.(JSON.parse(call.arguments));
  if (!prepared) return `There is no tool ${call.name}.`;
  const toolCall = { ...prepared.details, toolCallId: randomUUID(), title: call.name };
  const report = (changes: Partial<acp.ToolCallUpdate>): Promise<void> =>
    baton.notify(client.session.update, {
      sessionId,
      update: { sessionUpdate: "tool_call_update", toolCallId: toolCall.toolCallId, ...changes },
    });
  const options: acp.PermissionOption[] = [{ kind: "allow_once", optionId: "allow", name: "Allow" }];
  const { outcome } = await baton.request(client.session.requestPermission, { sessionId, toolCall, options });
  try {
    if (outcome.outcome !== "selected") throw new Error("The call was refused.");
    await report({ status: "in_progress" });
    const rawOutput = await prepared.run((data) => void report({ _meta: { terminal_output_delta: { data } } }));
    await report({ status: "completed", rawOutput });
    return rawOutput;
  } catch (error) {
    await report({ status: "failed", rawOutput: String(error) });
    return String(error);
  }
}

async function runPrompt(
  baton: acp.AgentContext,
  { sessionId, prompt }: acp.PromptRequest,
): Promise<acp.PromptResponse> {
  const messages = load(sessionId);
  const content = prompt.map((block) => (block.type === "text" ? block.text : "")).join("\n");
  messages.push({ role: "user", content });
  for (;;) {
    const reply = await askModel(messages, (text) =>
      baton.notify(client.session.update, {
        sessionId,
        update: { sessionUpdate: "agent_message_chunk", content: { type: "text", text } },
      }),
    );
    messages.push(reply);
    for (const call of reply.tool_calls ?? []) {
      // Saved before the call runs, so that the conversation is whole wherever it is cut off.
      const result: Message = { role: "tool", tool_call_id: call.id, content: "Interrupted." };
      messages.push(result);
      save(sessionId, messages);
      result.content = await runCall(baton, sessionId, call);
    }
    save(sessionId, messages);
    if (!reply.tool_calls) return { stopReason: "end_turn" };
  }
}

acp
  .agent({ name: "demo" })
  .onRequest(agent.initialize, () => ({
    protocolVersion: acp.PROTOCOL_VERSION,
    agentCapabilities: { sessionCapabilities: { resume: {} } },
  }))
  .onRequest(agent.session.new, () => {
    const sessionId = randomUUID();
    save(sessionId, []);
    return { sessionId };
  })
  .onRequest(agent.session.resume, () => ({}))
  .onRequest(agent.session.prompt, ({ params, client }) => runPrompt(client, params))
  .connect(acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin) as ReadableStream));
