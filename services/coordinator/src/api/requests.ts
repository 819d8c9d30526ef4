import { type Endpoint, limits } from "@baton/protocol";
import { decodeRequest, overLimit, parseJson, partCounter, requestFromJson } from "../http/bodies.ts";

const largeCalls = new Set([
  "sessions.run",
  "sessions.send",
  "sessions.act",
  "sessions.import",
  "channels.commit",
  "files.writeTree",
]);

export function maxBytesOf({ service, key }: Endpoint): number {
  return largeCalls.has(`${service}.${key}`) ? limits.maxMessageBytes : limits.maxSmallRequestBytes;
}

function checkLength(endpoint: Endpoint, bytes: Uint8Array): void {
  if (bytes.length > maxBytesOf(endpoint)) throw overLimit(`${maxBytesOf(endpoint)} bytes`);
}

export function readProtobufRequest(endpoint: Endpoint, bytes: Uint8Array): unknown {
  checkLength(endpoint, bytes);
  const maxParts = endpoint.key === "writeTree" ? limits.maxTreeRequestParts : limits.maxRequestParts;
  return decodeRequest(endpoint.requestType, bytes, maxParts);
}

/** An object counts as several parts, because even an empty one is filled with defaults and then checked. */
const partsPerObject = 8;
const [quote, backslash, comma, brace, bracket] = Buffer.from('"\\,{[');

export function readJsonRequest(endpoint: Endpoint, bytes: Uint8Array): unknown {
  checkLength(endpoint, bytes);
  // A tree gets no more than other requests: as JSON, the largest would hold up the coordinator for most of a lease.
  const count = partCounter(limits.maxRequestParts);
  // JSON.parse can't be stopped half way, so the parts are counted first.
  for (let at = 0, inString = false; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === quote) inString = !inString;
    else if (inString) at += byte === backslash ? 1 : 0;
    else if (byte === brace) count(partsPerObject);
    else if (byte === comma || byte === bracket) count();
  }
  return requestFromJson(endpoint.requestType, parseJson(bytes));
}
