import {
  agentNamePattern,
  BusyMode_Value,
  builtinAgentName,
  didYouMean,
  efforts,
  isFallback,
  parseHostPattern,
  parseRule,
  permissionLevels,
  providerPaths,
} from "@baton/protocol";
import * as z from "zod";
import { presets } from "./presets.ts";

// Each message completes a sentence that starts with the setting's path.

const mustBeMap = "must be a map of keys to values.";

function section<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === "unrecognized_keys"
        ? `is not a setting.${didYouMean(issue.keys[0] ?? "", Object.keys(shape), JSON.stringify) || ` These are: ${Object.keys(shape).join(", ")}.`}`
        : mustBeMap,
  });
}

function oneOf<const Value extends string>(values: readonly Value[]): z.ZodType<Value> {
  return z.preprocess(
    (value) => String(value).trim().toLowerCase(),
    z.enum(values, {
      error: ({ input }) =>
        `can't be "${input}".${didYouMean(String(input), values, JSON.stringify)} It takes ${values.join(", ")}.`,
    }),
  );
}

function listOf<Item>(item: z.ZodType<Item>): z.ZodType<Item[]> {
  return z.array(item, "must be a list, such as [a, b].");
}

function mapOf<Value>(value: z.ZodType<Value>, key: z.ZodString = z.string()): z.ZodType<Record<string, Value>> {
  return z.record(key, value, {
    error: (issue) => (issue.code === "invalid_key" ? issue.issues[0]?.message : mustBeMap),
  });
}

function wholeNumber(min: number, max: number): z.ZodType<number> {
  return z.int(`must be a whole number from ${min} to ${max}.`).min(min).max(max);
}

const text = z.string("must be text. Put it in quotes.").trim().min(1, "must not be empty.");
/** Ports and flags are often written without quotes. */
const scalar = z.union([z.string(), z.number(), z.boolean()], "must be text.").transform(String);
const name = z.string().regex(/^[\w.-]+$/, 'is not a usable name. Use letters, digits, "_", "." and "-".');
const dollars = z.number("must be US dollars for a million tokens, such as 3 or 0.25.").min(0);
const budget = z.number("must be US dollars, such as 50.").min(0);
const days = z.number("must be a number of days above zero.").positive();
const url = z.url({ protocol: /^https?$/, abort: true, error: "must be a URL that starts with http:// or https://." });

export const baseUrl = url
  .transform((address) => new URL(address).href.replace(/\/+$/, ""))
  .refine((address) => !/[?#]|^\w+:\/\/[^/]*@/.test(address), "must hold no query, user name or password.")
  .refine(
    (address) => !Object.values(providerPaths).some((path) => address.endsWith(path)),
    `must end before the path that Baton adds: ${Object.values(providerPaths).join(", ")}.`,
  );

const provider = section({
  type: oneOf(["openai", "openai-responses", "anthropic"]).optional(),
  base_url: baseUrl.optional(),
  api_key: text.regex(/^[ -~]*$/, "holds a character that no key has. Copy it again.").optional(),
  api_key_env: text
    .regex(/^[A-Za-z_]\w*$/, "must be a variable's name, such as LOCAL_KEY. The key itself goes in api_key.")
    .optional(),
  context_window: wholeNumber(1024, 100_000_000).optional(),
  max_output_tokens: wholeNumber(1, 10_000_000).optional(),
  thinking: z.boolean("must be true or false.").optional(),
  effort: oneOf(efforts).optional(),
  stall_seconds: wholeNumber(1, 86_400).optional(),
  prices: mapOf(
    section({ input: dollars, output: dollars, cache_read: dollars.optional(), cache_write: dollars.optional() }),
  ).default({}),
}).refine((entry) => !(entry.api_key && entry.api_key_env), "takes api_key or api_key_env, not both.");

const providers = mapOf(provider, name).superRefine((entries, context) => {
  for (const [key, entry] of Object.entries(entries)) {
    if (entry.base_url || entry.type || presets.has(key)) continue;
    context.addIssue({ code: "custom", path: [key], message: "needs a base_url, such as http://127.0.0.1:8080/v1." });
  }
});

const mcpServer = section({
  // Accepted so that entries can be pasted from other products. `command` or `url` decides the transport.
  type: oneOf(["stdio", "http", "streamable-http"]).optional(),
  command: text.optional(),
  args: listOf(scalar).optional(),
  env: mapOf(scalar).optional(),
  url: url.optional(),
  headers: mapOf(scalar).optional(),
  oauth: section({
    client_id: scalar.optional(),
    client_secret: scalar.optional(),
    scope: text.optional(),
    callback_port: wholeNumber(1, 65_535).optional(),
  }).optional(),
}).refine(
  (server) =>
    server.url ? !(server.command || server.args || server.env) : server.command && !server.headers && !server.oauth,
  "takes either command, with args and env, or url, with headers and oauth.",
);

const variable = text.regex(/^[A-Za-z_]\w*$/, "must be a variable's name, such as MY_AGENT_HOME.");
const agentName = z.string().regex(agentNamePattern, 'is not a usable name. Use small letters, digits, "_" and "-".');

const declaredAgent = section({
  command: text,
  args: listOf(scalar).default([]),
  env: mapOf(scalar).default({}),
  state_env: variable.optional(),
  hosts: listOf(
    text.toLowerCase().regex(/^[^\s/]*$/, "must be a host, such as api.example.com, with no scheme or path."),
  ).default([]),
  stall_seconds: wholeNumber(1, 86_400).optional(),
});

const rules = listOf(
  text.refine(parseRule, 'must be a rule, such as "bash(git status*)" or "net(example.com)".'),
).default([]);

export const storageUrl = text
  .regex(/^s3:\/\/[a-z0-9][a-z0-9.-]+(\/[^\s/]+)*\/?$/, "must look like s3://bucket/prefix.")
  .transform((url) => url.replace(/\/$/, ""));

export const configFile = section({
  model: text.regex(/^[\w.-]+\/\S+$/, "must be PROVIDER/MODEL, such as ollama/qwen3.").optional(),
  effort: oneOf(efforts).optional(),
  providers: providers.default({}),
  agents: mapOf(
    declaredAgent,
    agentName.refine((key) => key !== builtinAgentName, "is the name of Baton's own agent. Choose another."),
  ).default({}),
  agent: section({
    name: text.regex(agentNamePattern, "must be an agent's name, such as claude.").default(builtinAgentName),
    fallback: listOf(text.refine(isFallback, "must be an agent's name or PROVIDER/MODEL.")).default([]),
    max_rounds: wholeNumber(1, 1_000_000).optional(),
    permissions: oneOf(permissionLevels).default("ask"),
    allow: rules,
    deny: rules,
  }).prefault({}),
  sandbox: section({
    hosts: listOf(
      text.refine(parseHostPattern, "must be a host, such as registry.npmjs.org, with no scheme or path."),
    ).default([]),
    read: listOf(text.regex(/^~?\//, "must be a path that starts with / or ~/.")).default([]),
    mcp_servers: listOf(text).default([]),
  }).prefault({}),
  budgets: section({ daily_usd: budget.optional(), user_daily_usd: budget.optional() }).prefault({}),
  display: section({ busy_input_mode: oneOf(Object.values(BusyMode_Value)).default("interrupt") }).prefault({}),
  snapshots: section({
    strategy: oneOf(["every_tool_round", "every_round", "manual"]).default("every_tool_round"),
  }).prefault({}),
  cluster: section({
    lease_seconds: z.number("must be a number of seconds from 0.5 to 3600.").min(0.5).max(3600).default(10),
    node_credential_seconds: wholeNumber(2, 2_592_000).default(21_600),
  }).prefault({}),
  storage: section({
    url: storageUrl.optional(),
  }).prefault({}),
  retention: section({
    session_days: days.optional(),
    checkpoint_days: days.optional(),
    scratch_days: days.default(30),
    leftover_days: days.optional(),
  }).prefault({}),
  mcp_servers: mapOf(mcpServer, name).default({}),
  web_fetch: section({
    allow_hosts: listOf(
      text.toLowerCase().regex(/^[^\s/]*$/, "must be a host, such as wiki.internal, with no scheme or path."),
    ).default([]),
  }).prefault({}),
});

export type ConfigFile = z.output<typeof configFile>;
export type ProviderEntry = z.output<typeof provider>;
