/** Text that was pasted from a chat may still have its code fence. */
const block = /^\s*(?:```\w*\n)?---[ \t]*\n(?:(.*?)\n)??(?:---|\.\.\.)[ \t]*(?:\n|$)/s;
/** A key at the start of a line, and its value with any indented lines below. */
const field = /^([\w-]+)[^\S\n]*:(.*(?:\n(?:[^\S\n].*)?$)*)/gm;

export interface FrontMatter {
  /** Every scalar is text. */
  fields: Record<string, unknown>;
  body: string;
}

/**
 * Other agents accept front matter that is not quite YAML, most often `description: Use when: …`. So where YAML gives no
 * text for a field, the field is what its lines say.
 */
export async function readFrontMatter(text: string): Promise<FrontMatter> {
  const [whole = "", source = ""] = block.exec(text) ?? [];
  // Once bundled, a CommonJS library has only a default export.
  const { default: yaml } = await import("yaml");
  const parse = (part: string, key: string): string | undefined => {
    const document = yaml.parseDocument(part, { schema: "failsafe" });
    const value = document.errors.length === 0 ? document.get(key) : undefined;
    return typeof value === "string" ? value : undefined;
  };
  const entries = Array.from(source.matchAll(field), ([lines, key = "", value = ""]) => [
    key.toLowerCase(),
    parse(lines, key) ?? value.replace(/^\s*[|>][+-]?\n/, "").trim(),
  ]);
  const strict = yaml.parseDocument(source, { schema: "failsafe" });
  const valid = ["name", "description"].map((key) => [key, strict.errors.length === 0 ? strict.get(key) : undefined]);
  const fields = Object.fromEntries([...entries, ...valid.filter(([, value]) => typeof value === "string")]);
  return { fields, body: text.slice(whole.length) };
}
