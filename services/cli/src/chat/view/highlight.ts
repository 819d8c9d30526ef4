import { refractor } from "refractor";
import { style } from "./text.ts";

type Node = ReturnType<typeof refractor.highlight>["children"][number];

const scopes = [
  [style.magenta, ["keyword", "selector", "important"]],
  [style.green, ["string", "char", "regex", "attr-value", "inserted"]],
  [style.yellow, ["number", "boolean", "constant", "symbol"]],
  [style.blue, ["function", "tag", "title"]],
  [style.cyan, ["builtin", "class-name", "property", "key", "attr-name", "variable"]],
  [style.red, ["deleted"]],
  [style.dim, ["comment"]],
] as const;

function painted(node: Node): string {
  if (node.type !== "element") return node.type === "text" ? node.value : "";
  const text = node.children.map(painted).join("");
  const classes = String(node.properties.className).split(",");
  const [paint = String] = scopes.find(([, names]) => names.some((name) => classes.includes(name))) ?? [];
  return paint(text);
}

/** Code in a language that isn't known stays as it is. */
export function highlight(code: string, language: string): string {
  if (style.level === 0 || !refractor.listLanguages().includes(language)) return code;
  return refractor.highlight(code, language).children.map(painted).join("");
}
