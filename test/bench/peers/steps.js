// The two steps of a round, the same for every peer. MODEL_CLIENT picks who calls the model.
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";

const { MODEL_URL, MODEL_CLIENT, WORK_DIR } = process.env;
const system = "You are an agent.";
const parameters = { type: "object", properties: { path: { type: "string" }, content: { type: "string" } } };
const tool = { name: "write_file", description: "Write a file.", parameters };

async function withOpenAi() {
  const { default: OpenAI } = await import("openai");
  const client = new OpenAI({ baseURL: MODEL_URL, apiKey: "none" });
  return {
    prompt: (content) => ({ role: "user", content }),
    // The raw stream: the SDK's accumulating helper costs several times as much.
    async ask(messages) {
      const stream = await client.chat.completions.create({
        model: "m",
        stream: true,
        tools: [{ type: "function", function: tool }],
        messages: [{ role: "system", content: system }, ...messages],
      });
      const reply = { role: "assistant", content: "" };
      for await (const { choices } of stream) {
        const { content, tool_calls } = choices[0]?.delta ?? {};
        if (content) reply.content += content;
        if (tool_calls) reply.tool_calls = tool_calls;
      }
      return reply;
    },
    textOf: (reply) => reply.content,
    callOf: ({ tool_calls: [call] = [] }) => call && { id: call.id, input: JSON.parse(call.function.arguments) },
    result: (id, content) => ({ role: "tool", tool_call_id: id, content }),
  };
}

async function withBaton() {
  const { createModel } = await import("./dist/models.js");
  const traits = { type: "openai", fingerprint: "bench", official: false, prices: {} };
  const model = createModel({ name: "bench/m", traits, baseUrl: MODEL_URL, headers: {}, keySetting: "" });
  const tools = [tool];
  const ignore = () => {};
  return {
    prompt: (text) => ({ role: "user", text, images: [] }),
    async ask(messages) {
      const listeners = { signal: new AbortController().signal, onText: ignore, onThinking: ignore, onRetry: ignore };
      const { text, thinking, opaque, calls } = await model.reply({ system, messages, tools, ...listeners });
      return {
        role: "assistant",
        text,
        thinking,
        opaque,
        calls: calls.map((call) => ({ ...call, callId: `call${messages.length}` })),
      };
    },
    textOf: (reply) => reply.text,
    callOf: ({ calls: [call] }) => call && { id: call.callId, input: call.input },
    result: (callId, output) => ({ role: "tool", callId, output, isError: false, images: [] }),
  };
}

export const steps = await (MODEL_CLIENT === "baton" ? withBaton() : withOpenAi());

export async function runTool({ id, input: { path, content, command } }) {
  if (command) {
    // With a socket as its input, a top-level bash would read ~/.bashrc for each command. Baton's doesn't.
    const { stdout } = await promisify(execFile)("bash", ["--norc", "-c", command], { cwd: WORK_DIR });
    return steps.result(id, stdout || "No output.");
  }
  writeFileSync(join(WORK_DIR, path), content);
  return steps.result(id, `Wrote ${path}`);
}

/** The agent loop, for a peer that makes a step durable by wrapping it. */
export async function runLoop(prompt, durably) {
  const messages = [steps.prompt(prompt)];
  for (;;) {
    const reply = await durably("model", () => steps.ask(messages));
    const call = steps.callOf(reply);
    if (!call) return steps.textOf(reply);
    messages.push(reply, await durably("tool", () => runTool(call)));
  }
}
