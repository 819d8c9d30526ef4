import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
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

/** Takes OTLP over HTTP, and reads the spans that come as JSON. */
export async function startCollector() {
  const state = { hangs: false, answer: "" };
  const requests: { path: string; type: string; authorization?: string; body: Buffer }[] = [];
  const server = createServer((request, response) => {
    const { url: path = "", headers } = request;
    const keep = (body: Buffer) => {
      requests.push({ path, type: headers["content-type"] ?? "", authorization: headers.authorization, body });
      if (!state.hangs) response.end(state.answer);
    };
    buffer(request).then(keep, () => {});
  });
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
      server.closeAllConnections();
      server.close();
    },
  };
}
