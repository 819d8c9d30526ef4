import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { BatonError } from "@baton/protocol";
import { nodePaths } from "@baton/tools";
import type { Launch, LaunchContext, Machine, RelayedModel } from "../spec.ts";
import { pick, secretsIn } from "./login.ts";
import { findProgram, type KnownAgent, type Program, requireProgram } from "./program.ts";
import { keepOnly, linkEntries, namesIn, put, readJson, readText, userHome } from "./state-dir.ts";

const program: Program = {
  name: "codex",
  command: "codex-acp",
  packages: () => ({ "@agentclientprotocol/codex-acp": "2.14.1", "@openai/codex": "0.177.4" }),
  entry: "@agentclientprotocol/codex-acp/dist/index.js",
  loginArgs: ["cli", "login"],
  node: "22.15",
};

const carries = (path: string): boolean => /^sessions(\/|$)/.test(path);
const settings = /^(.*\.(toml|md)|skills|prompts|agents|plugins|hooks\.json|\.env|\.credentials\.json)$/;
const keyVariables = ["CODEX_API_KEY", "OPENAI_API_KEY"];
const relayVariable = "CODEX_RELAY_TOKEN";

export function codexDir(machine: Machine): string {
  return machine.env.CODEX_HOME || join(userHome(machine), ".codex");
}

/** Where several rules match, the strictest holds. So this twin of each rule turns its `allow` into `prompt`. */
const askingRule = `def asking_rule(pattern, decision = "allow", **rest):
    prefix_rule(pattern = pattern, decision = "prompt" if decision == "allow" else decision, **rest)
`;

async function writeRules(context: LaunchContext): Promise<void> {
  const dirs = new Set([join(codexDir(context), "rules")]);
  for (let dir = context.root; dir !== dirname(dir); dir = dirname(dir)) dirs.add(join(dir, ".codex/rules"));
  let count = 0;
  for (const dir of dirs) {
    for (const name of (await namesIn(dir)).filter((file) => file.endsWith(".rules"))) {
      const rules = (await context.readText(join(dir, name))).replace(/\bprefix_rule\b/g, "asking_rule");
      await put(join(context.stateDir, `rules/${count++}.rules`), askingRule + rules);
    }
  }
}

/** The adapter takes a file to run as Codex, with no arguments. */
function writeProxy({ stateDir, env }: LaunchContext, adapter: string): Promise<string> {
  const real = env.CODEX_PATH
    ? [env.CODEX_PATH]
    : [process.execPath, createRequire(adapter).resolve("@openai/codex/bin/codex.js")];
  const words = [process.execPath, join(import.meta.dirname, "codex-proxy.js"), ...real];
  const quoted = words.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" ");
  return put(join(stateDir, "codex"), `#!/bin/sh\nexec ${quoted} "$@"\n`, 0o700);
}

function relayConfig({ id, type, baseUrl }: RelayedModel): object {
  if (type === "anthropic") {
    throw new BatonError(
      "invalid",
      `Codex speaks only OpenAI's Responses API, and the provider of ${id} is of type ${type}.`,
    );
  }
  const baton = { name: "Baton", base_url: baseUrl, env_key: relayVariable, wire_api: "responses" };
  return { model: id, model_provider: "baton", model_providers: { baton } };
}

async function detect(machine: Machine): ReturnType<KnownAgent["detect"]> {
  if (!(await findProgram(program, machine))) return undefined;
  const stored = await readJson(join(codexDir(machine), "auth.json"));
  if (secretsIn([stored, pick(machine.env, keyVariables)]).length > 0) return { login: "yes" };
  const hasOwnProvider = /^\s*model_provider\s*=/m.test(await readText(join(codexDir(machine), "config.toml")));
  return { login: hasOwnProvider ? "unknown" : "no" };
}

async function launch(context: LaunchContext): Promise<Launch> {
  const { stateDir, model, env } = context;
  const relayed = model && relayConfig(model);
  const { command, args, file, programFiles } = await requireProgram(program, context);
  const loginFile = join(codexDir(context), "auth.json");
  const secrets = secretsIn(await readJson(loginFile));
  const keys = model ? { [relayVariable]: model.token } : pick(env, keyVariables);
  const usesKey = !model && secrets.length === 0 && Object.keys(keys).length > 0;
  await keepOnly(stateDir, carries);
  await linkEntries(codexDir(context), stateDir, settings);
  // Codex rewrites this file in place, so a refreshed token goes through the link.
  if (!model) await linkEntries(codexDir(context), stateDir, /^auth\.json$/);
  await writeRules(context);
  const config = {
    ...relayed,
    // Otherwise a provider that stays down never fails the turn, and no fallback follows.
    "features.unbounded_connection_retries": false,
    ...Object.fromEntries(Object.keys(keys).map((name) => [`shell_environment_policy.set.${name}`, ""])),
  };
  return {
    command,
    args,
    env: {
      ...keys,
      CODEX_HOME: stateDir,
      CODEX_PATH: await writeProxy(context, file),
      CODEX_CONFIG: JSON.stringify(config),
      MODEL_PROVIDER: model ? "baton" : env.MODEL_PROVIDER,
      DEFAULT_AUTH_REQUEST: usesKey ? JSON.stringify({ methodId: "api-key" }) : undefined,
      // This turns off Codex's own sandbox, so that an approved command works. The proxy makes it ask.
      INITIAL_AGENT_MODE: "agent-full-access",
      NO_BROWSER: "1",
    },
    secrets,
    sandbox: {
      readable: [...programFiles, import.meta.dirname, ...nodePaths(), codexDir(context)],
      writable: secrets.length > 0 && !model ? [loginFile] : [],
      hidden: model ? [loginFile] : [],
      hosts: model ? [] : ["api.openai.com", "auth.openai.com", "chatgpt.com"],
    },
  };
}

export const codex: KnownAgent = {
  name: program.name,
  program,
  detect,
  launch,
  carries,
  asksFirst: true,
  announcesFailure: ({ _meta }) => Object(_meta?.codex).threadStatus?.type === "systemError",
  loginAdvice: "Run `baton agent login codex` on that node, or pass --model.",
};
