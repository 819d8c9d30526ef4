import { limits } from "@baton/protocol";
import { type Command, forEachChild, parse, type Redirect, type SyntaxNode, type Word, type WordPart } from "unbash";

/** All that a script would do. */
export interface Effects {
  /** The words of each simple command as they were written, its assignments first. */
  commands: string[][];
  files: { kind: "read" | "write"; path: string }[];
}

/** Syntax that does nothing beyond its children. Loops over a variable, functions and arithmetic all do more. */
const inert = new Set<SyntaxNode["type"]>([
  ...(["Statement", "Pipeline", "AndOr", "CompoundList", "Subshell", "BraceGroup", "Redirected"] as const),
  ...(["If", "Elif", "While", "Time", "Negation"] as const),
  ...(["Word", "Literal", "Glob", "BraceExpansion", "SimpleExpansion"] as const),
  ...(["SingleQuoted", "DoubleQuoted", "AnsiCQuoted"] as const),
  ...(["FileDescriptor", "HereString", "HereDoc", "HereDocDelimiter", "HereDocBody"] as const),
]);

const harmlessTarget = /^\/dev\/(null|stdout|stderr)$/;
const changesDirectory = /^(cd|pushd|popd|builtin|command|eval|source|\.)$/;

/** Nothing, if any part of the script is not understood. */
export function effectsOf(script: string): Effects | undefined {
  if (script.length > limits.maxParsedCommandChars) return undefined;
  const effects: Effects = { commands: [], files: [] };
  let isUnderstood = true;
  let mayMove = false;
  const visit = (node: SyntaxNode): void => {
    isUnderstood &&= note(node, effects);
    mayMove ||= node.type === "Command" && changesDirectory.test(node.name?.value ?? "");
    if (isUnderstood) forEachChild(node, visit);
  };
  visit(parse(script));
  const isAmbiguous = mayMove && effects.files.some(({ path }) => !path.startsWith("/"));
  return isUnderstood && !isAmbiguous ? effects : undefined;
}

function note(node: SyntaxNode, effects: Effects): boolean {
  switch (node.type) {
    case "Script":
      return !node.errors?.length;
    case "Command": {
      const words = wordsOf(node);
      if (words.length > 0) effects.commands.push(words);
      return true;
    }
    case "Redirect":
      return noteRedirect(node, effects);
    case "CommandExpansion":
    case "ProcessSubstitution":
      return node.script !== undefined;
    case "Assignment":
      return node.index === undefined;
    case "ParameterExpansion":
      return node.prefix === undefined && node.index === undefined && node.operation === undefined;
    default:
      return inert.has(node.type);
  }
}

function wordsOf({ prefix, name, args }: Command): string[] {
  return [...prefix.filter((part) => part.type === "Assignment"), ...(name ? [name] : []), ...args].map(
    ({ text }) => text,
  );
}

function noteRedirect({ operator, target }: Redirect, effects: Effects): boolean {
  if (target === undefined || !isLiteral(target)) return false;
  const path = target.value;
  if (harmlessTarget.test(path) || (operator.endsWith("&") && /^(\d+|-)$/.test(path))) return true;
  // bash opens connections for /dev/tcp, and expands the target of `>&` a second time.
  if (/^\/(dev|proc)\//.test(path) || operator.endsWith("&")) return false;
  if (operator.includes("<")) effects.files.push({ kind: "read", path });
  if (operator.includes(">")) effects.files.push({ kind: "write", path });
  return true;
}

function isLiteral({ value, parts = [] }: Word): boolean {
  const pieces = parts.flatMap<WordPart>((part) => (part.type === "DoubleQuoted" ? part.parts : [part]));
  return !value.startsWith("~") && pieces.every(({ type }) => type === "Literal" || type === "SingleQuoted");
}
