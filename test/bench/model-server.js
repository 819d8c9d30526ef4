// The benchmark's model, in a process of its own: an OpenAI-compatible server that costs as little as it can.
// The prompt is JSON, `{id, rounds, chunks, chunkMs, tool, stamp}`, and says what to stream.
import { createServer } from "node:http";

const frame = (delta, finish = null) =>
  `data: ${JSON.stringify({ id: "c", object: "chat.completion.chunk", created: 0, model: "m", choices: [{ index: 0, delta, finish_reason: finish }] })}\n\n`;
const opening = frame({ role: "assistant", content: "word " });
const word = frame({ content: "word " });
const usage = `data: ${JSON.stringify({ id: "c", choices: [], usage: { prompt_tokens: 100, completion_tokens: 20, total_tokens: 120 } })}\n\ndata: [DONE]\n\n`;
const padding = "0123456789abcdef".repeat(64);
const nowMs = () => performance.timeOrigin + performance.now();

function ending({ id, rounds, tool }, round) {
  if (round >= rounds) return frame({}, "stop") + usage;
  const input =
    tool === "bash"
      ? { command: `echo ${round} > ${id}` }
      : { path: id, content: `${round} ${padding}`.slice(0, 1024) };
  const call = {
    index: 0,
    id: `call_${round}`,
    type: "function",
    function: { name: tool, arguments: JSON.stringify(input) },
  };
  return frame({ tool_calls: [call] }) + frame({}, "tool_calls") + usage;
}

function count(body, text, from) {
  let found = 0;
  for (let at = body.indexOf(text, from); at >= 0; at = body.indexOf(text, at + text.length)) found++;
  return found;
}

function answer(body, response) {
  const start = body.lastIndexOf('{\\"id\\"');
  const plan = JSON.parse(body.toString("latin1", start, body.indexOf("}", start) + 1).replaceAll("\\", ""));
  const round = count(body, '"tool_call_id"', start);
  if (plan.report) process.send({ id: plan.id, round, atMs: nowMs() });
  if (plan.report)
    response.on(
      "close",
      () => response.writableEnded || process.send({ id: plan.id, round, atMs: nowMs(), hungUp: true }),
    );
  response.writeHead(200, { "content-type": "text/event-stream" });
  const chunk = (index) => (plan.stamp ? frame({ content: `${nowMs().toFixed(1)} ` }) : index === 0 ? opening : word);
  if (!plan.chunkMs) {
    for (let index = 0; index < plan.chunks; index++) response.write(chunk(index));
    response.end(ending(plan, round));
    return;
  }
  let sent = 0;
  response.write(chunk(sent++));
  const timer = setInterval(() => {
    if (sent < plan.chunks) response.write(chunk(sent++));
    else response.end(ending(plan, round));
  }, plan.chunkMs);
  response.on("close", () => clearInterval(timer)).on("finish", () => clearInterval(timer));
}

const server = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
  if (request.method !== "POST") return void response.writeHead(404).end();
  const parts = [];
  request.on("data", (part) => parts.push(part));
  request.on("end", () => answer(parts.length === 1 ? parts[0] : Buffer.concat(parts), response));
});
server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }, () => process.send({ port: server.address().port }));
process.on("disconnect", () => process.exit());
