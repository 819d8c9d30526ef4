// A small coding agent that speaks ACP, with the habits of the real ones: it announces a call before it knows the
// input, reports it as in progress before it asks, and forgets a round that it had not finished.
//
// It calls the scripted model: through Baton if OPENAI_BASE_URL is set, and otherwise with the login in the file that
// TEST_AGENT_LOGIN names. Its conversations are kept in TEST_AGENT_HOME.
// With --load it offers session/load in place of session/resume, and with --forgetful neither.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { request as httpRequest } from "node:http";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const { env } = process;
const flag = (name) => process.argv.includes(`--${name}`);
const home = env.TEST_AGENT_HOME;
const fileOf = (id) => join(home, "conversations", `${id}.json`);
const text = (text) => ({ type: "text", text });
const forever = new Promise(() => {});

/** @type {{ id: string, messages: object[], costUsd: number }} */
let conversation;
let cancelling = new AbortController();

// The SDK would take most of a start, and tests start this often.
const awaited = new Map();
const send = (message) =>
  new Promise((sent) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`, sent));
const update = (update) => send({ method: "session/update", params: { sessionId: conversation.id, update } });
const refusal = (code, message, data) => Object.assign(new Error(message), { code, data });
function askClient(method, params) {
  const id = randomUUID();
  void send({ id, method, params });
  return new Promise((answer) => awaited.set(id, answer));
}

function login() {
  if (env.OPENAI_BASE_URL) return { url: env.OPENAI_BASE_URL, key: env.OPENAI_API_KEY };
  if (!existsSync(env.TEST_AGENT_LOGIN ?? "")) throw refusal(-32000, "Authentication required");
  const saved = readFileSync(env.TEST_AGENT_LOGIN, "utf8");
  writeFileSync(join(home, "auth.json"), saved);
  return JSON.parse(saved);
}

function save() {
  const file = fileOf(conversation.id);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(`${file}.new`, JSON.stringify(conversation));
  renameSync(`${file}.new`, file);
}

function open(id, isNew) {
  login();
  if (!isNew && !existsSync(fileOf(id))) throw refusal(-32002, "Resource not found");
  conversation = isNew ? { id, messages: [], costUsd: 0 } : JSON.parse(readFileSync(fileOf(id), "utf8"));
  const availableCommands = [
    { name: "review", description: "Review the changes", input: { hint: "PATH" } },
    { name: "compact", description: "Forget the conversation" },
  ];
  setImmediate(() => update({ sessionUpdate: "available_commands_update", availableCommands }));
  return { sessionId: id };
}

async function askModel(signal) {
  const { url, key } = login();
  const tools = Object.keys(calls).map((name) => ({
    type: "function",
    function: { name, description: name, parameters: { type: "object", properties: {} } },
  }));
  const headers = { authorization: `Bearer ${key}`, "content-type": "application/json", "x-agent-pid": process.pid };
  const messages = [{ role: "system", content: `You are ${env.TEST_AGENT_NAME}.` }, ...conversation.messages];
  const body = JSON.stringify({ model: env.OPENAI_MODEL ?? "own", stream: true, tools, messages });
  const sending = httpRequest(`${url}/chat/completions`, { method: "POST", signal, headers }).end(body);
  const [response] = await once(
    sending.on("error", () => {}),
    "response",
  );
  response.setEncoding("utf8");
  if (response.statusCode !== 200) {
    const error = refusal(-32603, "Internal error", { details: (await response.toArray()).join("") });
    throw Object.assign(error, { isPassing: response.statusCode >= 500 });
  }
  const reply = { role: "assistant", content: "", tool_calls: [] };
  let rest = "";
  for await (const chunk of response) {
    const frames = (rest + chunk).split("\n\n");
    rest = frames.pop();
    for (const frame of frames.filter((each) => each.startsWith("data: {"))) {
      const { content, reasoning_content: thought, tool_calls } = JSON.parse(frame.slice(6)).choices[0]?.delta ?? {};
      if (thought) await update({ sessionUpdate: "agent_thought_chunk", content: text(thought) });
      if (content) await update({ sessionUpdate: "agent_message_chunk", content: text(content) });
      reply.content += content ?? "";
      for (const { index, function: part } of tool_calls ?? []) {
        reply.tool_calls[index] ??= {
          id: randomUUID(),
          type: "function",
          function: { name: part.name, arguments: "" },
        };
        reply.tool_calls[index].function.arguments += part.arguments ?? "";
      }
    }
  }
  return reply;
}

/** Asks again for as long as the model or its relay is out of reach. */
async function insist(signal) {
  for (;;) {
    try {
      return await askModel(signal);
    } catch (error) {
      if (Number.isInteger(error.code) && !error.isPassing) throw error;
      await sleep(200, undefined, { signal });
    }
  }
}

/** Runs `work` as a call, once it is allowed. `work` gives the call's output. */
async function asCall(details, work) {
  const toolCallId = randomUUID();
  const report = (more) => update({ sessionUpdate: "tool_call_update", toolCallId, ...more });
  await update({ sessionUpdate: "tool_call", toolCallId, title: "A call", kind: details.kind, rawInput: {} });
  await report({ ...details, status: "in_progress" });
  if (details.kind !== "read") {
    const options = ["allow_always", "allow_once", "reject_once"].map((kind) => ({ kind, optionId: kind, name: kind }));
    const request = { sessionId: conversation.id, toolCall: { toolCallId }, options };
    const { outcome } = await askClient("session/request_permission", request);
    if (outcome.optionId !== "allow_once") {
      await report({ status: "failed" });
      cancelling.signal.throwIfAborted();
      return "The call was refused.";
    }
  }
  const outcome = await work(report).then(
    (rawOutput) => ({ status: "completed", rawOutput }),
    (error) => ({ status: "failed", rawOutput: error.message }),
  );
  cancelling.signal.throwIfAborted();
  await report(outcome);
  return outcome.rawOutput || "Done.";
}

async function runCommand(command, report) {
  const child = spawn("bash", ["-c", `exec 2>&1; ${command}`], { stdio: ["ignore", "pipe", "ignore"] });
  let output = "";
  child.stdout.on("data", (data) => {
    output += data;
    void report({ _meta: { terminal_output_delta: { data: `${data}` } } });
  });
  // On a cancel the command is left running, for Baton to end.
  const [code] = await once(child, "close", { signal: cancelling.signal });
  if (code !== 0) throw new Error(output);
  return output;
}

const misbehaviours = {
  crash: () => process.stderr.write(`Out of cheese, with the key ${env.TEST_AGENT_KEY}\n`, () => process.exit(7)),
  hang: () => console.error("Waiting for a lock"),
  rubbish: () => process.stdout.write("Not JSON at all\n".repeat(1000)),
  endless: () => process.stdout.write("x".repeat(40 << 20)),
  async flood() {
    for (;;) await update({ sessionUpdate: "agent_message_chunk", content: text("y".repeat(100_000)) });
  },
};

const calls = {
  bash: (input) => asCall({ kind: "execute", rawInput: input }, (report) => runCommand(input.command, report)),
  read_file: ({ path }) =>
    asCall({ kind: "read", locations: [{ path: resolve(path) }] }, async () => readFileSync(path, "utf8")),
  write_file({ path, content }) {
    const oldText = existsSync(path) ? readFileSync(path, "utf8") : null;
    const diff = { type: "diff", path: resolve(path), oldText, newText: content };
    return asCall({ kind: "edit", content: [diff] }, async () => {
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, content);
    });
  },
  async plan({ steps }) {
    const entries = steps.map((content) => ({ content, priority: "medium", status: "pending" }));
    await update({ sessionUpdate: "plan", entries });
    return "Planned.";
  },
  async ask({ message, options }) {
    const requestedSchema = { type: "object", properties: { choice: { type: "string", enum: options } } };
    const request = { sessionId: conversation.id, mode: "form", message, requestedSchema };
    return JSON.stringify(await askClient("elicitation/create", request));
  },
  misbehave({ how }) {
    void misbehaviours[how]();
    return forever;
  },
};

async function prompt(blocks) {
  cancelling = new AbortController();
  const { signal } = cancelling;
  if (blocks[0].text === "/compact") {
    conversation.messages = [{ role: "user", content: "<summary>All is forgotten.</summary>" }];
    save();
    return { stopReason: "end_turn" };
  }
  for (const block of blocks) {
    const image = { type: "image_url", image_url: { url: `data:${block.mimeType};base64,${block.data}` } };
    conversation.messages.push({ role: "user", content: block.text ?? [image] });
  }
  const usage = { totalTokens: 0, inputTokens: 0, outputTokens: 0 };
  try {
    for (;;) {
      const { tool_calls, ...reply } = await insist(signal);
      usage.inputTokens += 100;
      usage.outputTokens += 10;
      usage.totalTokens += 110;
      conversation.costUsd += 0.25;
      const cost = { amount: conversation.costUsd, currency: "USD" };
      await update({ sessionUpdate: "usage_update", used: 110, size: 100_000, cost });
      const round = [tool_calls.length > 0 ? { ...reply, tool_calls } : { ...reply, content: reply.content || "…" }];
      for (const { id, function: call } of tool_calls) {
        signal.throwIfAborted();
        round.push({ role: "tool", tool_call_id: id, content: await calls[call.name](JSON.parse(call.arguments)) });
      }
      conversation.messages.push(...round);
      save();
      if (tool_calls.length === 0) return { stopReason: "end_turn", usage };
    }
  } catch (error) {
    if (signal.aborted) return { stopReason: "cancelled", usage };
    throw error;
  }
}

const methods = {
  initialize: () => ({
    protocolVersion: 1,
    agentCapabilities: {
      loadSession: flag("load"),
      promptCapabilities: { image: true },
      sessionCapabilities: flag("load") || flag("forgetful") ? {} : { resume: {} },
    },
  }),
  "session/new": () => open(randomUUID(), true),
  "session/resume": ({ sessionId }) => open(sessionId),
  async "session/load"({ sessionId }) {
    open(sessionId);
    for (const { content } of conversation.messages)
      await update({ sessionUpdate: "agent_message_chunk", content: text(`Replayed: ${content}`) });
    return {};
  },
  "session/prompt": (params) => prompt(params.prompt),
  "session/cancel": () => cancelling.abort(),
};

console.log("A banner, which is not ACP");
createInterface(process.stdin).on("line", async (line) => {
  const { id, method, params, result } = JSON.parse(line);
  if (!method) return awaited.get(id)(result);
  try {
    const result = await methods[method](params);
    if (id !== undefined) await send({ id, result });
  } catch ({ code, message, data }) {
    await send({ id, error: { code: Number.isInteger(code) ? code : -32603, message, data } });
  }
});
