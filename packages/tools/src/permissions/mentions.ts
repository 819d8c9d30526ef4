import { basename } from "node:path";
import { BatonError, limits } from "@baton/protocol";
import { forEachChild, parse, type SyntaxNode } from "unbash";
import { isNestedTooDeeply } from "./shell.ts";

/** What a script may run or open, as far as it can be read. Unlike `effectsOf`, it goes on past what it does not understand. */
export interface Mentions {
  /** Each as its words, without quotes or assignments. */
  commands: string[][];
  files: { kind: "read" | "write"; path: string }[];
}

/** These run the command that some of their arguments spell. */
const wrappers = /^(sudo|doas|env|command|builtin|exec|nohup|nice|time|timeout|setsid|stdbuf|xargs|find|watch|npx)$/;
/** These take a script as an argument. */
const shells = /^(eval|(ba|da|z|k)?sh)$/;
/** A wrapper's own options come within this many words. */
const maxWrapperWords = 16;
const maxDepth = 4;

export function mentionsOf(script: string): Mentions {
  if (isNestedTooDeeply(script))
    throw new BatonError("invalid", "The command has too many open parentheses to be checked against the deny rules.");
  const mentions: Mentions = { commands: [], files: [] };
  const noteFile = (kind: "read" | "write", path: string): void => {
    if (path.length <= limits.maxPathChars) mentions.files.push({ kind, path });
  };
  const visit = (node: SyntaxNode, depth: number): void => {
    if (node.type === "Redirect" && node.target)
      noteFile(node.operator.includes(">") ? "write" : "read", node.target.value);
    if (node.type === "Command" && node.name) {
      const words = [node.name, ...node.args].map((word) => (word.type === "Word" ? word.value : word.text));
      const starts = wrappers.test(basename(node.name.value)) ? Math.min(words.length, maxWrapperWords) : 1;
      const commands = Array.from({ length: starts }, (_, index) => words.slice(index));
      mentions.commands.push(...commands);
      for (const word of words.slice(1)) noteFile("read", word.replace(/^-[\w-]*=/, ""));
      const [name, ...args] = commands.find(([program = ""]) => shells.test(basename(program))) ?? [];
      if (depth < maxDepth) for (const text of name === "eval" ? [args.join(" ")] : args) visit(parse(text), depth + 1);
    }
    forEachChild(node, (child) => visit(child, depth));
  };
  visit(parse(script), 0);
  return mentions;
}
