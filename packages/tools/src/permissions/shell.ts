import { limits } from "@baton/protocol";
import {
  type Assignment,
  type Command,
  forEachChild,
  parse,
  type Redirect,
  type SyntaxNode,
  type Word,
  type WordPart,
} from "unbash";

export interface ShellWord {
  /** Without its quotes. */
  value: string;
  /** It has an unquoted `*`, `?` or `[…]`. */
  isPattern: boolean;
}

export interface SimpleCommand {
  /** Its words as they were written, assignments first. */
  written: string[];
  /** Each of these three is undefined if it depends on a variable or on another command. */
  name?: string;
  words?: ShellWord[];
  assignments?: string[];
  /** Its input comes from a pipe, a file or a here-document. */
  hasInput: boolean;
}

/** All that a script would do. */
export interface Effects {
  /** In the order in which they are written. */
  commands: SimpleCommand[];
  files: { kind: "read" | "write"; path: string }[];
  hasLoop: boolean;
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

export function isNestedTooDeeply(script: string): boolean {
  let open = 0;
  for (const [bracket] of script.matchAll(/[()]/g)) {
    open = bracket === "(" ? open + 1 : Math.max(open - 1, 0);
    if (open > limits.maxCommandNesting) return true;
  }
  return false;
}

/** Nothing, if any part of the script is not understood. */
export function effectsOf(script: string): Effects | undefined {
  if (script.length > limits.maxParsedCommandChars || isNestedTooDeeply(script)) return undefined;
  const effects: Effects = { commands: [], files: [], hasLoop: false };
  let isUnderstood = true;
  let mayMove = false;
  const visit = (node: SyntaxNode, inheritsInput: boolean): void => {
    const hasInput = inheritsInput || takesInput(node);
    isUnderstood &&= note(node, effects, hasInput);
    effects.hasLoop ||= node.type === "While";
    mayMove ||= node.type === "Command" && changesDirectory.test(node.name?.value ?? "");
    const isPiped = (child: SyntaxNode): boolean => node.type === "Pipeline" && child !== node.commands[0];
    if (isUnderstood) forEachChild(node, (child) => visit(child, hasInput || isPiped(child)));
  };
  visit(parse(script), false);
  const isAmbiguous = mayMove && effects.files.some(({ path }) => !path.startsWith("/"));
  return isUnderstood && !isAmbiguous ? effects : undefined;
}

function takesInput(node: SyntaxNode): boolean {
  let found = node.type === "ProcessSubstitution";
  forEachChild(node, (child) => {
    found ||= child.type === "HereDoc" || child.type === "HereString";
    found ||= child.type === "Redirect" && child.operator.includes("<");
  });
  return found;
}

function note(node: SyntaxNode, effects: Effects, hasInput: boolean): boolean {
  switch (node.type) {
    case "Script":
      return !node.errors?.length;
    case "Command": {
      const command = simpleCommandOf(node, hasInput);
      if (command.written.length > 0) effects.commands.push(command);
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

function simpleCommandOf({ prefix, name, args }: Command, hasInput: boolean): SimpleCommand {
  const assigned = prefix.filter((part) => part.type === "Assignment");
  const given = [...(name ? [name] : []), ...args];
  const [assignments, words] = [assigned.map(shellWordOf), given.map(shellWordOf)];
  return {
    written: [...assigned, ...given].map(({ text }) => text),
    name: name === undefined ? "" : isLiteral(name) ? name.value : undefined,
    words: words.every((word) => word !== undefined) ? words : undefined,
    assignments: assignments.every((word) => word !== undefined) ? assignments.map(({ value }) => value) : undefined,
    hasInput,
  };
}

function shellWordOf(word: Word | Assignment): ShellWord | undefined {
  if (word.type === "Assignment") {
    const assigned = word.value.type === "Word" ? shellWordOf(word.value) : undefined;
    return assigned && { ...assigned, value: `${word.name}=${assigned.value}` };
  }
  const quoted = quotedHereDocument(word);
  if (quoted !== undefined) return { value: quoted, isPattern: false };
  const pieces = piecesOf(word);
  const isPlain = ({ type, text }: WordPart): boolean =>
    type === "Literal" || type === "SingleQuoted" || (type === "Glob" && !/[$`]/.test(text));
  return pieces.every(isPlain)
    ? { value: word.value, isPattern: pieces.some(({ type }) => type === "Glob") }
    : undefined;
}

/** The text of `"$(cat <<'END' … END)"`, which is how models write a commit message. */
function quotedHereDocument({ text }: Word): string | undefined {
  const [, end = "", body] = /^"\$\(cat <<'(\w+)'\n(.*)\n\1\n\s*\)"$/s.exec(text) ?? [];
  return body?.split("\n").some((line) => line.startsWith(end)) ? undefined : body?.trimEnd();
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

function piecesOf({ parts = [] }: Word): WordPart[] {
  return parts.flatMap<WordPart>((part) => (part.type === "DoubleQuoted" ? part.parts : [part]));
}

function isLiteral(word: Word): boolean {
  return (
    !word.value.startsWith("~") && piecesOf(word).every(({ type }) => type === "Literal" || type === "SingleQuoted")
  );
}
