import { BatonError } from "../errors.ts";
import { didYouMean } from "../text/nearest.ts";

/** Finds a node by name, ignoring case. */
export function nodeNamed<N extends { name: string }>(nodes: readonly N[], name: string): N {
  const node = nodes.find((n) => n.name === name) ?? nodes.find((n) => n.name.toLowerCase() === name.toLowerCase());
  if (node) return node;
  const names = nodes.map((n) => n.name);
  const hint =
    names.length === 0
      ? " No node has joined: add one with `baton node invite`."
      : `${didYouMean(name, names)} \`baton node list\` shows them all.`;
  throw new BatonError("not_found", `There is no node named ${name.slice(0, 100)}.${hint}`);
}
