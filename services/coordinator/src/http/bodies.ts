import assert from "node:assert";
import type { IncomingMessage, ServerResponse } from "node:http";
import { finished } from "node:stream/promises";
import { BatonError, type Codec, didYouMean, encode, limits, messageOf, StrictReader } from "@baton/protocol";
import getRawBody from "raw-body";

export function overLimit(limit: string): BatonError {
  return new BatonError("too_large", `The request is over the ${limit} that this call takes.`);
}

/** Gives a function to call for each part of a request, which throws at one too many. */
export function partCounter(maxParts: number): (weight?: number) => void {
  let parts = 0;
  return (weight = 1): void => {
    parts += weight;
    if (parts > maxParts) throw overLimit(`${maxParts} names and values`);
  };
}

/** Parts that are kept until the last has come outlive the young generation, and only full collections free them. */
async function readInPlace(request: IncomingMessage, length: number): Promise<Buffer> {
  const body = Buffer.allocUnsafe(length);
  let filled = 0;
  request.on("data", (part: Buffer) => {
    filled += part.copy(body, filled);
  });
  await finished(request);
  assert.equal(filled, length);
  return body;
}

export async function readBody(request: IncomingMessage, limit: number): Promise<Buffer> {
  const length = Number(request.headers["content-length"]);
  try {
    if (length > limits.blobBytes && length <= limit) return await readInPlace(request, length);
    return await getRawBody(request, { limit, length: request.headers["content-length"] });
  } catch (cause) {
    const tooLarge = (cause as { type?: string }).type === "entity.too.large";
    if (tooLarge) throw overLimit(`${limit} bytes`);
    throw new BatonError("invalid", "The request ended early.", { cause });
  }
}

export function parseJson(bytes: Uint8Array): object {
  let json: unknown;
  try {
    json = JSON.parse(new TextDecoder().decode(bytes).trim() || "{}");
  } catch (cause) {
    throw new BatonError("invalid", `The request is not JSON: ${messageOf(cause)}.`, { cause });
  }
  if (typeof json !== "object" || json === null || Array.isArray(json)) {
    throw new BatonError("invalid", "The request must be a JSON object.");
  }
  return json;
}

export async function readJson(request: IncomingMessage, limit: number): Promise<object> {
  return parseJson(await readBody(request, limit));
}

export function sendJson(response: ServerResponse, status: number, json: unknown): void {
  response.writeHead(status, { "content-type": "application/json", "cache-control": "no-store" });
  response.end(`${JSON.stringify(json)}\n`);
}

/** Generated decoders also take a reader, and read every tag and length with its `uint32`. */
function countingReader(bytes: Uint8Array, maxParts: number): StrictReader {
  const count = partCounter(maxParts);
  const reader = new StrictReader(bytes);
  const read = reader.uint32.bind(reader);
  reader.uint32 = (): number => {
    count();
    return read();
  };
  return reader;
}

export function decodeRequest<Message>(
  codec: Pick<Codec<Message>, "decode">,
  bytes: Uint8Array,
  maxParts: number = limits.maxRequestParts,
): Message {
  try {
    return codec.decode(bytes.length > maxParts ? countingReader(bytes, maxParts) : new StrictReader(bytes));
  } catch (cause) {
    if (cause instanceof BatonError) throw cause;
    throw new BatonError(
      "invalid",
      `The request is not the protobuf message that this call takes: ${messageOf(cause)}.`,
      { cause },
    );
  }
}

const kindOf = (value: unknown): string => (Array.isArray(value) ? "list" : typeof value);
const camelCase = (name: string): string => name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());

/** Throws at the first part of `given` that is not in `read`, or is there as another type. */
function checkAllRead(given: unknown, read: unknown, path: string): void {
  if (given === null) return;
  if (kindOf(given) !== kindOf(read))
    throw new BatonError("invalid", `${path.slice(0, 100)} must be a ${kindOf(read)}, not a ${kindOf(given)}.`);
  if (typeof given !== "object") return;
  const fields = read as Record<string, unknown>;
  for (const [name, value] of Object.entries(given)) {
    const key = Object.hasOwn(fields, name) ? name : camelCase(name);
    const at = path ? `${path}.${name}` : name;
    if (value !== null && !Object.hasOwn(fields, key)) {
      const hint = didYouMean(name, Object.keys(fields));
      throw new BatonError("invalid", `The request has no field ${at.slice(0, 100)}.${hint}`);
    }
    checkAllRead(value, fields[key], at);
  }
}

/** The generated reader drops unknown fields and coerces wrong types, so the result is compared with the input. */
export function requestFromJson(codec: Codec, json: object): unknown {
  let request: unknown;
  try {
    // Through the wire format, which checks the range of each number.
    request = codec.decode(new StrictReader(encode(codec, codec.fromJSON(json))));
  } catch (cause) {
    throw new BatonError("invalid", `The request holds a wrong value: ${messageOf(cause).slice(0, 200)}.`, { cause });
  }
  checkAllRead(json, codec.toJSON(request), "");
  return request;
}
