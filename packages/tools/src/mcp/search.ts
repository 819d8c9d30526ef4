import { limits, type ToolOutcome } from "@baton/protocol";
import MiniSearch from "minisearch";
import { z } from "zod";
import { Listing } from "../text.ts";
import { defineTool, type Plan, success, type Tool } from "../tool.ts";

export const callToolName = "mcp_call";

/**
 * Two tools that stand for many. The list that the model sees never changes as it finds tools, so the prompt cache
 * holds, and another node needs nothing but the log.
 */
export function searchTools(byServer: ReadonlyMap<string, readonly Tool[]>): Tool[] {
  const specs = [...byServer.values()].flat().map(({ spec }) => spec);
  const index = new MiniSearch({
    fields: ["name", "description"],
    tokenize: (text): string[] =>
      text.replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2").split(/[^\p{L}\p{N}]+|(?=\p{Script=Han})/u),
    searchOptions: { boost: { name: 3 }, prefix: true, fuzzy: 0.2 },
  });
  index.addAll(specs.map(({ name, description }, id) => ({ id, name, description })));

  function search(query: string): ToolOutcome {
    const exact = specs.filter(({ name }) => name === query.trim());
    const found = exact.length > 0 ? exact : index.search(query).flatMap(({ id }) => specs[id] ?? []);
    const listing = new Listing();
    for (const spec of found.slice(0, limits.mcpSearchResults)) listing.add(JSON.stringify(spec));
    const others = (found.length > 0 ? found.slice(limits.mcpSearchResults) : specs).map(({ name }) => name);
    if (others.length > 0)
      listing.add(
        `${found.length > 0 ? "Also found" : "Nothing matches. There are"}: ${others.slice(0, 200).join(", ")}`,
      );
    return success(listing.render("", "Search for a tool's name to see it."));
  }

  const servers = [...byServer].map(([name, tools]) => `${name} (${tools.length} tools)`).join(", ");
  return [
    defineTool({
      name: "mcp_search",
      description: `Finds tools of these MCP servers, which are too many to list: ${servers}. Gives their names and parameters, for ${callToolName}.`,
      input: { query: z.string().max(500).describe("Words for what the tool should do, or its exact name") },
      plan: ({ query }): Plan => ({
        need: { kind: "nothing" },
        hasSideEffects: false,
        summary: `Search MCP tools for ${query}`,
        run: async () => search(query),
      }),
    }),
    {
      spec: {
        name: callToolName,
        description: "Calls a tool that mcp_search has found.",
        parameters: {
          type: "object",
          properties: { name: { type: "string" }, input: { type: "object", additionalProperties: true } },
          required: ["name", "input"],
        },
      },
      // A call in good form never gets here: `unwrapCall` has turned it into a call of the tool that it names.
      plan(): Plan {
        throw new Error(`${callToolName} takes {name, input}: a name that starts with mcp__, and an object.`);
      },
    },
  ];
}

/** The call that an `mcp_call` stands for, so that rules and approvals see the real tool. Others pass unchanged. */
export function unwrapCall(name: string, input: Record<string, unknown>): [string, Record<string, unknown>] {
  if (name !== callToolName) return [name, input];
  const inner = wrapped.safeParse(input).data;
  return inner ? [inner.name, inner.input] : [name, input];
}

const wrapped = z.strictObject({
  name: z.string().startsWith("mcp__"),
  // Models often write a free-form object as a string of JSON.
  input: z.preprocess(
    (value) => {
      try {
        return typeof value === "string" ? JSON.parse(value) : (value ?? {});
      } catch {
        return value;
      }
    },
    z.record(z.string(), z.unknown()),
  ),
});
