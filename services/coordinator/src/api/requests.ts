import { BatonError, type Endpoint, limits } from "@baton/protocol";
import { BinaryReader } from "@bufbuild/protobuf/wire";
import { decodeRequest, parseJson, requestFromJson } from "./bodies.ts";

const largeCalls = new Set(["sessions.run", "sessions.send", "sessions.act", "channels.commit", "files.writeTree"]);

export function maxBytesOf({ service, key }: Endpoint): number {
  return largeCalls.has(`${service}.${key}`) ? limits.maxMessageBytes : limits.maxSmallRequestBytes;
}

/** Refuses a request that is too long, and gives a function to call for each of its parts. */
function meter(endpoint: Endpoint, bytes: Uint8Array): (weight?: number) => void {
  const refuse = (limit: string): never => {
    throw new BatonError("too_large", `The request is over the ${limit} that this call takes.`);
  };
  if (bytes.length > maxBytesOf(endpoint)) refuse(`${maxBytesOf(endpoint)} bytes`);
  const maxParts = endpoint.key === "writeTree" ? limits.maxTreeRequestParts : limits.maxRequestParts;
  let parts = 0;
  return (weight = 1): void => {
    parts += weight;
    if (parts > maxParts) refuse(`${maxParts} names and values`);
  };
}

export function readProtobufRequest(endpoint: Endpoint, bytes: Uint8Array): unknown {
  const count = meter(endpoint, bytes);
  if (bytes.length <= limits.maxRequestParts) return decodeRequest(endpoint.requestType, bytes);
  // Generated decoders also take a reader, and read every tag and length with this method.
  const reader = new BinaryReader(bytes);
  const read = reader.uint32.bind(reader);
  reader.uint32 = (): number => {
    count();
    return read();
  };
  return decodeRequest({ decode: () => endpoint.requestType.decode(reader) }, bytes);
}

/** Even an empty object is given all of its fields, and is then checked field by field. */
const partsPerObject = 8;
const [quote, backslash, comma, brace, bracket] = Buffer.from('"\\,{[');

export function readJsonRequest(endpoint: Endpoint, bytes: Uint8Array): unknown {
  const count = meter(endpoint, bytes);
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
