import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import { createServer as createHttp2Server, type Http2ServerRequest } from "node:http2";
import type { AddressInfo, Socket } from "node:net";
import { buffer } from "node:stream/consumers";

type KeyValues = { key: string; value: Record<string, unknown> }[];
interface WireSpan {
  traceId: string;
  spanId: string;
  parentSpanId?: string;
  name: string;
  kind: number;
  startTimeUnixNano: string;
  endTimeUnixNano: string;
  attributes: KeyValues;
}
interface WireTraces {
  resourceSpans: { resource: { attributes: KeyValues }; scopeSpans: { spans: WireSpan[] }[] }[];
}

const plain = (attributes: KeyValues) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

export type Collector = Awaited<ReturnType<typeof startCollector>>;
export type CollectedSpan = ReturnType<Collector["spans"]>[number];

/** Takes OTLP, and reads the spans that come as JSON. */
export async function startCollector(transport: "http" | "grpc" = "http") {
  const state = { hangs: false, status: 200, answer: "" };
  const requests: { path: string; type: string; authorization?: string; body: Buffer }[] = [];
  const take = (request: IncomingMessage | Http2ServerRequest, reply: () => void) => {
    const { url: path = "", headers } = request;
    const keep = (body: Buffer) => {
      if (state.status === 200)
        requests.push({ path, type: headers["content-type"] ?? "", authorization: headers.authorization, body });
      if (!state.hangs) reply();
    };
    buffer(request).then(keep, () => {});
  };
  const emptyMessage = Buffer.alloc(5);
  const server =
    transport === "http"
      ? createServer((request, response) => take(request, () => response.writeHead(state.status).end(state.answer)))
      : createHttp2Server((request, response) =>
          take(request, () => {
            response.addTrailers({ "grpc-status": "0" });
            response.writeHead(200, { "content-type": "application/grpc" }).end(emptyMessage);
          }),
        );
  const sockets = new Set<Socket>();
  server.on("connection", (socket) => sockets.add(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");

  const spans = () =>
    requests
      .filter(({ path, type }) => path === "/v1/traces" && type === "application/json")
      .flatMap(({ body }) => (JSON.parse(body.toString()) as WireTraces).resourceSpans)
      .flatMap(({ resource, scopeSpans }) =>
        scopeSpans
          .flatMap((scope) => scope.spans)
          .map((span) => ({ ...span, attributes: plain(span.attributes), resource: plain(resource.attributes) })),
      );
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    state,
    requests,
    spans,
    close() {
      for (const socket of sockets) socket.destroy();
      server.close();
    },
  };
}
