import { limits } from "../limits.ts";

interface Match {
  start: number;
  end: number;
  label: string;
}

/** Text in parts. What may be the start of a value is held back until the next part, or the end. */
export interface MaskStream {
  write(part: string): string;
  end(): string;
}

/** Programs trim a value, print it as JSON, or put something before each of its lines. */
function formsOf(value: string): string[] {
  const { minMaskedChars, minMaskedLineChars } = limits.secrets;
  const whole = [value.trim(), JSON.stringify(value.trim()).slice(1, -1)];
  const lines = value.split(/[\r\n]+/).map((line) => line.trim());
  return [
    ...whole.filter(({ length }) => length >= minMaskedChars),
    ...lines.filter(({ length }) => length >= minMaskedLineChars),
  ];
}

/** Replaces secrets' values in text with their names. */
export class Mask {
  readonly #labels = new Map<string, string>();

  get isEmpty(): boolean {
    return this.#labels.size === 0;
  }

  add(name: string, value: string): void {
    for (const form of formsOf(value)) this.#labels.set(form, `[secret ${name}]`);
  }

  apply(text: string): string {
    return this.#replace(text, 0, text.length).masked;
  }

  /** However the text is cut, its parts add up to what `apply` gives. */
  stream(): MaskStream {
    let held = "";
    let covered = 0;
    const release = (text: string, cut: number): string => {
      const { masked, reached } = this.#replace(text, covered, cut);
      [held, covered] = [text.slice(cut), reached - cut];
      return masked;
    };
    return {
      write: (part): string => {
        const text = held + part;
        return release(text, this.#unfinishedAt(text));
      },
      end: (): string => release(held, held.length),
    };
  }

  /** Masks `text` from `from` to `cut`. A value that begins before the cut is replaced whole, so `reached` may be past it. */
  #replace(text: string, from: number, cut: number): { masked: string; reached: number } {
    let masked = "";
    let at = from;
    for (const { start, end, label } of this.#matches(text)) {
      if (start >= cut) break;
      if (end <= at) continue;
      masked += text.slice(at, start) + label;
      at = end;
    }
    return { masked: masked + text.slice(at, cut), reached: Math.max(at, cut) };
  }

  /** In order, the longest first. They may overlap. */
  #matches(text: string): Match[] {
    const matches: Match[] = [];
    for (const [form, label] of this.#labels) {
      for (let start = text.indexOf(form); start >= 0; start = text.indexOf(form, start + 1)) {
        matches.push({ start, end: start + form.length, label });
      }
    }
    return matches.sort((a, b) => a.start - b.start || b.end - a.end);
  }

  /** Where the longest ending of `text` begins that is the start of a value. Its length if there is none. */
  #unfinishedAt(text: string): number {
    let earliest = text.length;
    for (const form of this.#labels.keys()) {
      const first = form.charAt(0);
      let at = text.indexOf(first, text.length - form.length + 1);
      while (at >= 0 && at < earliest && !form.startsWith(text.slice(at))) at = text.indexOf(first, at + 1);
      if (at >= 0) earliest = Math.min(earliest, at);
    }
    return earliest;
  }
}
