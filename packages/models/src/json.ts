const encoder = new TextEncoder();

/** Providers refuse a body with half a surrogate pair, which `JSON.stringify` writes as an escape. */
export function toJson(value: unknown): string {
  const json = JSON.stringify(value);
  if (!json.includes("\\ud")) return json;
  return json.replace(/\\\\|\\ud[89a-f]../g, (match) => (match === "\\\\" ? match : "\ufffd"));
}

/** Not `Buffer.from`: these are kept for long, and each would pin a whole slab of Buffer's pool. */
export function utf8(text: string): Uint8Array {
  return encoder.encode(text);
}

/** The items of a JSON array, without its brackets. */
export function itemsJson(items: readonly unknown[]): Uint8Array {
  return utf8(toJson(items).slice(1, -1));
}

/** A JSON object without its closing brace, for more fields to follow. */
export function openJson(fields: object): string {
  return toJson(fields).slice(0, -1);
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
