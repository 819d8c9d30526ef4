import { styleText } from "node:util";
import { safeJson, safeLine, safeText } from "@baton/protocol";
import width from "fast-string-width";

export type Style = Extract<Parameters<typeof styleText>[0], string>;

export interface JsonFlag {
  json?: boolean;
}

/** Plain where the stream is no terminal, or NO_COLOR is set. */
export function paint(style: Style, text: string, stream: NodeJS.WriteStream = process.stdout): string {
  return stream.isTTY && stream.hasColors() ? styleText(style, text, { validateStream: false }) : text;
}

/** A result, on stdout. */
export function print(text: string): void {
  process.stdout.write(`${safeText(text)}\n`);
}

export function printJson(value: unknown): void {
  process.stdout.write(`${safeJson(value, 2)}\n`);
}

export function printJsonLine(value: unknown): void {
  process.stdout.write(`${safeJson(value)}\n`);
}

/** Progress or advice, on stderr. */
export function note(text: string): void {
  process.stderr.write(`${safeText(text)}\n`);
}

type Cell = string | number;

/** Lines of aligned columns. Those in `right` are aligned as numbers are. */
export function columns(rows: readonly (readonly Cell[])[], right: readonly number[] = []): string[] {
  const cells = rows.map((row) => row.map((cell) => safeLine(String(cell))));
  const widths: number[] = [];
  for (const row of cells) {
    for (const [index, cell] of row.entries()) widths[index] = Math.max(widths[index] ?? 0, width(cell));
  }
  const pad = (cell: string, index: number): string => {
    const gap = " ".repeat((widths[index] ?? 0) - width(cell));
    return right.includes(index) ? gap + cell : cell + gap;
  };
  return cells.map((row) => row.map(pad).join("  ").trimEnd());
}

export function printTable(header: string[], rows: readonly (readonly Cell[])[], right?: number[]): void {
  const [first = "", ...rest] = columns([header, ...rows], right);
  process.stdout.write(`${[paint("dim", first), ...rest].join("\n")}\n`);
}

/** A name and a value a line. Those with no value are left out. */
export function printFacts(facts: Record<string, Cell | false | undefined>): void {
  print(columns(Object.entries(facts).flatMap(([name, value]) => (value ? [[name, value]] : []))).join("\n"));
}

/** Enough to be unique among millions of sessions. */
export function shortId(id: string): string {
  return id.slice(0, 12);
}

export function describeLabels(labels: Record<string, string>): string {
  return Object.entries(labels)
    .map((pair) => pair.join("="))
    .join(", ");
}
