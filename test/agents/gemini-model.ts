import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import type { FullStep } from "../support/model/model.ts";

/** As much of Google's API as Gemini CLI needs. Baton itself doesn't speak it. */
export async function startGeminiModel(answer: (body: string, key: string) => FullStep) {
  const server = createServer(async (request, response) => {
    const { text: said, calls = [], status } = answer(await text(request), String(request.headers["x-goog-api-key"]));
    if (status) return void response.writeHead(status).end(JSON.stringify({ error: { code: status, message: said } }));
    const parts = [
      ...(said ? [{ text: said }] : []),
      ...calls.map(({ name, input }) => ({ functionCall: { name, args: input } })),
    ];
    const json = JSON.stringify({
      candidates: [{ content: { role: "model", parts }, finishReason: "STOP" }],
      usageMetadata: { promptTokenCount: 100, candidatesTokenCount: 10 },
    });
    const streams = request.url?.includes(":streamGenerateContent");
    response.writeHead(200, { "content-type": streams ? "text/event-stream" : "application/json" });
    response.end(streams ? `data: ${json}\n\n` : json);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () => server.close().closeAllConnections(),
  };
}
