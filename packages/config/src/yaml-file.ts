import { readFileSync } from "node:fs";
import { BatonError, messageOf } from "@baton/protocol";
import { flawOf, plainText } from "@baton/protocol/text";
import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, type Scalar, visit } from "yaml";
import type { z } from "zod";

/**
 * Reads a settings file. A missing or empty file is an empty map, and a key without a value is absent.
 * Faults name their line but never quote it, since it may hold a key.
 */
export function readYaml<T>(file: string, schema: z.ZodType<T>, text: string = readText(file)): T {
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true });
  const at = (offset: number): string => `${file}, line ${Math.max(1, lineCounter.linePos(offset).line)}`;

  // Invisible characters are reported first, since the parse errors that they cause would make no sense to the reader.
  visit(document, {
    Scalar(_, scalar): void {
      const flaw = unseenFlawOf(scalar);
      if (flaw) throw new BatonError("invalid", `${at(scalar.range?.[0] ?? 0)}: this ${flaw}`);
    },
  });
  const [syntax] = document.errors;
  if (syntax) throw new BatonError("invalid", `${at(syntax.pos[0])}: this is not valid YAML. ${syntax.message}.`);

  const result = schema.safeParse(toValue(file, document));
  if (result.success) return result.data;
  const faults = result.error.issues.map((issue) => {
    const path = issue.code === "unrecognized_keys" ? [...issue.path, ...issue.keys.slice(0, 1)] : issue.path;
    return `${at(offsetOf(document, path))}: ${path.join(".") || "the file"} ${issue.message}`;
  });
  throw new BatonError("invalid", faults.join("\n"));
}

/** Characters that an editor doesn't show. They are harmless in comments. */
function unseenFlawOf({ source = "", type }: Scalar): string | undefined {
  const flaw = flawOf(source);
  if (flaw) return `${flaw}. Save the file as UTF-8.`;
  if (type !== "PLAIN" || !/[\u00a0\u2007\u202f]/.test(source)) return undefined;
  return "has a no-break space, as text copied from a web page may. Type an ordinary space in its place.";
}

function readText(file: string): string {
  try {
    return plainText(readFileSync(file));
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code === "ENOENT") return "";
    throw new BatonError("invalid", `Can't read ${file}: ${messageOf(cause)}`, { cause });
  }
}

function toValue(file: string, document: Document): unknown {
  try {
    return document.toJS({ reviver: (_, value) => value ?? undefined }) ?? {};
  } catch (cause) {
    throw new BatonError("invalid", `${file}: ${messageOf(cause)}. Quote a value that starts with "*".`, { cause });
  }
}

/** Where the path's last key is written, or else the nearest key above it. */
function offsetOf(document: Document, path: readonly PropertyKey[]): number {
  if (path.length === 0) return document.contents?.range?.[0] ?? 0;
  const above = path.slice(0, -1);
  const parent = document.getIn(above, true);
  const last = path.at(-1);
  const node = isMap(parent)
    ? parent.items.find(({ key }) => isScalar(key) && String(key.value) === last)?.key
    : isSeq(parent) && parent.items[Number(last)];
  return (isNode(node) ? node.range?.[0] : undefined) ?? offsetOf(document, above);
}
