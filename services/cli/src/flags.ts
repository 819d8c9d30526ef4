import { explainBadRule, parseRule } from "@baton/protocol";
import { InvalidArgumentError } from "commander";
import parseDuration from "parse-duration";

// Parsers of flag values, in the shape that commander takes.

export function integer(min: number, max: number): (text: string) => number {
  return (text) => {
    const value = /^\d+$/.test(text) ? Number(text) : Number.NaN;
    if (value >= min && value <= max) return value;
    throw new InvalidArgumentError(`Give a whole number from ${min} to ${max}.`);
  };
}

/** A bare number counts seconds. */
export function durationMs(text: string): number {
  const ms = parseDuration(/^[\d.]+$/.test(text) ? `${text}s` : text);
  if (ms !== null && ms >= 0) return Math.round(ms);
  throw new InvalidArgumentError("Give a duration, such as 30s, 10m or 2h.");
}

/** Gathers a repeated K=V flag. */
export function labels(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, key, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (key === undefined || value === undefined) throw new InvalidArgumentError("Give KEY=VALUE, such as gpu=1.");
  return { ...earlier, [key]: value };
}

export function rules(text: string, earlier: string[] = []): string[] {
  if (parseRule(text)) return [...earlier, text];
  throw new InvalidArgumentError(explainBadRule(text));
}

/** For a flag that names a place. Taking the last of two would drop the first without a word. */
export function once(text: string, earlier: string | undefined): string {
  if (earlier === undefined || earlier === text) return text;
  throw new InvalidArgumentError(`It can be given only once, and was given as ${earlier} already.`);
}

/** Gathers a repeated flag. */
export function list(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

/** Accepts a URL with one of these schemes, or several with commas between them. */
export function url(...schemes: string[]): (text: string) => string {
  const fits = (part: string): boolean => URL.canParse(part) && schemes.some((name) => part.startsWith(`${name}://`));
  return (text) => {
    if (text.split(",").every(fits)) return text;
    throw new InvalidArgumentError(`Give a URL that begins with ${schemes.map((name) => `${name}://`).join(" or ")}.`);
  };
}

export function dollars(text: string): number {
  const value = Number(text.replace(/^\$/, ""));
  if (value > 0 && Number.isFinite(value)) return value;
  throw new InvalidArgumentError("Give an amount in dollars, such as 2.50.");
}

export function positiveDurationMs(text: string): number {
  const ms = durationMs(text);
  if (ms > 0) return ms;
  throw new InvalidArgumentError("Give a duration above zero, such as 30s, 10m or 2h.");
}

/** A token, or a URL with a password. Every user of a machine can read its command lines. */
export function holdsSecret(argument: string): boolean {
  return /^baton_\w+\.|:\/\/[^/]*:[^/]*@/.test(argument);
}
